import json

import pytest

import paceline
from paceline.http import meters
from paceline.sqlite import sqlite_store

MESSAGE = json.dumps({"model": "claude-opus-4-8", "system": "日本", "max_tokens": 50}).encode()
START = b'data: {"message":{"usage":{"input_tokens":40,"cache_read_input_tokens":900,"output_tokens":1}}}\n\n'
DELTA = b'data: {"usage":{"output_tokens":7}}\n\n'


def claude(**options):
    return paceline.presets.anthropic(by="model", input_tokens=1000, output_tokens=1000, per="1d", **options)


def used(limiter):
    return [reading.used for reading in limiter.peek(0, key="claude-opus-4-5").limits[1:]]


def test_openai_keeps_its_first_charge(clock):
    limiter = paceline.presets.openai(tokens=1000, clock=clock)
    measured = meters.openai().measure("/v1/responses", b'{"input":"Hi","max_output_tokens":300}', limiter)
    assert measured.request == {"cost": {"tokens": 300}}
    assert measured.watch(200, "application/json", limiter.attempt(**measured.request)) is None
    assert limiter.member("tokens").statistics().available == 700


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_stream_settles_its_input_and_then_its_output(is_shared, tmp_path):
    limiter = claude()
    if is_shared:
        limiter = paceline.distributed(limiter, store=sqlite_store(tmp_path / "limits.db"), name="claude")
    measured = meters.anthropic().measure("/v1/messages", MESSAGE, limiter)
    assert measured.request == {"cost": {"input_tokens": 2, "output_tokens": 50}, "key": {"model": "claude-opus-4"}}
    watcher = measured.watch(200, "text/event-stream", limiter.attempt(**measured.request))
    watcher.feed(START + DELTA[:20])
    assert used(limiter) == [40, 50]
    watcher.feed(DELTA[20:])
    watcher.end()
    watcher.end()
    assert used(limiter) == [40, 7]


def test_an_error_returns_the_tokens(clock):
    limiter = claude(clock=clock)
    measured = meters.anthropic().measure("/v1/messages", MESSAGE, limiter)
    assert measured.watch(529, "application/json", limiter.attempt(**measured.request)) is None
    assert used(limiter) == [0, 0]


def test_a_listing_costs_only_a_request(clock):
    limiter = claude(clock=clock)
    lease = limiter.attempt(**meters.anthropic().measure("/v1/models", None, limiter).request)
    assert [reading.used for reading in lease.limits] == [1, 0, 0]


def test_bad_input_is_named():
    with pytest.raises(paceline.InputError, match="the body"):
        meters.openai().measure("/v1/responses", "{}", paceline.presets.openai())
    with pytest.raises(paceline.InputError, match="one provider's meter and preset"):
        meters.anthropic().measure("/v1/messages", MESSAGE, paceline.presets.openai())
    with pytest.raises(paceline.InputError, match='never charges the unit "token"'):
        meters.openai().measure("/v1/responses", b"{}", paceline.token_bucket(limit=9, per="1m", unit="token"))


def test_the_call_that_takes_a_bucket_past_half_way_is_charged_a_seconds_refill_extra():
    limiter = paceline.presets.openai(requests=120, clock=paceline.ManualClock())
    left = []
    for _ in range(62):
        measured = meters.openai().measure("/v1/models", None, limiter)
        measured.granted(limiter.attempt(**measured.request))
        left.append(limiter.member("requests").statistics().available)
    assert left[-3:] == [60, 57, 56]
