"""One limit for all of a service's workers: uvicorn shared_service:app --workers 4

They share it through the SQLite file in LIMITS_FILE or, across machines, through the server in REDIS_URL.
"""

import os

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import paceline
from paceline.http import RateLimitMiddleware
from paceline.sqlite import sqlite_store


def open_store() -> paceline.Store:
    if url := os.environ.get("REDIS_URL"):
        from redis.asyncio import Redis

        from paceline.redis import redis_store

        return redis_store(Redis.from_url(url))
    return sqlite_store(os.environ.get("LIMITS_FILE", "limits.db"))


per_client = paceline.sliding_log(limit=20, per="1h", by="client")
limiter = paceline.distributed(per_client, store=open_store(), name="search")


async def search(request: Request) -> JSONResponse:
    return JSONResponse({"worker": os.getpid()})


app = Starlette(routes=[Route("/search", search)], middleware=[Middleware(RateLimitMiddleware, limiter)])
