"""Definitions as dicts, text and bytes, and what Python keeps beside a limiter that `update` changes."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from zoneinfo import ZoneInfo

import pytest

import paceline
from paceline import InputError, chain, from_definition, token_bucket

RATE = {"policy": "token-bucket", "name": "débit", "limit": 10, "per": "1h"}
MONTHLY = {"policy": "fixed-window", "name": "monthly", "limit": 100, "per": "1mo", "timeZone": "Asia/Tokyo"}
API = {"chain": [RATE, MONTHLY]}
TEXT = json.dumps(API, ensure_ascii=False)

CIRCULAR: dict[str, object] = {}
CIRCULAR["chain"] = [CIRCULAR]


@pytest.mark.parametrize(
    "data",
    [
        API,
        MappingProxyType({"chain": (MappingProxyType(RATE), MONTHLY)}),
        {"chain": [{**RATE, "limit": Decimal(10), "per": timedelta(hours=1)}, MONTHLY]},
        {"chain": [RATE, {**MONTHLY, "timeZone": ZoneInfo("Asia/Tokyo")}]},
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("timeZone", "time_zone"),
        TEXT.encode(),
        bytearray(TEXT.encode("utf-8-sig")),
        TEXT.encode("utf-16"),
    ],
)
def test_a_definition_is_a_dict_text_or_bytes(data, clock):
    built, updated = from_definition(data, clock=clock), chain([token_bucket(limit=1, per=1, clock=clock)])
    updated.update(data)
    for limiter in (built, updated):
        assert limiter.definition() == API
        assert [(it.name, it.reset_ms) for it in limiter.attempt().limits] == [
            ("débit", 360_000),
            ("monthly", (31 * 24 - 9) * 3_600_000),
        ]


def test_bare_seconds_get_their_unit():
    definition = token_bucket(limit=5, per=90, by="user", block_for=timedelta(hours=2)).definition()
    assert definition == {"policy": "token-bucket", "limit": 5, "per": "90s", "by": "user", "blockFor": "2h"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "a dict, or JSON"),
        (Path("limits.json"), "a dict, or JSON"),
        ([RATE], "a dict, or JSON"),
        (b"\xff{}", "not JSON"),
        ('{"name": "\ud800"}', "not JSON"),
        (CIRCULAR, "not JSON"),
        ({**RATE, "limit": float("inf")}, "not JSON"),
        ({**RATE, ("a", "b"): 1}, "not JSON"),
        ({**RATE, "limit": {10}}, "type set"),
        ({**RATE, "per": 60}, "unit"),
        ({"chain": [RATE, {**MONTHLY, "limt": 5}]}, r"chain\[1\]\.limt"),
        ({"chain": [RATE, {**MONTHLY, "timeZone": "Mars/Olympus"}]}, r"chain\[1\]\.timeZone"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(data, message):
    limiter = from_definition(API)
    for call in (from_definition, limiter.update):
        with pytest.raises(InputError, match=message):
            call(data)
    assert limiter.definition() == API


def test_a_pacer_from_a_definition_is_a_pacer(clock):
    pacer = from_definition(paceline.pacer(100).definition(), clock=clock)
    pacer.reconfigure("200")
    assert pacer.totals().waited_ms == 0


async def test_after_an_update_names_and_members_are_the_new_ones(clock):
    rate, old = (token_bucket(name=name, limit=10, per="1h", clock=clock) for name in ("débit", "old"))
    limiter, heard = chain([old, rate], name="before"), []
    limiter.on("grant", lambda event: heard.append(event.name))
    before = limiter.attempt(10)
    waiter = asyncio.create_task(limiter.wait(5))
    await clock.advance_async(0)
    limiter.update({"chain": [{**RATE, "limit": 20}, MONTHLY], "name": "after"})
    await clock.advance_async(0)
    assert [(it.name, it.used) for it in waiter.result().limits] == [("débit", 15), ("monthly", 5)]
    assert [it.name for it in before.limits] == ["old", "débit"]
    assert (limiter.name, heard) == ("after", ["before", "after"])
    assert (limiter.member("old"), limiter.member("débit")) == (None, rate)
    assert limiter.member("monthly").statistics().available == 95


def test_a_slot_that_an_update_adds_is_given_back(clock):
    limiter = from_definition({"chain": [RATE]}, clock=clock)
    assert limiter.attempt()
    limiter.update({"chain": [RATE, {"policy": "concurrency", "limit": 1}]})
    with limiter.attempt():
        assert not limiter.attempt()
    assert limiter.attempt()


async def test_a_grant_that_its_task_has_yet_to_see_keeps_its_members(clock):
    slots = paceline.concurrency(name="slots", limit=1, clock=clock)
    limiter = chain([slots])
    first = limiter.attempt()
    waiter = asyncio.create_task(limiter.wait())
    await clock.advance_async(0)
    first.release()
    limiter.update(API)
    with await waiter as lease:
        assert ([it.name for it in lease.limits], slots.statistics().available) == (["slots"], 0)
    assert slots.statistics().available == 1
