"""What a shared limiter does, on each store. Two limiters with one name stand for two processes."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import until

import paceline
from paceline import ClosedError, InputError, LimitError, chain, concurrency, token_bucket


def hourly(limit, **options):
    return paceline.sliding_log(limit=limit, per="1h", **options)


def test_threads_of_two_processes_are_granted_exactly_the_limit(share):
    limiters = [share(hourly(50, by="user")) for _ in range(2)]
    with ThreadPoolExecutor(12) as threads:
        leases = list(threads.map(lambda at: limiters[at % 2].attempt(key="ann"), range(200)))
    assert sorted(lease.remaining for lease in leases if lease) == list(range(50))
    assert {(lease.reason, lease.degraded, lease.error) for lease in leases} == {
        (None, False, None),
        ("limited", False, None),
    }
    assert limiters[0].attempt(key="bob").remaining == 49


async def test_tasks_are_granted_exactly_the_limit(share):
    limiters = [share(hourly(50)) for _ in range(2)]
    leases = await asyncio.gather(*(limiters[at % 2].attempt_async() for at in range(200)))
    assert sum(map(bool, leases)) == 50


async def test_a_peek_charges_and_holds_nothing(share):
    limiter = share(chain([hourly(2), concurrency(limit=1)]))
    peeks = [limiter.peek(), await limiter.peek_async(), await limiter.peek_async(paceline.Request(1))]
    assert all(peeks)
    with await limiter.attempt_async():
        peeks[0].refund()
        assert limiter.peek().reason == "limited"
    assert (await limiter.peek_async()).limits[0].remaining == 0


def test_each_act_has_reached_the_store_when_it_returns(share):
    ours, theirs = (share(chain([hourly(100, unit="tokens"), concurrency(limit=1)])) for _ in range(2))
    lease = ours.wait_blocking({"tokens": 60})
    assert (lease.renew(), theirs.peek({"tokens": 1}).granted) == (True, False)
    lease.settle({"tokens": 10})
    lease.release()
    assert not lease.renew()
    theirs.wait_blocking({"tokens": 90}).refund()
    assert ours.run_blocking(lambda lease: lease.limits[0].remaining, {"tokens": 5}) == 85
    assert ours.wrap(lambda: theirs.peek(0).granted)() is False
    assert theirs.statistics().available == 1


async def test_each_awaited_act_has_reached_the_store_when_it_returns(share):
    ours, theirs = (share(concurrency(limit=1)) for _ in range(2))

    async def is_free(*_):
        return (await theirs.peek_async()).granted

    for act in ["release_async", "refund_async", "success_async", "failure_async"]:
        lease = await ours.wait()
        assert (await lease.renew_async(), await is_free()) == (True, False)
        await getattr(lease, act)()
        assert await is_free()
    async with ours.wait():
        assert not await is_free()
    async with await theirs.attempt_async() as lease:
        assert lease
    assert [await ours.run(is_free), await is_free(), await ours.wrap(is_free)(), await is_free()] == [False, True] * 2
    with pytest.raises(ZeroDivisionError):
        await ours.run(lambda _: 1 / 0)
    assert await is_free()


async def test_the_next_call_sees_a_release_that_nobody_waited_for(share):
    limiter = share(concurrency(limit=1))
    for _ in range(100):
        lease = await limiter.attempt_async()
        assert lease
        lease.release()
        assert await limiter.attempt_async()


def test_a_dropped_lease_releases_even_with_its_limiter(share):
    ours, theirs = (share(concurrency(limit=1)) for _ in range(2))
    for _ in range(50):
        assert ours.attempt()
    cycle = [ours.attempt()]
    cycle.append(cycle)
    gone = weakref.ref(ours)
    del ours, cycle
    gc.collect()
    assert gone() is None
    assert theirs.wait_blocking(timeout="30s")


def test_a_waiter_gets_the_slot_that_another_process_releases(share):
    ours, theirs = (share(concurrency(limit=1)) for _ in range(2))
    with ThreadPoolExecutor(1) as thread:
        with theirs.wait_blocking():
            waiter = thread.submit(ours.wait_blocking)
            until(lambda: ours.statistics().waiting)
            with pytest.raises(LimitError, match="timeout"):
                ours.wait_blocking(timeout="5ms")
        assert waiter.result().granted


async def test_a_waiter_is_granted_when_its_turn_comes(share, clock):
    limiter = share(token_bucket(limit=1, per="1h", clock=clock))
    start = clock.now_ns()
    await limiter.wait()
    second = asyncio.create_task(limiter.wait())
    while not second.done():
        await clock.advance_async("10m")
        await limiter.statistics_async()
    assert second.result().granted and clock.now_ns() - start >= 3600 * 10**9


@pytest.mark.parametrize("in_chain", [False, True])
def test_slots_are_renewed_while_they_are_held(share, clock, in_chain):
    ours, theirs = (share(concurrency(limit=1, clock=clock)) for _ in range(2))
    with (chain([ours, hourly(5, clock=clock)]) if in_chain else ours).wait_blocking():
        for _ in range(12):
            clock.advance("20s")
            until(lambda: not ours._link.unheard)
            assert not theirs.peek()
    assert theirs.peek()


def test_a_slot_with_a_stated_expiry_is_not_renewed(share, clock):
    ours, theirs = (share(concurrency(limit=1, expire_after="90s", clock=clock)) for _ in range(2))
    with ours.wait_blocking() as lease:
        clock.advance("91s")
        assert theirs.peek()
        assert not lease.renew()


@pytest.mark.parametrize("suffix", ["", "_async"])
async def test_control_calls_reach_every_process(share, suffix):
    ours, theirs = (share(hourly(10, by="user"), readable_keys=True, remember_denials=False) for _ in range(2))

    async def call(method, *args, **options):
        result = getattr(ours, method + suffix)(*args, **options)
        return await result if suffix else result

    assert await call("pause", "1h", key="ann") is True
    assert (theirs.attempt(key="ann").reason, theirs.attempt(key="bob").reason) == ("paused", None)
    assert await call("resume", key="ann") and await call("adjust", -4, key="ann")
    assert theirs.statistics(key="ann").available == 6
    assert await call("sync", {"x-ratelimit-remaining": "2"}, key="ann")
    assert await call("statistics", key="ann") == paceline.SharedStatistics(available=2)
    assert sorted(await call("keys")) == ["ann", "bob"]
    assert await call("reset")
    assert theirs.attempt(key="ann").remaining == 9
    with pytest.raises(InputError, match="the key is missing"):
        await call("reset", key=None)


def test_keys_are_stored_as_digests_by_default(share):
    limiter = share(hourly(1, by="user"))
    limiter.attempt(key="ann@example.com")
    [key] = limiter.keys()
    assert key.startswith("digest:")
    assert limiter.reset(key=key) and limiter.attempt(key="ann@example.com")


def test_a_control_call_that_names_no_stored_member_is_an_error(share):
    share(hourly(10, by="user")).attempt(key="ann")
    with pytest.raises(InputError, match="member"):
        share(token_bucket(limit=1, per="1m", by="user")).reset(key="ann")


def test_members_and_reconfiguring(share):
    limiter = share(chain([hourly(10, name="calls"), hourly(100, unit="tokens")]))
    assert limiter.attempt({"tokens": 50}) and limiter.member("tokens").adjust(-10)
    limiter.member("calls").reconfigure(limit=3)
    assert [reading.remaining for reading in limiter.attempt({"tokens": 1}).limits] == [1, 39]
    assert limiter.member("other") is None


def test_a_chain_charges_its_shared_and_local_members_together(share, name):
    shared, local = share(hourly(2)), hourly(3)
    both = chain([shared, local, paceline.circuit_breaker()])
    assert [both.attempt().granted for _ in range(3)] == [True, True, False]
    assert (both.peek().granted, local.statistics().available, both.member(name)) == (False, 1, shared)


async def test_a_chain_asks_its_own_members_and_its_store(share):
    class Door:
        is_open, statistics, replenish = True, lambda self, _: {"available": int(self.is_open)}, lambda _: False
        attempt = acquire = lambda self, _: paceline.granted() if self.is_open else paceline.refused("shut")

    shared, door = share(hourly(5)), Door()
    both = chain([door, shared])
    assert await both.attempt_async() and await both.wait() and await both.peek_async()
    door.is_open = False
    assert (await both.attempt_async()).reason == "shut"
    assert not await both.peek_async() and not both.peek()
    assert shared.statistics().available == 3


def test_events_are_those_of_any_limiter(share, name):
    limiter, events = share(hourly(1)), []
    for kind in ("grant", "denial"):
        limiter.on(kind, events.append)
    limiter.attempt(), limiter.attempt()
    until(lambda: len(events) == 2)
    assert {(event.type, event.name, event.reason) for event in events} == {
        ("grant", name, None),
        ("denial", name, "limited"),
    }


def test_closing_abandons_waiters_and_lets_leases_release(share):
    ours, theirs = (share(concurrency(limit=1)) for _ in range(2))
    with ThreadPoolExecutor(1) as thread, ours.wait_blocking():
        waiter = thread.submit(ours.acquire_blocking)
        until(lambda: ours.statistics().waiting)
        ours.close()
        assert waiter.result().reason == "closed"
    assert theirs.attempt()
    with pytest.raises(ClosedError):
        ours.attempt()


@pytest.mark.parametrize("end", ["idle", "close", "time"])
def test_a_batch_gives_back_what_it_has_not_granted(share, end):
    limit = paceline.fixed_window(limit=10_000, per="1h", align="first-hit")
    ours, theirs = share(limit, batch={"keep": "200ms" if end == "time" else "1m"}), share(limit)
    granted = 0
    while theirs.statistics().available == 10_000 - granted:
        granted += ours.attempt().granted
    {"idle": ours.idle_blocking, "close": ours.close, "time": lambda: None}[end]()
    until(lambda: theirs.statistics().available == 10_000 - granted)


async def test_cancelled_tasks_lose_no_slot(share):
    limiter = share(concurrency(limit=3))
    for turns in range(40):
        tasks = [asyncio.create_task(limiter.run(lambda _: asyncio.sleep(0))) for _ in range(5)]
        tasks.append(asyncio.create_task(limiter.attempt_async()))
        for _ in range(turns * 3):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    del task, tasks
    gc.collect()
    await limiter.idle()
    assert (await limiter.statistics_async()).available == 3


async def test_a_wrapped_lambda_does_not_block_the_loop_that_has_the_slot(share):
    limiter = share(concurrency(limit=1))
    async with limiter.wait():
        call = limiter.wrap(lambda: asyncio.sleep(0, "done"))()
    assert await call == "done"


def test_a_thread_is_served_behind_a_task_whose_loop_is_stalled(share, clock):
    limiter, queued, served = share(token_bucket(limit=2, per="1h", clock=clock)), threading.Event(), threading.Event()
    limiter.attempt(2)

    async def stall():
        task = asyncio.create_task(limiter.wait())
        await asyncio.sleep(0)
        queued.set()
        served.wait()
        return await task

    with ThreadPoolExecutor(2) as threads:
        task = threads.submit(asyncio.run, stall())
        queued.wait()
        thread = threads.submit(limiter.wait_blocking)
        until(lambda: limiter.statistics().waiting == 2)
        try:
            until(lambda: clock.advance("10m") or thread.done())
            assert thread.result()
        finally:
            served.set()
        assert task.result()


@pytest.mark.parametrize(
    ("limiter", "options", "message"),
    [
        (None, {}, "the limiter to share must be"),
        (paceline.circuit_breaker(), {}, "only rate and concurrency limits"),
        (hourly(1), {"store": "redis://u:secret@host"}, "got a URL or connection string"),
        (hourly(1), {"name": 7}, '"name" must be'),
        (hourly(1), {"name": " "}, '"name" must be'),
        (hourly(1), {"on_error": "ignore"}, '"on_error" must be'),
        (hourly(1), {"batch": {}}, "buckets and fixed windows"),
        (hourly(1), {"batch": {"sise": 3}}, "sise"),
        (hourly(1), {"timout": 1}, "timout"),
    ],
)
def test_bad_options_are_refused_at_start_up(new_store, limiter, options, message):
    with pytest.raises(InputError, match=message):
        paceline.distributed(limiter, **{"store": new_store(), "name": "api", **options})


def test_what_a_shared_limiter_lacks_is_an_error(share):
    with pytest.raises(InputError, match="no snapshots"):
        share(hourly(1)).snapshot()
    with pytest.raises(InputError, match="only a shared limiter"):
        hourly(1).on("store-error", print)
