import copy
import pickle
import re
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from uuid import UUID

import pytest

import paceline
import paceline.http
from paceline import InputError, Request, token_bucket


@pytest.mark.parametrize("per", ["90s", " 1.5 MIN ", timedelta(seconds=90), 90, 90.0])
def test_a_duration_is_text_a_timedelta_or_seconds(clock, per):
    limiter = token_bucket(limit=1, per=per, clock=clock)
    limiter.attempt()
    assert limiter.attempt().retry_after == 90
    limiter.reconfigure(per=per)
    limiter.reset()
    limiter.pause(per)
    assert limiter.attempt().retry_after_ms == 90_000
    clock.advance(per)
    assert limiter.attempt()


def test_sleeping_for_the_hint_is_exactly_enough():
    clock = paceline.ManualClock(start=1_800_000_000)
    limiter = token_bucket(limit=3, per="1s", burst=1, clock=clock)
    limiter.attempt()
    refusal = limiter.attempt()
    assert (refusal.retry_after, refusal.retry_after_ms) == (0.333333334, 334)
    clock.advance(refusal.retry_after - 1e-9)
    assert not limiter.attempt()
    clock.advance("1ns")
    assert limiter.attempt()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"per": 0}, '"per" must be a duration above zero'),
        ({"per": float("nan")}, '"per"'),
        ({"per": float("inf")}, '"per"'),
        ({"per": timedelta(seconds=-1)}, '"per"'),
        ({"per": [1]}, '"per"'),
        ({"limit": True}, '"limit"'),
        ({"limit": None}, '"limit"'),
        ({"limit": 10**40}, '"limit"'),
        ({"limit": object()}, '"limit"'),
        ({"name": "x" * 2_000_000}, "1 to 256 bytes"),
        ({"queue": {"limit": {}}}, "queue.limit"),
        ({"queue": dict.fromkeys(range(100), 1)}, "at most 64"),
        ({"queue": 100}, r'"queue".*queue\.limit'),
        ({"keys": "many"}, r'"keys".*keys\.max'),
        ({"by": "user", "keys": {"when_full": "whenFull"}}, '"keys.when_full" must be .* got "whenFull"'),
        ({"count_from": "grant"}, 'unknown option "count_from"'),
        ({"per": "1M"}, "ambiguous"),
        ({"limit": "1,500"}, "ambiguous"),
        ({"name": "a", "NAME": "b"}, "given twice"),
        ({"clock": 5}, "now_ns"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(InputError, match=named) as caught:
        token_bucket(**{"limit": 1, "per": "1s", **options})
    assert caught.value.option.split(".")[0] in options
    assert f'"{caught.value.option}"' in str(caught.value)


def test_numbers_as_text_or_of_other_types(clock):
    for limit in ["1500", " 1_500 ", 1500.0, Decimal("1500"), Fraction(1500)]:
        assert token_bucket(limit=limit, per=Decimal("0.5"), clock=clock).attempt("1500").reset_ms == 500
    assert next(paceline.backoff(base="2s", factor="1.5", max=3, jitter="none")) == 2


@pytest.mark.parametrize("key", [None, {}, {"user": None}, {"user": "ann", "team": None}])
@pytest.mark.parametrize(
    "call", [("pause", "1h"), ("resume",), ("reset",), ("adjust", 1), ("sync", {"retry-after": 9})]
)
def test_a_missing_key_never_means_everyone(clock, call, key):
    def build(by="user"):
        return token_bucket(limit=1, per="1h", by=by, clock=clock)

    for limiter in [build(), paceline.partitioned(create=lambda _: build(None), by="user")]:
        limiter.attempt(key="ann")
        with pytest.raises(InputError, match="key"):
            getattr(limiter, call[0])(*call[1:], key=key)
        assert [limiter.attempt(key=user).reason for user in ("ann", "bob")] == ["limited", None]


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"cost": True}, "cost"),
        ({"cost": None}, "cost"),
        ({"cost": "1.5"}, "cost"),
        ({"cost": "1,500"}, "ambiguous"),
        ({"cost": {1: 1}}, "cost"),
        ({"cost": {"tokens": -1}}, "tokens"),
        ({"key": b"a"}, "key"),
        ({"key": {"user": []}}, "user"),
        ({"key": {"user": None}}, "user"),
        ({"key": "é" * 40_000}, "key"),
        ({"key": "a" * 10_000_000}, "64 KiB"),
        ({"priority": 2**31}, "priority"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": "60.000 ms"}, "ambiguous"),
        ({"cost": Request(key="a")}, "not both"),
        ({"cost": Request(Request(key="a")), "key": None}, "cost"),
    ],
)
def test_a_bad_request_is_named_and_harmless(request_, named):
    limiter = token_bucket(limit=1, per="1h", by="user")
    with pytest.raises(InputError, match=named):
        limiter.acquire_blocking(**{"key": "a", **request_})
    assert limiter.attempt(key="a")


