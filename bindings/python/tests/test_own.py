"""Limiters of one's own in a chain, and partitions."""

import asyncio
import gc
import sys
import threading
import weakref
from functools import partial
from itertools import count, product, takewhile

import pytest

from paceline import (
    ClosedError,
    InputError,
    ManualClock,
    OwnRequest,
    Request,
    chain,
    circuit_breaker,
    concurrency,
    granted,
    partitioned,
    refused,
    token_bucket,
)


class Seats:
    def __init__(self, free):
        self.free = free
        self.asked = []

    def attempt(self, request):
        self.asked.append(request)
        if self.free == 0:
            return refused("sold-out", retry_after="2s")
        self.free -= 1
        return granted(self.hand_back)

    def hand_back(self):
        self.free += 1

    async def acquire(self, request):
        return self.attempt(request)

    def statistics(self, request):
        return {"available": self.free}

    def replenish(self):
        return False


class Stubborn(Seats):
    """Grants only once it is cancelled."""

    async def acquire(self, request):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return self.attempt(request)


def test_own_members_count_once_and_a_refusal_charges_nobody(clock):
    seats, bucket = Seats(1), token_bucket(limit=2, per="1h", name="hourly", clock=clock)
    limiter = chain([bucket, seats, chain([seats, bucket])])
    with limiter.attempt() as lease:
        assert (lease.name, lease.remaining, seats.free) == ("hourly", 1, 0)
        second = limiter.attempt()
        assert (second.reason, second.retry_after, second.remaining) == ("sold-out", 2, 0)
        assert not limiter.peek()
        assert (limiter.statistics().available, bucket.statistics().available) == (0, 1)
    lease.release()
    limiter.acquire_blocking().release()
    third = limiter.attempt()
    assert (third.reason, third.name, seats.free) == ("limited", "hourly", 1)


async def test_keys_and_units_that_only_an_own_member_reads(clock):
    seats, tokens = Seats(5), token_bucket(limit=100, per="1h", unit="tokens", clock=clock)
    lease = await chain([seats, tokens]).acquire({"tokens": 60, "gpus": 1}, key="u1", timeout="3s")
    assert seats.asked == [Request({"tokens": 60, "gpus": 1}, "u1", 0, 3.0)]
    lease.settle({"tokens": 10, "gpus": 2})
    assert tokens.statistics().available == 90


def test_a_bad_request_charges_no_own_member():
    seats = Seats(1)
    with pytest.raises(InputError, match="user"):
        chain([seats, concurrency(limit=1, by="user")]).attempt()
    assert seats.asked == []


def test_a_chain_of_only_own_members(clock):
    limiter = chain([Seats(1)], name="hall", clock=clock)
    with limiter.attempt(3) as lease:
        assert (lease.granted, lease.name) == (True, "hall")
    limiter.pause("1s")
    assert limiter.attempt().reason == "paused"
    assert (limiter.statistics().available, limiter.statistics().succeeded) == (1, 0)


@pytest.mark.parametrize("ending", ["timeout", "closed", "cancel"])
async def test_a_wait_for_an_own_member_ends_and_a_late_grant_is_handed_back(clock, ending):
    first, second = Seats(1), Stubborn(1)
    limiter = chain([first, second], clock=clock)
    task = asyncio.create_task(limiter.acquire(timeout=1))
    await clock.advance_async(0.5)
    assert not task.done()
    {"timeout": lambda: None, "closed": limiter.close, "cancel": task.cancel}[ending]()
    await clock.advance_async(0.5)
    assert task.cancelled() if ending == "cancel" else task.result().reason == ending
    assert (first.free, second.free, len(second.asked)) == (1, 1, 1)


def test_a_member_that_fails_or_is_no_limiter():
    first, broken = Seats(1), Seats(1)
    broken.attempt = lambda _: True
    with pytest.raises(InputError, match="a lease"):
        chain([first, broken]).attempt()
    assert first.free == 1
    with pytest.raises(InputError, match="acquire"):
        chain([object()])


def test_members_share_a_clock(clock):
    with pytest.raises(InputError, match="one clock"):
        chain([concurrency(limit=1), concurrency(limit=1, clock=clock)])


