"""Limits that are shared through Redis or Valkey, with a client from redis-py."""

from __future__ import annotations

from .._clock import Clock
from .._errors import InputError, bad_argument, bad_option
from .._native import to_count
from .._request import Count
from .._runtime import Runtime
from .._shared.store import Store
from ._asyncio import AsyncStore
from ._blocking import BlockingStore
from ._common import Settings, redis

__all__ = ["redis_store"]

Client = redis.Redis | redis.RedisCluster | redis.asyncio.Redis | redis.asyncio.RedisCluster

_PIPELINES = (
    redis.client.Pipeline,
    redis.cluster.ClusterPipeline,
    redis.asyncio.client.Pipeline,
    redis.asyncio.cluster.ClusterPipeline,
)


def redis_store(
    client: Client, *, prefix: str | None = None, shards: Count | None = None, clock: Clock | None = None
) -> Store:
    """A store on a `Redis` or a `RedisCluster`. One from `redis.asyncio` serves only calls that are awaited.

    Every key starts with `prefix`, "paceline" by default. A limiter whose members all read one key is spread over
    `shards` cluster slots: 16 in a cluster, and else 1. `clock` is for tests: it takes the place of the server's.
    """
    _check_client(client)
    if prefix is not None and not (isinstance(prefix, str) and prefix.isprintable()):
        raise bad_option("prefix", "text of 1 to 256 characters, without braces", prefix)
    count = None if shards is None else to_count(shards, "shards", is_option=True)
    if count is not None and count >= 2**32:
        raise bad_option("shards", "a whole number from 1 to 1024", shards)
    is_cluster = isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster)
    settings = Settings(prefix, count, is_cluster, None if clock is None else Runtime.of(clock))
    is_async = isinstance(client, redis.asyncio.Redis | redis.asyncio.RedisCluster)
    return AsyncStore(client, settings) if is_async else BlockingStore(client, settings)


def _check_client(client: object) -> None:
    if isinstance(client, _PIPELINES):
        raise InputError("invalid-option", "a pipeline sends nothing until it is executed; give the client itself")
    if not isinstance(client, Client):
        accepted = "a Redis or a RedisCluster of redis-py, such as redis.Redis.from_url(url) makes"
        raise bad_argument("the client", accepted, client, "invalid-option")
    reads_replicas = getattr(client, "read_from_replicas", False) or getattr(client, "load_balancing_strategy", None)
    # Only Sentinel's pools have `is_master`.
    if reads_replicas or not getattr(getattr(client, "connection_pool", None), "is_master", True):
        raise InputError("invalid-option", "a client that reads from replicas cannot decide; give one for primaries")
