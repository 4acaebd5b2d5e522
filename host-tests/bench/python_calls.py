"""What a call costs in Python, as a ratio to a peer's. Contenders take turns, so that noise hits all alike."""

import asyncio
import subprocess
import sys
from statistics import median
from time import process_time

from aiolimiter import AsyncLimiter
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

import paceline

ROUNDS = 15
KEYS = [f"10.0.{index >> 8}.{index & 255}" for index in range(10_000)]
PLENTY = 10**9

peer, item = FixedWindowRateLimiter(MemoryStorage()), RateLimitItemPerMinute(PLENTY)
async_peer, async_slots = AsyncLimiter(PLENTY, 60), asyncio.Semaphore(1)
keyed = paceline.fixed_window(limit=PLENTY, per="1m", by="client")
bucket = paceline.token_bucket(limit=PLENTY, per="1m")
slots = paceline.concurrency(limit=1)


async def limits_hit():
    for key in KEYS:
        assert peer.hit(item, key)


async def keyed_attempt():
    for key in KEYS:
        lease = keyed.attempt(key=key)
        assert lease.granted and lease.remaining


async def aiolimiter_acquire():
    for _ in KEYS:
        await async_peer.acquire()


async def acquire():
    for _ in KEYS:
        await bucket.acquire()


async def aiolimiter_with():
    for _ in KEYS:
        async with async_peer:
            pass


async def wait_with():
    for _ in KEYS:
        async with bucket.wait():
            pass


async def semaphore_with():
    for _ in KEYS:
        async with async_slots:
            pass


async def slot_with():
    for _ in KEYS:
        async with slots.wait():
            pass


async def microseconds(contender):
    start = process_time()
    await contender()
    return (process_time() - start) * 1e6 / len(KEYS)


def milliseconds_to_start(work):
    program = f"from time import process_time as now\nstart = now()\n{work}\nprint(now() - start)"
    return 1000 * float(subprocess.check_output([sys.executable, "-c", program]))


def report(name, peer_name, unit, rounds):
    ours, theirs = map(median, zip(*rounds, strict=True))
    print(f"  {name:44}{ours:7.2f} {unit}  {peer_name:22}{theirs:7.2f} {unit}{theirs / ours:7.1f} times as fast")


async def main():
    print(f"Python {sys.version.split()[0]}, CPU time, the median of {ROUNDS} rounds")
    for name, ours, peer_name, theirs in [
        ("keyed attempt, reading the lease", keyed_attempt, "limits' hit", limits_hit),
        ("await acquire, with no wait", acquire, "aiolimiter", aiolimiter_acquire),
        ("async with wait(), on a rate", wait_with, "aiolimiter", aiolimiter_with),
        ("async with wait(), on a slot", slot_with, "asyncio.Semaphore", semaphore_with),
    ]:
        report(name, peer_name, "µs", [(await microseconds(ours), await microseconds(theirs)) for _ in range(ROUNDS)])
    programs = ["import paceline; paceline.gcra(limit=1, per=1).attempt()", "import limits"]
    starts = [[milliseconds_to_start(program) for program in programs] for _ in range(ROUNDS)]
    report("import to first decision", "import limits", "ms", starts)


asyncio.run(main())
