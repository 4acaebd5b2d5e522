"""What is Python's own in plans and overrides: its values, its cache, and each way to ask. Scenarios have the rules."""

import asyncio
import json
import pickle
from collections import OrderedDict
from datetime import UTC, timedelta, timezone
from decimal import Decimal
from enum import IntEnum
from types import MappingProxyType
from zoneinfo import ZoneInfo

import pytest

import paceline
from paceline import InputError, LimitError, Override, Request, chain, fixed_window, token_bucket
from paceline.http import rate_limit_headers

HOUR_MS = 3_600_000


@pytest.fixture
def api(clock):
    rate = token_bucket(name="rate", limit=2, per="1m", by="user", clock=clock)
    return chain([rate, fixed_window(name="monthly", limit=1000, per="1mo", by="user", clock=clock)])


def limits_of(lease):
    return [reading.limit for reading in lease.limits]


class Recorder:
    """A limiter of one's own that grants everything."""

    def __init__(self):
        self.requests = []

    def attempt(self, request):
        self.requests.append(request)
        return paceline.granted()

    acquire = peek = attempt

    def statistics(self, request):
        self.requests.append(request)
        return {}

    def sync(self, headers, **options):
        self.requests.append(headers)

    def replenish(self):
        return False


@pytest.mark.parametrize("kind", ["plain", "partitioned", "mixed"])
async def test_every_way_to_ask_takes_a_plan(kind, api):
    own = Recorder()
    limiter = {"plain": api, "partitioned": paceline.partitioned(create=lambda _: api), "mixed": chain([own, api])}[
        kind
    ]
    plan = {"rate": 100, "monthly": {"limit": 50_000, "time_zone": "Europe/Berlin"}}
    for args, asked in [((), {"key": "ann", "plan": plan}), ((Request(key="ann", plan=plan),), {})]:
        leases = [getattr(limiter, call)(*args, **asked) for call in ("attempt", "peek")]
        leases += [getattr(limiter, call)(*args, **asked) for call in ("wait_blocking", "acquire_blocking")]
        leases += [await getattr(limiter, call)(*args, **asked) for call in ("attempt_async", "peek_async")]
        leases += [await getattr(limiter, call)(*args, **asked) for call in ("wait", "acquire")]
        leases += [
            limiter.run_blocking(lambda it: it, *args, **asked),
            await limiter.run(lambda it: it, *args, **asked),
        ]
        assert [limits_of(lease)[-2:] for lease in leases] == [[100, 50_000]] * 10
    assert limiter.statistics(key="ann", plan={"rate": 50}).available == 50 - 16
    assert bool(own.requests) == (kind == "mixed")
    assert all(request.plan is None for request in own.requests)


async def test_a_decorator_takes_a_plan_or_a_function_that_gives_one(api):
    plans = {"ann": {"rate": 5}}

    @api.wrap(key=lambda user: user, plan=plans.get, timeout=0)
    def by_user(user):
        return user

    @api.wrap(key="cyd", plan={"rate": 3}, timeout=0)
    async def fixed():
        return "cyd"

    assert [by_user("ann") for _ in range(5)] + [by_user("bob") for _ in range(2)] == ["ann"] * 5 + ["bob"] * 2
    assert [await fixed() for _ in range(3)] == ["cyd"] * 3
    for user in ("ann", "bob"):
        with pytest.raises(LimitError):
            by_user(user)
    with pytest.raises(LimitError):
        await fixed()


async def test_a_waiter_keeps_the_plan_that_it_came_with(api, clock):
    plan = {"rate": 60}
    api.attempt(60, key="ann", plan=plan)
    waiter = asyncio.create_task(api.wait(key="ann", plan=plan))
    plan["rate"] = 1
    await clock.advance_async(1)
    assert (waiter.result().waited_ms, limits_of(waiter.result())) == (1000, [60, 1000])