async def test_partitions_have_limits_of_their_own_and_go_once_fresh(clock):
    def create(plan):
        return token_bucket(limit=2 if plan == "paid" else 1, per="1s", by="user", clock=clock)

    plans = partitioned(create=create, by="plan")
    free, paid = {"plan": "free", "user": 1}, {"plan": "paid", "user": 1}
    assert [plans.attempt(key=key).granted for key in (free, free, paid, paid)] == [True, False, True, True]
    waiter = asyncio.create_task(chain([plans], clock=clock).wait(key=free))
    await clock.advance_async("3s")
    assert waiter.result().waited_ms == 1000
    waiter.result().refund()
    plans.attempt(key={"plan": "trial", "user": 1})
    assert plans.keys() == ["trial"]
    assert (plans.statistics().succeeded, plans.statistics().failed) == (5, 1)
    assert (plans.delete("trial"), plans.delete("trial"), plans.get("trial")) == (True, False, None)
    with pytest.raises(InputError, match='"plan"'):
        plans.attempt(key={"user": 1})


def test_a_flood_of_partitions_frees_neither_a_heavy_user_nor_a_paused_one(clock):
    hosts = partitioned(create=lambda _: token_bucket(limit=5, per="1h", clock=clock), keys={"max": 10})
    hosts.attempt(5, key="heavy")
    hosts.pause("1m", key="paused")
    assert all(hosts.attempt(key=key) for key in range(50))
    assert [hosts.attempt(key=key).reason for key in ("heavy", "paused")] == ["limited", "paused"]
    assert (hosts.statistics().keys, hosts.statistics().evicted) == (10, 42)
    hosts.resume(key="paused")
    assert hosts.attempt(key="paused")


def test_a_full_set_of_partitions_can_deny(clock):
    hosts = partitioned(
        create=lambda _: token_bucket(limit=5, per="1h", clock=clock), keys={"max": 1, "when_full": "deny"}
    )
    assert [hosts.attempt(key=key).reason for key in "ab"] == [None, "keys-full"]


async def test_a_blocking_call_inside_a_running_loop():
    seats = Seats(1)
    with chain([seats]).acquire_blocking() as lease:
        assert (lease.granted, seats.free) == (True, 0)
    assert chain([Stubborn(1)]).acquire_blocking(timeout=0).reason == "timeout"


def test_a_blocking_call_uses_the_members_own_blocking_form():
    class Turnstile(Seats):
        def acquire_blocking(self, request):
            self.thread = threading.current_thread()
            return self.attempt(request)

    member = Turnstile(1)
    assert chain([member]).run_blocking(lambda _: member.free, timeout="1m") == 0
    assert (member.thread, member.free) == (threading.current_thread(), 1)
    assert 59 < member.asked[0].timeout <= 60


def test_every_hand_back_happens_and_every_error_reaches_the_caller():
    def failing(error):
        member = Seats(1)
        member.hand_back = lambda: (_ for _ in ()).throw(error)
        return member

    sound, slots = Seats(1), concurrency(limit=1)
    lease = chain([failing(KeyError()), sound, failing(OSError()), slots]).attempt()
    with pytest.raises(KeyError) as caught:
        lease.release()
    assert isinstance(caught.value.__context__, OSError)
    assert (sound.free, slots.statistics().available) == (1, 1)


def test_a_member_that_answers_with_a_built_in_lease_speaks_for_the_chain(clock):
    inner, member = token_bucket(limit=10, per="1h", name="inner", clock=clock), Seats(9)
    member.attempt, member.sync = inner.attempt, inner.sync
    limiter = chain([token_bucket(limit=100, per="1h", clock=clock), member])
    lease = limiter.attempt(6)
    assert (lease.name, lease.remaining, len(lease.limits)) == ("inner", 4, 2)
    refusal = limiter.attempt(6)
    assert (refusal.name, refusal.reason, refusal.retry_after) == ("inner", "limited", 720)
    lease.settle(1)
    assert inner.statistics().available == 9
    limiter.sync({"retry-after": "7"})
    assert inner.attempt().retry_after == 7


