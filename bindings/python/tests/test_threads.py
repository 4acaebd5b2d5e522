import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paceline import chain, concurrency, partitioned, sliding_log, token_bucket

THREADS = 16


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def on_every_thread(work):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, range(THREADS)))


def until(condition):
    while not condition():
        time.sleep(0.001)


def test_sixteen_threads_get_exactly_the_limit(clock):
    limiter = token_bucket(limit=1000, per="1h", clock=clock)
    assert sum(on_every_thread(lambda _: sum(limiter.attempt().granted for _ in range(200)))) == 1000
    assert limiter.statistics().failed == THREADS * 200 - 1000


def test_sixteen_waiting_threads_get_exactly_the_limit_in_each_period(clock):
    limiter = sliding_log(limit=8, per="1s", clock=clock)
    with ThreadPoolExecutor(THREADS) as pool:
        leases = [pool.submit(limiter.acquire_blocking) for _ in range(80)]
        for second in range(10):
            served = 8 * (second + 1)
            until(lambda served=served: limiter.statistics().waiting == min(THREADS, 80 - served))
            until(lambda served=served: sum(lease.done() for lease in leases) >= served)
            assert limiter.statistics().succeeded == served
            clock.advance(1)
    assert all(lease.result().granted for lease in leases)


def test_threads_and_loops_on_the_system_clock_never_exceed_the_slots_and_lose_no_waiter():
    limiter = chain([concurrency(limit=3), sliding_log(limit=5, per="2ms")])
    slots = threading.Semaphore(3)

    def work():
        assert slots.acquire(blocking=False), "a fourth caller got in"
        time.sleep(0)
        slots.release()
        return 1

    async def in_a_loop():
        impatient = [asyncio.create_task(limiter.run(lambda _: work())) for _ in range(10)]
        await asyncio.sleep(0)
        for task in impatient:
            task.cancel()
        return sum(await asyncio.gather(*(limiter.run(lambda _: work()) for _ in range(40))))

    def call(thread):
        return asyncio.run(in_a_loop()) if thread % 2 else sum(limiter.wrap(work)() for _ in range(40))

    assert on_every_thread(call) == [40] * THREADS
    limiter.idle_blocking()
    assert (limiter.statistics().waiting, limiter.statistics().running) == (0, 0)


def test_threads_that_race_to_build_a_partition_share_one(clock):
    limiter = partitioned(create=lambda _: token_bucket(limit=1, per="1h", clock=clock))
    assert sum(on_every_thread(lambda _: sum(limiter.attempt(key=key).granted for key in range(30)))) == 30


def test_sixteen_threads_on_the_system_clock_never_exceed_a_rate():
    limiter = sliding_log(limit=4, per="5ms")
    start = time.monotonic()
    on_every_thread(lambda _: [limiter.wait_blocking() for _ in range(20)])
    assert time.monotonic() - start >= (THREADS * 20 / 4 - 1) * 0.005


def test_a_stalled_loop_keeps_no_time_for_anyone_else():
    limiter = sliding_log(limit=1, per="10ms")

    async def stall():
        limiter.attempt()
        first = asyncio.create_task(limiter.wait())
        await asyncio.sleep(0)
        assert on_every_thread(lambda _: asyncio.run(limiter.acquire()).granted) == [True] * THREADS
        assert limiter.wait_blocking()
        assert await first

    asyncio.run(stall())


def test_another_thread_may_call_a_partitioned_limiter_just_as_it_takes_on_a_clock(clock):
    reached, calls = threading.Event(), []

    def create(key):
        if key == "bob":
            reached.set()
        return token_bucket(limit=1, per="1h", clock=clock)

    def move_and_let_another_in(*place):
        move(*place)
        calls.append(pool.submit(limiter.attempt, key="bob"))
        calls[0].add_done_callback(lambda _: reached.set())
        reached.wait()

    limiter = partitioned(create=create)
    move, limiter._move = limiter._move, move_and_let_another_in
    with ThreadPoolExecutor() as pool:
        assert limiter.attempt(key="ann")
        assert calls[0].result()