def test_keys_as_programs_have_them(clock):
    limiter = token_bucket(limit=1e6, per="1h", by="user", clock=clock)
    for key in [7, "7", {"user": 7}, UUID(int=1), "", "a\0b", "\udc80", "\udc81", "名前"]:
        assert limiter.attempt(2.0, key=key)
    assert limiter.statistics(key="7").available == 999_994
    assert sorted(limiter.keys()) == sorted(["7", str(UUID(int=1)), "", "a\0b", "\udc80", "\udc81", "名前"])


def test_no_key_meets_one_with_a_lone_surrogate(clock):
    keys = ["\udc80", "\udc81", "\\udc80", "\ufffd", "\U0010fc80", "\U0010ffff", "\ud83d\ude00", "😀", "\udbff"]
    built = []
    plans = paceline.partitioned(create=lambda key: built.append(key) or token_bucket(limit=1, per="1h", clock=clock))
    keyed = token_bucket(limit=1, per="1h", by="user", clock=clock)
    for limiter in (plans, keyed):
        assert [limiter.attempt(key=key).granted for key in keys * 2] == [True] * len(keys) + [False] * len(keys)
        assert sorted(limiter.keys()) == sorted(built) == sorted(keys)
    assert "\U0010fc81".encode() in keyed.snapshot()


def test_a_clock_that_fails_harms_no_limiter(clock, monkeypatch):
    limiter = token_bucket(limit=1, per="1h", clock=clock)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="clock"):
        patch.setattr(clock, "now_ns", lambda: 1.5)
        limiter.attempt()
    assert limiter.attempt()


def test_a_lease_cannot_be_copied_but_an_error_can_cross_processes():
    limiter = token_bucket(limit=1, per="1h", name="api")
    with pytest.raises(TypeError):
        copy.deepcopy(limiter.attempt())
    with pytest.raises(paceline.LimitError) as caught:
        limiter.wait_blocking(2)
    assert str(pickle.loads(pickle.dumps(caught.value))) == 'the request was refused by "api": impossible'
    assert copy.deepcopy(caught.value).lease.limits == caught.value.lease.limits
    assert pickle.loads(pickle.dumps(InputError("invalid-option", "why", "per"))).option == "per"
    with pytest.raises(TypeError, match="snapshot"):
        pickle.dumps(limiter)


def test_a_snapshot_of_several_megabytes(clock):
    def build():
        return token_bucket(limit=2, per="1h", by="user", clock=clock)

    old, new = build(), build()
    for user in range(25_000):
        old.attempt(key=f"{user:0128}")
    new.restore(old.snapshot())
    assert len(new.keys()) == 25_000
    assert new.statistics(key="0" * 128).available == 1


@pytest.mark.parametrize("option", ["backoff", "budget"])
def test_a_nested_retry_option_takes_a_dict(option):
    with pytest.raises(InputError, match=f'"{option}" must be .*a dict'):
        paceline.retry(**{option: 2})


@pytest.mark.parametrize(
    "build",
    [
        partial(paceline.sliding_log, limit=1, per=1, count_from="release"),
        partial(paceline.circuit_breaker, failure_ratio=0.5),
        partial(paceline.adaptive_concurrency, strategy="vegas"),
        partial(paceline.http.parse_rate_headers, {}),
        paceline.http.named_limiters,
        paceline.presets.anthropic,
        lambda **options: paceline.retry(backoff=options),
    ],
)
def test_errors_spell_options_in_snake_case(build):
    with pytest.raises(InputError, match="the options here are") as caught:
        build(typo=1)
    assert not re.search("[A-Z]", str(caught.value))


