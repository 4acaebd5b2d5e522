"""Plans and dry runs in the middleware, and the counter and named limiters that are built on plans."""

import pytest
from test_http import app_with, get, statuses, throttled

import paceline
from paceline import InputError
from paceline.http import Limit, RateLimitMiddleware, counter, named_limiters, rate_limit_headers

MOST = 2**53 - 1


def per_client(clock, **options):
    return paceline.fixed_window(limit=1, per="1m", by="client", clock=clock, **options)


def guarded(limiter, **options):
    return app_with(lambda app: RateLimitMiddleware(app, limiter, **options))


async def test_a_plan_is_fixed_or_comes_from_the_scope(clock):
    assert await statuses(guarded(per_client(clock), plan={"limit": 2}), 3) == [200, 200, 429]

    async def plan(scope):
        return {"limit": 3} if scope["query_string"] == b"paid" else None

    app = guarded(per_client(clock), plan=plan)
    assert await statuses(app, 2) + await statuses(app, 1, query="paid") == [200, 429, 200]
    headers = (await get(app, "paid")).headers
    assert (headers["x-ratelimit-limit"], headers["x-ratelimit-remaining"]) == ("3", "0")


@pytest.mark.parametrize(
    "options", [{"plan": 500}, {"plan": {"limit": -1}}, {"plan": lambda: None}, {"plan": {}, "request": lambda _: None}]
)
def test_a_bad_plan_is_refused_at_once(clock, options):
    with pytest.raises(InputError, match="plan"):
        RateLimitMiddleware(app_with(), per_client(clock), **options)


async def test_the_headers_leave_out_a_dry_run_until_it_is_enforced(clock):
    trial = per_client(clock, name="trial", enforce=False)
    app = guarded(paceline.chain([trial, per_client(clock, name="rate")]), plan={"rate": 5}, ietf=True)
    await get(app)
    response = await get(app)
    assert (response.status_code, response.headers["ratelimit"]) == (200, '"rate";r=3;t=60')
    assert rate_limit_headers(trial.attempt(key="a"), ietf=True) == {}
    trial.reconfigure(enforce=True)
    assert (await get(app)).headers["ratelimit-policy"] == '"trial";q=1;w=60, "rate";q=5;w=60'


def test_a_counters_open_window_keeps_its_end(clock):
    hits = counter(clock=clock)
    assert (hits.hit("a", "1h", 0), hits.available_in("a"), hits.hit("a", "1h")) == (0, 0, 1)
    clock.advance(600)
    assert (hits.hit("a", "1s"), hits.attempt("a", 2, pytest.fail, "1d"), hits.available_in("a")) == (2, False, 3000)
    clock.advance(3000)
    assert (hits.hit("a", "2s"), hits.available_in("a")) == (1, 2)
    assert (hits.hit("a", hits=MOST), hits.hit("a")) == (MOST, MOST)


def test_a_full_counter_refuses_a_new_key(clock):
    hits = counter(clock=clock, keys={"max": 1, "when_full": "deny"})
    assert (hits.hit("a"), hits.attempt("b", 5, pytest.fail), hits.attempts("b")) == (1, False, 0)
    with pytest.raises(InputError, match="keys-full"):
        hits.hit("b")


async def test_maxima_and_lists_share_a_windows_count(clock):
    minute = Limit.per_minute
    lists = iter([minute(0), minute(1), [Limit.per_day(9), minute(1)], [Limit.per_day(9), minute(3)], minute(2)])
    assert await statuses(app_with(throttled(clock, lambda _: next(lists))), 5) == [429, 200, 429, 200, 429]


async def test_named_limiters_on_one_counter_share_their_counts_by_name(clock):
    hits, found = counter(clock=clock), []
    for name in ("api", "api", "other"):
        limiters = named_limiters(counter=hits)
        limiters.define(name, Limit.per_day(1))
        found += await statuses(app_with(limiters.throttle(name)), 1)
    assert found == [200, 429, 200]


async def test_over_a_thousand_different_windows_lose_no_count(clock):
    lists = iter([Limit.per_day(1), *(Limit(1, f"{n}ms") for n in range(1, 1101)), Limit.per_day(1)])

    def resolver(_):
        clock.advance(0.002)
        return next(lists)

    assert await statuses(app_with(throttled(clock, resolver)), 1102) == [200] * 1101 + [429]
