"""Plans, overrides, calendars, lock-outs and dry runs on each store. Two limiters stand for two processes."""

import socket
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import redis
from servers import until

import paceline
from paceline import InputError, Override, Request, StoreError, chain, fixed_window, token_bucket
from paceline.redis import redis_store


@pytest.fixture
def api(share, clock):
    def api(**options):
        rate = token_bucket(name="rate", limit=2, per="1m", by="user", clock=clock)
        monthly = fixed_window(name="monthly", limit=1000, per="1mo", by="user", clock=clock)
        return share(chain([rate, monthly]), remember_denials=False, **options)

    return api


def figures(lease):
    return [(reading.limit, reading.used) for reading in lease.limits]


async def test_every_way_to_ask_takes_a_plan(api):
    limiter, asked = api(), {"key": "ann", "plan": {"rate": 100, "monthly": {"limit": 50_000}}}
    leases = [limiter.attempt(**asked), await limiter.attempt_async(**asked), limiter.wait_blocking(**asked)]
    leases += [await limiter.wait(Request(**asked)), await limiter.run(lambda lease: lease, **asked)]
    assert list(map(figures, leases)) == [[(100, used), (50_000, used)] for used in range(1, 6)]
    for peek in (limiter.peek(**asked), await limiter.peek_async(**asked)):
        assert (peek.granted, peek.limit) == (True, 100)
    assert limiter.statistics(key="ann", plan={"rate": 50}).available == 45
    assert (await limiter.statistics_async(key="ann")).available == 95
    refusal = api().attempt(key="ann")
    assert (refusal.reason, refusal.limit, refusal.used) == ("limited", 2, 5)


def test_a_chain_gives_a_plan_to_its_local_and_its_shared_members(api, clock):
    mixed = chain([token_bucket(name="local", limit=1, per="1h", by="user", clock=clock), api()])
    plan = {"local": 3, "rate": 4}
    assert [bool(mixed.attempt(key="ann", plan=plan)) for _ in range(4)] == [True, True, True, False]
    assert figures(mixed.attempt(key="ann", plan={"local": 9, "rate": 4})) == [(9, 4), (4, 4), (1000, 4)]
    assert mixed.peek(key="ann", plan={"local": 9, "rate": 4}).name == "rate"


async def test_an_override_reaches_every_process_and_outlasts_a_reset(api, clock):
    ours, theirs = api(readable_keys=True), api(readable_keys=True)
    assert ours.override({"rate": 5}, key="ann", expire_after=timedelta(days=2)) is True
    assert await ours.override_async({"monthly": {"limit": 7, "start_day": 9}}, key="bob") is True
    assert theirs.reset() is True
    assert figures(theirs.attempt(key="ann", plan={"rate": 3, "monthly": 30})) == [(5, 1), (30, 1)]
    clock.advance("1d")
    bobs = Override("bob", "user", {"monthly": {"limit": 7, "start_day": 9}}, None, None)
    listed = sorted(theirs.overrides(), key=lambda override: override.key)
    assert listed == [Override("ann", "user", {"rate": 5}, 86_400, 86_400_000), bobs]
    clock.advance("1d")
    assert (theirs.attempt(key="ann").limit, await theirs.overrides_async()) == (2, [bobs])
    assert await theirs.clear_override_async(key="bob") is True
    assert (figures(ours.attempt(key="bob")), ours.overrides()) == ([(2, 1), (1000, 1)], [])


def test_a_listed_digest_clears_its_override(api):
    limiter = api()
    limiter.override({"rate": 5}, key="ann")
    (listed,) = limiter.overrides()
    assert "ann" not in listed.key
    assert limiter.clear_override(key=listed.key) is True
    assert limiter.attempt(key="ann").limit == 2


def test_an_override_made_by_one_real_process_is_seen_by_another(run, store_source, name):
    limiter = f"""
        import paceline
        monthly = paceline.fixed_window(name="monthly", limit=1, per="1mo", by="user")
        limiter = paceline.distributed(monthly, store=store, name={name!r}, timeout="60s")
    """
    run(store_source, limiter, "assert limiter.override({'limit': 3, 'time_zone': 'Asia/Kathmandu'}, key='ann')")
    asks = "print(limiter.attempt(key='ann').limit, limiter.attempt(key='bob').limit, limiter.overrides()[0].plan)"
    assert run(store_source, limiter, asks) == "3 1 {'monthly': {'limit': 3, 'time_zone': 'Asia/Kathmandu'}}"


