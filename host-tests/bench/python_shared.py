"""A shared attempt on Valkey, beside `limits` on its Redis storage. Contenders take turns on one server."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import perf_counter, sleep

import limits.aio.storage
import limits.aio.strategies
import limits.storage
import limits.strategies
import redis.asyncio
from limits import RateLimitItemPerMinute

import paceline
from paceline.redis import redis_store

ROUNDS = 11
KEYS = [f"10.0.{index >> 8}.{index & 255}" for index in range(2048)]
PLENTY = 10**6
ITEM = RateLimitItemPerMinute(PLENTY)
POLICIES = [
    (paceline.fixed_window, "FixedWindowRateLimiter"),
    (paceline.sliding_counter, "SlidingWindowCounterRateLimiter"),
    (paceline.sliding_log, "MovingWindowRateLimiter"),
]


def in_threads(hit, callers):
    def call(keys):
        for key in keys:
            assert hit(key)

    with ThreadPoolExecutor(callers) as threads:
        list(threads.map(call, [KEYS[at::callers] for at in range(callers)]))


async def in_tasks(hit, callers):
    async def call(keys):
        for key in keys:
            assert await hit(key)

    await asyncio.gather(*(call(KEYS[at::callers]) for at in range(callers)))


def compare(name, run, ours, theirs):
    def rate(hit):
        start = perf_counter()
        run(hit)
        return len(KEYS) / (perf_counter() - start)

    rounds = [(rate(ours), rate(theirs)) for _ in range(ROUNDS)]
    (our_rate, their_rate), ratio = map(median, zip(*rounds, strict=True)), median(a / b for a, b in rounds)
    print(f"  {name:32}{our_rate:8,.0f} a second   limits {their_rate:8,.0f}{ratio:7.2f} times as fast", flush=True)


def compare_policy(url, runner, policy, strategy):
    def share(client):
        limit = policy(limit=PLENTY, per="1m", by="client")
        return paceline.distributed(limit, store=redis_store(client), name=policy.__name__, timeout="30s")

    shared = share(redis.Redis.from_url(url))
    peer = getattr(limits.strategies, strategy)(limits.storage.RedisStorage(url))
    for callers in (1, 8):
        compare(
            f"{policy.__name__}, {callers} thread{'s' * (callers > 1)}",
            lambda hit, callers=callers: in_threads(hit, callers),
            lambda key: shared.attempt(key=key),
            lambda key: peer.hit(ITEM, strategy, key),
        )
    shared_async = share(redis.asyncio.Redis.from_url(url))
    storage = limits.aio.storage.RedisStorage(f"async+{url}", implementation="redispy")
    peer_async = getattr(limits.aio.strategies, strategy)(storage)
    for callers in (1, 64):
        compare(
            f"{policy.__name__}, {callers} task{'s' * (callers > 1)}",
            lambda hit, callers=callers: runner.run(in_tasks(hit, callers)),
            lambda key: shared_async.attempt_async(key=key),
            lambda key: peer_async.hit(ITEM, strategy, key),
        )


def main():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        command = ["valkey-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", folder]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        try:
            while server.poll() is None and not is_listening(port):
                sleep(0.02)
            print(f"Python {sys.version.split()[0]}, redis-py {redis.__version__}, the median of {ROUNDS} rounds")
            for policy, strategy in POLICIES:
                compare_policy(f"redis://127.0.0.1:{port}", runner, policy, strategy)
        finally:
            server.terminate()
            server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


main()