def test_limiters_without_a_clock_take_the_first_that_they_meet(clock):
    seats, heard = Seats(9), []
    own = chain([seats])
    plans = partitioned(create={"own": own, "timed": token_bucket(limit=1, per="1h", clock=clock)}.get)
    limiter = chain([plans, seats])
    limiter.on("grant", heard.append)
    assert [limiter.attempt(key=key).granted for key in ("own", "timed", "timed", "own")] == [True, True, False, True]
    assert (limiter.clock, plans.clock, own.clock, len(heard), seats.free) == (clock, clock, clock, 3, 9)
    with pytest.raises(InputError, match="one clock"):
        chain([own, concurrency(limit=1)])


def test_taking_on_a_clock_loses_no_pause(clock):
    def create(_):
        return token_bucket(limit=1, per="1h", clock=clock)

    plans = partitioned(create=create)
    plans.pause("1h")
    with pytest.raises(InputError, match='build it with that "clock"'):
        plans.attempt(key="a")
    plans = partitioned(create=create, clock=clock)
    plans.pause("1h")
    assert plans.attempt(key="a").reason == "paused"
    with pytest.raises(InputError, match="one clock"):
        partitioned(create=create, clock=ManualClock()).attempt(key="a")


def test_a_function_chooses_the_partition_and_a_factory_may_fail_or_ask_the_limiter(clock):
    def create(size):
        assert size not in plans.keys()  # noqa: SIM118
        return token_bucket(limit={"small": 5, "large": 500}[size], per="1h", clock=clock)

    plans = partitioned(create=create, by=lambda request: request.key or ("large" if request.cost > 5 else "small"))
    assert [plans.attempt(cost).remaining for cost in (2, 100, 2)] == [3, 400, 1]
    with pytest.raises(KeyError):
        plans.attempt(key="medium")
    assert sorted(plans.keys()) == ["large", "small"]
    with pytest.raises(InputError, match="a limiter"):
        partitioned(create=print).attempt(key="a")


def test_a_dropped_partition_is_freed_at_once(clock):
    built = weakref.WeakSet()

    def create(_):
        built.add(limiter := token_bucket(limit=1, per="1s", clock=clock))
        return limiter

    gc.disable()
    try:
        plans = partitioned(create=create)
        for key in range(200):
            assert plans.peek(key="never kept")
            assert plans.attempt(key=key)
            clock.advance("1m")
        assert len(built) == len(plans.keys()) < 3
        plans.close()
        assert len(built) == 0
    finally:
        gc.enable()


async def test_a_member_sees_the_request_as_it_was_made():
    seats, cost, key = Seats(2), {"tokens": 1}, {"user": "ann"}
    pending = chain([seats]).wait(cost, key=key)
    cost["tokens"], key["user"] = 2, "bob"
    await pending
    assert seats.asked == [Request({"tokens": 1}, {"user": "ann"})]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("culprit", ["work", "member"])
def test_hand_backs_that_fail_hide_no_earlier_error(count, culprit):
    def fail(*args):
        raise OSError(culprit)

    def hand_back():
        try:
            raise KeyError("cause")
        except KeyError as error:
            raise ValueError("hand-back") from error

    members = [Seats(1) for _ in range(count + 1)]
    for member in members[:count]:
        member.hand_back = hand_back
    if culprit == "member":
        members[-1].attempt = fail
    with pytest.raises(ValueError, match="hand-back") as caught:
        chain(members).run_blocking(fail)
    error, found = caught.value, []
    while error:
        found.append(error.args[0])
        error = error.__context__
    assert found == ["hand-back", "cause"] * count + [culprit]


@pytest.mark.parametrize("build", [Seats, lambda free: chain([Seats(free)])])
def test_taking_on_a_clock_loses_no_partition(clock, build):
    plans = partitioned(create=lambda plan: build(1) if plan == "own" else token_bucket(limit=1, per=1, clock=clock))
    with plans.attempt(key="own"):
        assert plans.attempt(key="timed")
        assert plans.attempt(key="own").reason == "sold-out"
        assert plans.delete("own")
        assert plans.attempt(key="own")


def test_a_cost_may_name_a_unit_of_other_partitions():
    plans = partitioned(create=lambda unit: token_bucket(limit=10, per="1h", unit=unit))
    assert plans.attempt({"tokens": 3, "images": 1}, key="tokens").remaining == 7
    with pytest.raises(InputError, match="images"):
        plans.attempt({"images": 1}, key="tokens")


