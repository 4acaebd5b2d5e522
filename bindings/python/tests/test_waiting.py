import asyncio
import contextvars
import inspect

import pytest

from paceline import ClosedError, InputError, LimitError, chain, concurrency, partitioned, sliding_log, token_bucket


async def test_leaving_a_with_block_releases():
    slots = concurrency(limit=1)
    with slots.attempt() as lease:
        assert lease
        with slots.attempt() as second:
            assert second.reason == "limited"
    with pytest.raises(KeyError):
        async with slots.acquire() as lease:
            raise KeyError
    async with slots.wait() as lease:
        assert slots.statistics().running == 1
    with await slots.acquire() as lease, pytest.raises(LimitError, match="timeout"):
        slots.wait_blocking(timeout=0)
    assert slots.statistics().available == 1


async def test_a_cancelled_task_frees_its_place_and_is_charged_nothing(clock):
    limiter = sliding_log(limit=1, per="1s", clock=clock)
    limiter.attempt()
    first, second = asyncio.create_task(limiter.acquire()), asyncio.create_task(limiter.acquire())
    await clock.advance_async(0.5)
    first.cancel()
    await clock.advance_async(0.5)
    assert first.cancelled()
    assert second.result().waited_ms == 1000


async def test_a_grant_that_a_cancellation_overtakes_is_refunded(clock):
    limiter = token_bucket(limit=1, per="1s", clock=clock)
    limiter.attempt()
    task = asyncio.create_task(limiter.acquire())
    await clock.advance_async(0)
    clock.advance(1)
    assert limiter.statistics().available == 0
    task.cancel()
    await clock.advance_async(0)
    assert task.cancelled()
    assert limiter.statistics().available == 1


async def test_asyncio_timeouts_cancel_a_wait():
    slots = concurrency(limit=1)
    with slots.attempt(), pytest.raises(TimeoutError):
        await asyncio.wait_for(slots.acquire(), 0.01)
    assert (slots.statistics().waiting, slots.statistics().available) == (0, 1)


async def test_the_system_clock_wakes_tasks_in_order():
    limiter = sliding_log(limit=1, per="2ms")
    order = []
    await asyncio.gather(*(limiter.run(lambda _, n=n: order.append(n)) for n in range(20)))
    assert order == list(range(20))


def test_a_waiter_whose_loop_has_closed_keeps_no_slot():
    slots = concurrency(limit=1)
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    with slots.attempt():
        task = loop.create_task(slots.acquire())
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
        assert slots.statistics().waiting == 1
    assert slots.attempt()
    assert not task.done()


async def test_run_keeps_the_context_counts_as_running_and_holds_off_idle(clock):
    user = contextvars.ContextVar("user")
    bucket = token_bucket(limit=10, per="1s", clock=clock)
    limiter = chain([bucket])
    finish = asyncio.Event()

    async def work(lease):
        await finish.wait()
        lease.settle(1)
        return user.get()

    user.set("u1")
    run, idle = asyncio.create_task(bucket.run(work, 5)), asyncio.create_task(limiter.idle())
    await clock.advance_async(0)
    assert limiter.statistics().running == 1
    assert not idle.done()
    finish.set()
    assert await run == "u1"
    await idle
    assert (limiter.statistics().running, limiter.statistics().available) == (0, 9)


async def test_the_decorator_keeps_a_function_what_it_was(clock):
    limiter = token_bucket(limit=10, per="1h", by="user", clock=clock)

    class Client:
        @limiter.wrap(key=lambda self, user, size=1: user, cost=lambda self, user, size=1: size, timeout=0)
        async def send(self, user, size=1):
            """Sends."""
            return user

    @limiter.wrap(key="batch")
    def double(number):
        return 2 * number

    assert inspect.iscoroutinefunction(Client.send)
    assert (Client.send.__doc__, double.__name__, double(4)) == ("Sends.", "double", 8)
    assert await Client().send("u1", size=10) == "u1"
    with pytest.raises(LimitError) as caught:
        await Client().send("u1")
    assert caught.value.retry_after == 360


def test_work_that_would_run_outside_the_limit_is_refused():
    slots = concurrency(limit=1)
    with pytest.raises(InputError, match="generator"):
        slots.wrap(lambda: (yield))
    with pytest.raises(InputError, match="async"):
        slots.run_blocking(lambda _: asyncio.sleep(0))
    assert slots.attempt()


async def test_closing_abandons_waiters(clock):
    with concurrency(limit=1, clock=clock) as slots:
        held = slots.attempt()
        task = asyncio.create_task(slots.wait())
        await clock.advance_async(0)
    with pytest.raises(LimitError, match="closed"):
        await task
    held.release()
    with pytest.raises(ClosedError):
        await slots.idle()


def test_a_listener_can_fail_stop_and_call_the_limiter(clock, caplog):
    limiter = token_bucket(limit=5, per="1s", name="api", clock=clock)
    heard = []
    limiter.on("grant", lambda _: 1 / 0)
    stop = limiter.on("grant", lambda event: heard.append((event.name, limiter.statistics().available)))
    assert limiter.attempt()
    stop()
    stop()
    assert limiter.attempt()
    assert heard == [("api", 4)]
    assert caplog.text.count("listener failed") == 2
    with pytest.raises(InputError, match="one of: grant"):
        limiter.on("granted", print)


async def test_idle_sleeps_while_the_limiter_stays_busy(clock):
    hosts = partitioned(create=lambda _: concurrency(limit=2, clock=clock))
    leases = [hosts.attempt(key=key) for key in range(20)]
    idle = hosts.idle()
    woken = idle.send(None)
    for key, lease in enumerate(leases):
        await hosts.run(lambda _: None, key=key)
        assert not woken.done()
        lease.release()
    assert woken.done()
    with pytest.raises(StopIteration):
        idle.send(None)


async def test_a_run_whose_loop_has_closed_does_not_hold_off_idle(clock):
    slots = concurrency(limit=1, clock=clock)

    def leave_waiting():
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda *_: None)
        task = loop.create_task(slots.run(id))
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
        return task

    with slots.attempt():
        left = await asyncio.to_thread(leave_waiting)
    idle = asyncio.create_task(slots.idle())
    await clock.advance_async(0)
    assert (idle.done(), left.done()) == (True, False)