def test_a_dict_that_has_changed_is_read_anew(api):
    plan = {"rate": 5, "monthly": {"limit": 70}}
    changes = [
        (lambda: None, [5, 70]),
        (lambda: plan.update(rate=6), [6, 70]),
        (lambda: plan["monthly"].update(limit=80), [6, 80]),
        (lambda: plan["monthly"].update(limit="90"), [6, 90]),
        (lambda: plan["monthly"].update(limit=None), [6, 1000]),
        (lambda: plan.update(monthly=plan.pop("rate")), [2, 6]),
        (plan.clear, [2, 1000]),
    ]
    for change, expected in changes:
        change()
        assert [limits_of(api.peek(key="ann", plan=plan)) for _ in range(2)] == [expected] * 2


def test_a_cached_plan_does_not_stand_for_one_that_only_compares_equal(api):
    api.peek(key="ann", plan={"rate": 1})
    with pytest.raises(InputError, match="got true"):
        api.peek(key="ann", plan={"rate": True})


def test_plans_without_end_take_bounded_memory(run):
    program = """
        import resource, paceline
        limiter = paceline.fixed_window(limit=1, per="1h", by="user")
        def peak_after(plans):
            for limit in plans:
                assert limiter.attempt(key="ann", plan={"limit": limit}).limit == limit
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        first = peak_after(range(1, 30_000))
        print(peak_after(range(30_000, 200_000)) / first < 1.2)
    """
    assert run(program) == "True"


class Tier(IntEnum):
    PAID = 7


@pytest.mark.parametrize(
    "numbers",
    [
        {"limit": 7, "per": 7200},
        {"limit": 7.0, "per": 7200.0, "burst": None},
        {"limit": "7", "per": "2h"},
        {"limit": Decimal(7), "per": timedelta(hours=2)},
        {"limit": Tier.PAID, "per": timedelta(seconds=7200)},
        MappingProxyType({"limit": 7, "per": timedelta(hours=2)}),
        OrderedDict(limit=7, per="2h"),
        json.loads('{"limit": 7, "per": "2h"}'),
        {"limit": 7, "per": "2h" + " " * 2000},
    ],
)
def test_a_plan_takes_the_values_that_options_do(numbers, clock):
    for plan in (numbers, {"rate": numbers}, MappingProxyType({"rate": numbers})) * 2:
        lease = token_bucket(name="rate", limit=1, per=1, clock=clock).attempt(7, plan=plan)
        assert (lease.granted, lease.limit, lease.reset_ms) == (True, 7, 2 * HOUR_MS)


def test_timedeltas_and_zones_that_differ_are_different_plans(clock):
    def reset_ms(**plan):
        return fixed_window(limit=1, per="1d", clock=clock).attempt(plan=plan).reset_ms

    lengths = [timedelta(1), timedelta(seconds=1), timedelta(milliseconds=1), timedelta(1, 1)] * 2
    assert [reset_ms(per=per) for per in lengths] == [24 * HOUR_MS, 1000, 1, 24 * HOUR_MS + 1000] * 2
    zones = [ZoneInfo("Asia/Tokyo"), ZoneInfo("Europe/Berlin"), " asia/KOLKATA ", UTC] * 2
    assert [reset_ms(time_zone=zone) / HOUR_MS for zone in zones] == [15, 23, 18.5, 24] * 2


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (5, "the plan must be a dict"),
        ("paid", "the plan must be a dict"),
        ([("rate", 5)], "the plan must be a dict"),
        ({1: 5}, "names are str"),
        ({"rate": {1: 5}}, "names are str"),
        ({"rat": 5}, '"rat"'),
        ({"rate": -1}, "whole number"),
        ({"rate": 2**70}, "whole number"),
        ({"rate": float("nan")}, "whole number"),
        ({"rate": [5]}, '"rate" must be a number'),
        ({"rate": {"limit": {"limit": 5}}}, '"rate.limit" must be a number'),
        ({"rate": {"limt": 5}}, "limt"),
        ({"rate": {"per": timedelta(-1)}}, "rate.per"),
        ({"monthly": {"start_day": 32}}, '"start_day"'),
        ({"monthly": {"time_zone": "Mars/Olympus"}}, "Mars/Olympus"),
        ({"monthly": {"time_zone": timezone(timedelta(hours=2))}}, "ZoneInfo"),
        ({"rate\ud800": 5}, "rate"),
        ({str(name): 5 for name in range(300)}, "at most 256"),
    ],
)
def test_a_bad_plan_is_named_and_changes_nothing(api, plan, message):
    for call in (lambda: api.attempt(key="ann", plan=plan), lambda: api.override(plan, key="ann")) * 2:
        with pytest.raises(InputError, match=message):
            call()
    assert (api.keys(), api.overrides()) == ([], [])


