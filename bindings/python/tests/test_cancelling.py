"""A call that is cancelled at any turn of the loop leaves nothing behind."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from paceline import ManualClock, chain, concurrency, partitioned, retry

TURNS = 14


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


class Remote:
    """A limiter of one's own that takes turns of the loop to pass a request on."""

    def __init__(self, inner):
        self.attempt, self.statistics, self.replenish = inner.attempt, inner.statistics, inner.replenish
        self.inner = inner

    async def acquire(self, request):
        await turns(2)
        return await self.inner.acquire(request)


SHAPES = {
    "built-in": lambda a, b: chain([a, b]),
    "own": lambda a, b: chain([Remote(a), b]),
    "two own": lambda a, b: chain([Remote(a), Remote(b)], clock=a.clock),
    "nested partitions": lambda a, b: partitioned(
        create=lambda _: chain([a, partitioned(create=lambda _: Remote(b))]), clock=a.clock
    ),
}


async def with_block(limiter, work):
    async with limiter.wait(key="k"):
        await work()


async def entered(limiter, work):
    @asynccontextmanager
    async def connect():
        await turns(1)
        yield
        await turns(1)

    async with retry(deadline="1h", clock=limiter.clock)(limiter.wrap(connect, key="k"))():
        await work()


async def wrapped_lambda(limiter, work):
    await limiter.wrap(lambda: work(), key="k")()


async def run(limiter, work):
    await limiter.run(lambda _: work(), key="k")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("call", [with_block, run, wrapped_lambda, entered])
async def test_a_cancellation_at_any_turn_loses_no_slot_and_no_other_waiter(shape, call):
    for released_at in range(0, TURNS, 2):
        for cancelled_at in range(TURNS):
            await cancel_one_of_two(SHAPES[shape], call, released_at, cancelled_at)


async def cancel_one_of_two(build, call, released_at, cancelled_at):
    clock, working, most = ManualClock(), set(), 0
    a, b = (concurrency(limit=1, by="user", clock=clock) for _ in "ab")
    limiter = build(a, b)

    async def work():
        nonlocal most
        working.add(task := asyncio.current_task())
        most = max(most, len(working))
        try:
            await turns(2)
        finally:
            working.remove(task)

    first = await limiter.wait(key="k")
    # The tasks are kept, so that nothing relies on their tracebacks being freed.
    victim, other = (asyncio.create_task(call(limiter, work)) for _ in range(2))
    for turn in range(TURNS):
        if turn == released_at:
            first.release()
        if turn == cancelled_at:
            victim.cancel()
        await turns(1)
    await turns(60)
    assert (victim.cancelled() or victim.result() is None, other.result(), most) == (True, None, 1)
    left = [(counts.running, counts.waiting) for counts in (one.statistics() for one in (limiter, a, b))]
    assert left == [(0, 0)] * 3, (released_at, cancelled_at)
