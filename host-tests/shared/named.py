"""A Python service with a named limiter. It reads a call as JSON on each line, and prints the answer."""

import asyncio
import json
import sys

import redis

from paceline.http import Limit, named_limiters
from paceline.redis import redis_store
from paceline.sqlite import sqlite_store

address = sys.argv[1]
store = sqlite_store(address[7:]) if address.startswith("sqlite:") else redis_store(redis.Redis.from_url(address))
limiters = named_limiters(store=store, timeout="1m", ietf=True, user=lambda scope: scope["call"].get("user"))


def api(scope):
    if hours := scope["call"].get("hours"):
        return Limit(9, f"{hours}h")
    key = scope["call"].get("key")
    return [None if key is None else Limit.per_hour(50).by(key).name("By key"), Limit.per_hour(9), Limit.per_day(99)]


async def answer(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})


async def request(call):
    async def send(message):
        print(json.dumps(dict(message["headers"])[b"ratelimit"].decode()), flush=True)

    scope = {"type": "http", "headers": [], "client": (call.get("address"), 1), "call": call}
    await limiters.throttle("api")(answer)(scope, None, send)


limiters.define("api", api)
for line in sys.stdin:
    call = json.loads(line)
    if "reset" in call:
        print(json.dumps(limiters.reset("api", **call["reset"])), flush=True)
    else:
        asyncio.run(request(call))
