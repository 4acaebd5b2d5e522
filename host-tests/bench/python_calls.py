"""What a call costs in Python, as a ratio to a peer's. Contenders take turns, so that noise hits all alike."""

import asyncio
import subprocess
import sys
from itertools import cycle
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


def tiered():
    rate = paceline.token_bucket(name="rate", limit=PLENTY, per="1s", by="customer")
    return paceline.chain([rate, paceline.fixed_window(name="monthly", limit=PLENTY, per="1mo", by="customer")])


# Limiters of their own, as one that has seen a plan keeps more for each key.
keyed_with_plans = paceline.fixed_window(limit=PLENTY, per="1m", by="client")
tiers, tiers_with_plans = tiered(), tiered()
LIMITS = [{"limit": PLENTY + tier} for tier in range(4)]
PLANS = [
    {"rate": PLENTY + tier, "monthly": {"limit": PLENTY + tier, "time_zone": "Europe/Berlin", "start_day": day}}
    for tier in range(4)
    for day in range(1, 32)
]


async def limits_hit():
    for key in KEYS:
        assert peer.hit(item, key)


async def keyed_attempt():
    for key in KEYS:
        lease = keyed.attempt(key=key)
        assert lease.granted and lease.remaining


def attempts(limiter, plans):
    requests = list(zip(KEYS, cycle(plans)))

    async def contender():
        for key, plan in requests:
            lease = limiter.attempt(key=key, plan=plan) if plan else limiter.attempt(key=key)
            assert lease.granted and lease.remaining

    return contender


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
    for name, planned, plain in [
        ("keyed attempt, with a plan", attempts(keyed_with_plans, LIMITS), attempts(keyed, [None])),
        ("chain with a billing month, with a plan", attempts(tiers_with_plans, PLANS), attempts(tiers, [None])),
    ]:
        rounds = [(await microseconds(planned), await microseconds(plain)) for _ in range(ROUNDS)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        print(f"  {name:44}{ours:7.2f} µs  {'without one':22}{theirs:7.2f} µs{ours / theirs:7.2f} times as long")
    programs = ["import paceline; paceline.gcra(limit=1, per=1).attempt()", "import limits"]
    starts = [[milliseconds_to_start(program) for program in programs] for _ in range(ROUNDS)]
    report("import to first decision", "import limits", "ms", starts)


asyncio.run(main())