def test_a_run_under_a_breaker_is_running():
    breaker = circuit_breaker(failures=2)
    hosts = partitioned(create=lambda _: circuit_breaker(failures=2))
    assert breaker.run_blocking(lambda _: breaker.statistics().running) == 1
    assert hosts.run_blocking(lambda _: hosts.statistics().running, key="a") == 1
    assert (breaker.statistics().running, hosts.statistics().running) == (0, 0)


OWN_SLOTS = {
    "alone": lambda clock: chain([Seats(2)], clock=clock),
    "with a rate": lambda clock: chain([Seats(2), token_bucket(limit=9, per="1s", clock=clock)]),
    "with slots": lambda clock: chain([Seats(2), concurrency(limit=9, clock=clock)]),
    "with a breaker": lambda clock: chain([Seats(2), circuit_breaker(clock=clock)]),
    "partitioned": lambda clock: partitioned(create=lambda _: Seats(2), clock=clock),
}


@pytest.mark.parametrize("build", OWN_SLOTS)
@pytest.mark.parametrize("ending", ["release", "refund", "failure", "drop"])
async def test_an_own_members_slot_is_running_and_holds_off_idle(clock, build, ending):
    limiter = OWN_SLOTS[build](clock)
    with limiter.attempt(key="a"):
        leases = [await limiter.wait(key="a")]
        idle = asyncio.create_task(limiter.idle())
        await clock.advance_async(1)
        assert (idle.done(), limiter.statistics().running, limiter.statistics(key="a").running) == (False, 2, 2)
    await clock.advance_async(1)
    assert (idle.done(), limiter.statistics().running) == (False, 1)
    leases.clear() if ending == "drop" else getattr(leases[0], ending)()
    await clock.advance_async(0)
    assert (idle.done(), limiter.statistics().running) == (True, 0)


@pytest.mark.parametrize("build", OWN_SLOTS)
def test_a_run_with_an_own_members_slot_counts_once(clock, build):
    limiter = OWN_SLOTS[build](clock)
    assert limiter.run_blocking(lambda _: limiter.statistics().running, key="a") == 1


def test_a_key_counts_only_the_runs_of_its_partition(clock):
    limiter = OWN_SLOTS["partitioned"](clock)
    with limiter.attempt(key="a"), limiter.attempt(key="a"), limiter.attempt(key="b"):
        assert [limiter.statistics(key=key).running for key in ("a", "b", "c", None)] == [2, 1, 0, 3]


def test_an_own_grant_with_nothing_to_hand_back_is_not_running():
    hours = Seats(1)
    hours.attempt = lambda request: granted()
    limiter = chain([hours])
    with limiter.attempt() as lease:
        assert (lease.granted, limiter.statistics().running) == (True, 0)


def test_an_own_member_is_given_its_timeout_in_seconds(clock):
    seats = Seats(1)
    chain([seats], clock=clock).wait_blocking(timeout="1500ms")
    assert [(type(request), request.timeout) for request in seats.asked] == [(OwnRequest, 1.5)]


@pytest.mark.parametrize("culprit", ["create", "by"])
async def test_a_function_that_raises_stop_iteration_admits_nobody(culprit):
    functions = {"create": lambda _: concurrency(limit=1), "by": lambda _: "a", culprit: lambda _: next(iter([]))}
    with pytest.raises(RuntimeError) as raised:
        async with partitioned(**functions).wait(key="a"):
            pytest.fail("admitted")
    assert isinstance(raised.value.__cause__, StopIteration)


@pytest.mark.parametrize("inner", [Seats(1), concurrency(limit=1), chain([Seats(1)])])
def test_a_dropped_lease_gives_back_a_slot_whose_lease_the_member_has_kept(inner):
    member, kept = Seats(1), [inner.attempt(Request())]
    member.attempt = lambda request: kept[0]
    lease = chain([member]).attempt()
    assert not inner.attempt(Request())
    del lease
    assert inner.attempt(Request())


def test_a_member_that_changes_its_request_changes_no_others():
    first, second = Seats(1), Seats(1)
    first.attempt = lambda request: (request.key.clear(), request.cost.clear(), granted())[-1]
    chain([first, second]).attempt({"pages": 2}, key={"user": "ann"})
    assert second.asked == [Request({"pages": 2}, {"user": "ann"})]