def test_a_plan_beside_a_request_is_refused(api):
    for call in (api.attempt, api.statistics, api.wait_blocking):
        with pytest.raises(InputError, match="not both"):
            call(Request(key="ann"), plan={"rate": 5})


def test_overrides_are_listed_as_they_can_be_given(api, clock):
    monthly = {"limit": 9, "per": "3mo", "time_zone": "Asia/Tokyo", "start_day": 31}
    api.override({"rate": 500, "monthly": {**monthly, "time_zone": ZoneInfo("Asia/Tokyo")}}, key=7, expire_after=60)
    clock.advance(0.5)
    (listed,) = api.overrides()
    assert listed == Override("7", "user", {"rate": 500, "monthly": monthly}, 59.5, 59_500)
    api.override(listed.plan, key="\ud800")
    api.clear_override(key=7)
    assert api.overrides() == [Override("\ud800", "user", listed.plan, None, None)]


def test_a_missing_key_or_member_never_means_all(api):
    api.attempt(key="ann")
    calls = [lambda: api.override({"rate": 5}, key=None), lambda: api.clear_override(key=None)]
    calls += [lambda: api.reset(key="ann", member=None), lambda: api.pause(5, key="ann", member=None)]
    for call in calls:
        with pytest.raises(InputError, match="to mean every"):
            call()
    assert [reading.used for reading in api.attempt(key="ann").limits] == [2, 2]


@pytest.mark.parametrize("key", ["ann", None])
def test_reconfigure_points_to_override_for_a_key(key, api):
    for limiter in (api, api.member("rate"), paceline.pacer(5), paceline.partitioned(create=lambda _: api)):
        with pytest.raises(InputError, match="override"):
            limiter.reconfigure(limit=500, key=key)
    assert limits_of(api.peek(key="bob")) == [2, 1000]


def test_sync_on_one_member_leaves_the_others_and_those_of_ones_own(clock):
    own, members = Recorder(), [token_bucket(name=name, limit=10, per="1h", clock=clock) for name in "ab"]
    chain([*members, own]).sync({"x-ratelimit-limit": "10", "x-ratelimit-remaining": "3"}, member="b")
    assert ([member.statistics().available for member in members], own.requests) == ([10, 3], [])


def test_a_refusal_keeps_what_is_used_through_a_pickle(api):
    api.attempt(5, key="ann", plan={"rate": 5})
    lease = api.attempt(key="ann")
    copy = pickle.loads(pickle.dumps(lease))
    assert (copy.limit, copy.used, copy.limits) == (2, 5, lease.limits)


def test_headers_go_by_the_plan_and_leave_out_a_dry_run(clock):
    trial = fixed_window(name="trial", limit=1, per="1h", enforce=False, clock=clock)
    limiter = chain([trial, fixed_window(name="rate", limit=5, per="1m", clock=clock)])
    leases = [limiter.attempt(plan={"rate": 50}) for _ in range(2)]
    assert [(lease.granted, lease.would_deny) for lease in leases] == [(True, False), (True, True)]
    headers = rate_limit_headers(leases[1], ietf=True, clock=clock)
    assert (headers["X-RateLimit-Remaining"], headers["RateLimit-Policy"]) == ("48", '"rate";q=50;w=60')
    assert not rate_limit_headers(trial.attempt(), ietf=True, clock=clock)