@pytest.mark.parametrize(
    "give",
    [
        lambda callback: paceline.retry(on_retry=callback),
        lambda callback: paceline.retry(on_give_up=callback),
        lambda callback: paceline.retry(classify=callback),
        lambda callback: paceline.concurrency(limit=1).on("grant", callback),
        lambda callback: paceline.adaptive_concurrency(strategy=callback),
        lambda callback: paceline.partitioned(create=callback),
        lambda callback: paceline.partitioned(create=print, by=callback),
        paceline.granted,
    ],
)
def test_a_callback_that_nothing_awaits_cannot_be_async(give):
    async def callback(*_):
        pass

    for form in (callback, partial(callback, 1)):
        with pytest.raises(InputError, match="cannot be async"):
            give(form)
    give(print)


async def test_a_wrong_form_points_to_the_right_one():
    limiter = token_bucket(limit=1, per="1h")
    with pytest.raises(TypeError, match=r"async with limiter\.wait"):
        async with limiter:
            pass
    with pytest.raises(TypeError, match=r"async with.*wait_blocking"), limiter.wait():
        pass
    pending = limiter.acquire()
    with pytest.raises(TypeError, match="await"):
        bool(pending)
    assert await pending
    with pytest.raises(RuntimeError, match="already awaited"):
        await pending
    with pytest.warns(RuntimeWarning, match="never awaited"):
        limiter.wait()


@pytest.mark.parametrize("build", [partial(paceline.concurrency, limit=1), partial(paceline.partitioned, create=print)])
def test_a_closed_limiter_cannot_be_entered(build):
    with build() as limiter:
        pass
    with pytest.raises(paceline.ClosedError), limiter:
        pass


def test_the_stub_is_true_to_the_extension_module(tmp_path):
    # Left out, so that a type checker reports `with limiter.wait():` too.
    (tmp_path / "hidden").write_text(r"paceline\._native\.(__all__|PendingLease\.__e(nter|xit)__)")
    subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "--allowlist=hidden", "paceline._native"], cwd=tmp_path, check=True
    )


class Level(int, Enum):
    TWO = 2


@pytest.mark.parametrize("two", [Decimal(2), Fraction(2), Level.TWO])
def test_any_kind_of_number_is_read_alike_everywhere(clock, two):
    limiter = token_bucket(limit=two, per=two, clock=clock)
    assert limiter.acquire_blocking(two, priority=two, timeout=two).reset_ms == 2000
    clock.advance(two)
    limiter.pause(two)
    assert limiter.attempt().retry_after == 2


def test_equal_ints_are_one_key():
    limiter = token_bucket(limit=1, per="1h", by="level")
    assert [limiter.attempt(key=key).granted for key in (Level.TWO, 2)] == [True, False]


def test_an_interrupt_while_an_option_is_read_reaches_the_caller():
    class Text(str):
        def __str__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        token_bucket(limit=1, per="1h", queue={Text("limit"): 1})


def test_a_members_name_may_be_any_text():
    named = token_bucket(limit=1, per=1, name="\udc80")
    assert paceline.chain([named, token_bucket(limit=2, per=1)]).member("\udc80") is named


@pytest.mark.parametrize(
    ("build", "option"),
    [
        (partial(token_bucket, limit=1, per=1, by={}), "by"),
        (partial(token_bucket, limit=1, per=1, burst={"limit": None}), "burst"),
        (partial(token_bucket(limit=1, per=1).reconfigure, limit={}), "limit"),
        (partial(paceline.retry, attempts={}), "attempts"),
        (partial(paceline.adaptive_concurrency, strategy="custom"), "strategy"),
        (partial(paceline.http.named_limiters, legacy="false"), "legacy"),
        (partial(paceline.http.RateLimitMiddleware, print, token_bucket(limit=1, per=1), ietf="no"), "ietf"),
        (partial(paceline.http.rate_limit_headers, paceline.granted(), ietf="0"), "ietf"),
        (partial(paceline.http.ip_key, ("192.0.2.1", 80)), None),
        (partial(paceline.http.ip_key, b"192.0.2.1"), None),
    ],
)
def test_a_value_that_would_have_no_effect_is_refused(build, option):
    with pytest.raises(InputError) as raised:
        build()
    assert raised.value.option == option


def test_a_group_of_options_may_be_empty():
    assert token_bucket(limit=1, per=1, queue={}, keys={"max": None}).attempt()