def test_options_that_are_changed_later_do_not_count(clock):
    keys = {"max": 1, "when_full": "deny"}
    plans = partitioned(create=lambda _: token_bucket(limit=1, per="1h", clock=clock), keys=keys)
    keys["max"] = 5
    assert [plans.attempt(key=key).reason for key in "ab"] == [None, "keys-full"]


def test_a_limiter_that_is_closed_while_its_factory_runs_says_so():
    plans = partitioned(create=lambda _: plans.close() or concurrency(limit=1))
    with pytest.raises(ClosedError):
        plans.attempt(key="a")


@pytest.mark.parametrize("counts", [None, {"free": 1}, {"available": None}, {"available": float("nan")}])
def test_a_members_bad_statistics_are_named(counts):
    seats = Seats(1)
    seats.statistics = lambda request: counts
    with pytest.raises(InputError, match="a member's statistics"):
        chain([seats]).statistics()


def test_a_lease_gives_back_once_however_often_it_is_ended(clock):
    for ends in product(["release", "refund", "settle", "success", "failure"], repeat=3):
        rate, slots, seats = token_bucket(limit=20, per="1h", clock=clock), concurrency(limit=20, clock=clock), Seats(2)
        limiter = chain([rate, slots, seats])
        with limiter.attempt(5):
            with limiter.attempt(5) as lease:
                for end in ends:
                    lease.settle(2) if end == "settle" else getattr(lease, end)()
            charged = next(({"refund": 0, "settle": 2}[end] for end in ends if end in ("refund", "settle")), 5)
            assert (rate.statistics().available, slots.statistics().available) == (15 - charged, 15), ends
            assert (seats.free, limiter.statistics().running) == (1, 1), ends


@pytest.mark.parametrize("call", ["statistics", "peek", "attempt"])
@pytest.mark.parametrize("user", ["known", "new"])
def test_another_thread_may_delete_a_partition_at_any_moment_of_a_call(clock, call, user):
    def delete_at(moment):
        users = partial(partitioned, by="user", create=lambda _: chain([Seats(9), Seats(9)]), clock=clock)
        orgs, calls = partitioned(by="org", create=lambda _: users(), clock=clock), count()
        orgs.attempt(key={"org": "acme", "user": "known"}).release()
        # A thread can be switched wherever a Python function starts.
        sys.setprofile(lambda _, event, __: event == "call" and next(calls) == moment and orgs.delete("acme"))
        try:
            answer = getattr(orgs, call)(key={"org": "acme", "user": user})
        finally:
            sys.setprofile(None)
        assert answer.available >= 9 if call == "statistics" else answer.reason in (None, "closed")
        return next(calls) > moment

    assert len(list(takewhile(delete_at, count()))) > 2


def test_a_finalizer_that_is_collected_with_its_limiter_finds_it_closed():
    errors = []

    class Client:
        def __del__(self):
            try:
                self.limiter.attempt()
            except Exception as error:
                errors.append(type(error))

    client = Client()
    client.limiter, client.cycle = chain([Seats(1)]), client
    del client
    gc.collect()
    assert errors == [ClosedError]


def test_a_blocking_call_leaves_the_threads_event_loop_set(run):
    program = """
        import asyncio, types, paceline
        slots, methods = paceline.concurrency(limit=1), ("attempt", "acquire", "statistics", "replenish")
        limiter = paceline.chain([types.SimpleNamespace(**{name: getattr(slots, name) for name in methods})])
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        print(limiter.wait_blocking().granted, asyncio.get_event_loop() is loop)
    """
    assert run(program) == "True True"


@pytest.mark.parametrize("method", ["attempt", "statistics", "replenish", "peek", "sync"])
def test_a_method_that_nothing_awaits_cannot_be_async(method):
    seats = Seats(1)
    setattr(seats, method, seats.acquire)
    with pytest.raises(InputError, match=f'"{method}" of a member cannot be async'):
        chain([seats])
    with pytest.raises(InputError, match=f'"{method}" of a member cannot be async'):
        partitioned(create=lambda _: seats).attempt(key="ann")