@pytest.mark.parametrize("way", ["definition", "plan", "override"])
def test_a_billing_month_follows_its_zone_across_daylight_saving(share, clock, way):
    berlin = ZoneInfo("Europe/Berlin")
    numbers = {"time_zone": berlin, "start_day": 31}
    limiter = share(fixed_window(limit=1, per="1mo", by="user", clock=clock, **numbers if way == "definition" else {}))
    asked = {"key": "ann", "plan": numbers if way == "plan" else None}
    if way == "override":
        limiter.override(numbers, key="ann")
    for end in [(2024, 10, 31), (2024, 11, 30), (2024, 12, 31), (2025, 1, 31), (2025, 2, 28), (2025, 3, 31)]:
        left = datetime(*end, tzinfo=berlin) - datetime.fromtimestamp(clock.now_ns() // 10**9, UTC)
        assert limiter.attempt(**asked)
        assert limiter.attempt(**asked).retry_after == left.total_seconds()
        clock.advance(left)


def test_a_lock_out_holds_in_every_process_until_it_is_lifted(share, clock):
    login = fixed_window(limit=1, per="1m", by="user", block_for=900, clock=clock)
    ours, theirs = (share(login, remember_denials=False) for _ in range(2))
    assert [ours.attempt(key="ann").retry_after for _ in range(2)][1] == 900
    clock.advance("5m")
    refusal = theirs.attempt(key="ann")
    assert (refusal.reason, refusal.retry_after) == ("paused", 600)
    theirs.resume(key="ann")
    assert ours.attempt(key="ann")


def test_a_dry_run_counts_without_refusing_until_it_is_enforced(share, clock):
    limiter = share(fixed_window(limit=2, per="1h", enforce=False, clock=clock))
    leases = [limiter.attempt() for _ in range(3)]
    assert [(bool(it), it.would_deny, it.used) for it in leases] == [
        (True, False, 1),
        (True, False, 2),
        (True, True, 2),
    ]
    leases[2].refund()
    limiter.reconfigure(enforce=True)
    assert limiter.attempt().reason == "limited"


async def test_control_calls_act_on_one_member(api):
    limiter = api()
    limiter.attempt(2, key="ann")
    assert limiter.adjust(-8, key="ann", member="monthly") == -8
    assert await limiter.adjust_async(5, key="ann", member="rate") == 2
    assert limiter.member("monthly").adjust(3, key="ann") == 3
    assert limiter.adjust(1, key="bob") == 0
    assert figures(limiter.attempt(key="ann")) == [(2, 1), (1000, 8)]
    assert await limiter.reset_async(key="ann", member="monthly") is True
    assert figures(limiter.attempt(key="ann")) == [(2, 2), (1000, 1)]
    assert limiter.member("rate").reset() is True
    assert limiter.pause("1h", key="ann", member="monthly") is True
    assert limiter.resume(key="ann", member="rate") is True
    assert limiter.attempt(key="ann").reason == "paused"
    assert await limiter.member("monthly").resume_async(key="ann") is True
    assert limiter.sync({"x-ratelimit-remaining": "1"}, key="ann", member="rate") is True
    assert figures(limiter.attempt(key="ann")) == [(2, 2), (1000, 2)]
    with pytest.raises(InputError, match="montly"):
        limiter.reset(key="ann", member="montly")
    with pytest.raises(InputError, match="override"):
        limiter.member("rate").reconfigure(limit=500, key="ann")


def test_a_stream_settles_each_unit_once(share, clock):
    limiter = share(chain([fixed_window(unit=unit, limit=100, per="1h", clock=clock) for unit in ("input", "output")]))
    lease = limiter.attempt({"input": 50, "output": 50})
    for real in ({"input": 10}, {"input": 1, "output": 20}, {"output": 2}):
        lease.settle(real)
    lease.refund()
    assert figures(limiter.peek(0)) == [(100, 10), (100, 20)]


def test_an_update_keeps_usage_overrides_and_the_name(api, name):
    limiter = api()
    limiter.override({"monthly": 7}, key="ann")
    limiter.attempt(2, key="ann")
    _, monthly = limiter.definition()["chain"]
    changed = {"chain": [{"policy": "sliding-log", "name": "new", "limit": 3, "per": "1h"}, monthly]}
    limiter.update(changed)
    assert figures(limiter.attempt(key="ann")) == [(3, 1), (7, 3)]
    assert (limiter.name, limiter.member("rate")) == (name, None)
    assert limiter.member("new").adjust(5) == 1
    with pytest.raises(InputError):
        limiter.update({"chain": [monthly, {"policy": "adaptive-concurrency"}]})
    assert limiter.definition()["chain"] == changed["chain"]


def test_a_slot_that_an_update_adds_is_renewed(share, clock):
    rate = {"policy": "token-bucket", "name": "rate", "limit": 9, "per": "1s"}
    limiter = share(paceline.from_definition({"chain": [rate]}, clock=clock))
    limiter.update({"chain": [rate, {"policy": "concurrency", "limit": 1}]})
    with limiter.attempt():
        for _ in range(40):
            clock.advance("10s")
            until(lambda: not limiter._link.unheard)
        assert not limiter.attempt()
    assert limiter.attempt()


async def test_a_store_that_fails_confirms_nothing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        store = redis_store(redis.Redis(*unused.getsockname(), retry=None))
        limiter = paceline.distributed(token_bucket(limit=1, per="1h", by="user"), store=store, name="api")
        limiter.on("store-error", lambda _: None)
        assert [limiter.adjust(1, key="ann"), await limiter.adjust_async(-1, key="ann")] == [None, None]
        assert [limiter.override({"limit": 5}, key="ann"), limiter.clear_override(key="ann")] == [False, False]
        with pytest.raises(StoreError):
            limiter.overrides()
