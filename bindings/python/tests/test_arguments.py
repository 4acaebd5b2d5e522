"""No public call ignores an argument."""

import inspect

import pytest

import paceline
from paceline import InputError, presets
from paceline.sqlite import sqlite_store

# A good value for each parameter that has no default.
VALUES = {
    "cost": 1,
    "create": lambda _: paceline.concurrency(limit=1),
    "data": {"policy": "token-bucket", "limit": 1, "per": "1s"},
    "delta": 1,
    "duration": 1,
    "fn": lambda _: None,
    "headers": {},
    "limit": 1,
    "listener": print,
    "members": [paceline.concurrency(limit=1)],
    "name": "rate",
    "partition": "ann",
    "per": 1,
    "plan": {"limit": 1},
    "requests": 1,
    "snapshot": b"",
    "spec": 1,
    "tokens": 1,
    "type": "grant",
}


def calls_of(owner, names=None):
    found = {name: getattr(owner, name) for name in names or dir(owner) if not name.startswith("_")}
    return {name: call for name, call in found.items() if inspect.isroutine(call)}


async def check_refuses_a_stray_keyword(call, **values):
    parameters = inspect.signature(call).parameters.values()
    needed = [it.name for it in parameters if it.default is it.empty and it.kind is not it.VAR_KEYWORD]
    with pytest.raises((TypeError, InputError), match=r"stray|no keyword arguments"):
        result = call(**{name: (VALUES | values)[name] for name in needed}, stray=1)
        await result if inspect.isawaitable(result) else None


async def test_a_factory_refuses_a_keyword_that_it_does_not_read(tmp_path):
    factories = calls_of(paceline, paceline.__all__) | calls_of(presets, presets.__all__)
    assert {"token_bucket", "from_definition", "distributed", "openai"} < factories.keys()
    for factory in factories.values():
        await check_refuses_a_stray_keyword(
            factory, limiter=paceline.concurrency(limit=1), store=sqlite_store(tmp_path / "limits.db")
        )


async def test_so_does_each_call_of_a_limiter_or_a_lease(tmp_path):
    rate = paceline.token_bucket(name="rate", limit=9, per=1)
    shared = paceline.distributed(paceline.chain([rate]), store=sqlite_store(tmp_path / "limits.db"), name="api")
    table = paceline.partitioned(create=VALUES["create"])
    for owner in (
        rate,
        paceline.chain([rate]),
        paceline.pacer(1),
        table,
        shared,
        shared.member("rate"),
        rate.attempt(),
    ):
        calls = calls_of(owner)
        assert len(calls) > 10
        for call in calls.values():
            await check_refuses_a_stray_keyword(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda it: it.attempt(key="ann"),
        lambda it: it.statistics(key="ann"),
        lambda it: it.statistics(plan={"other": 1}),
        lambda it: it.circuit(key="ann"),
        lambda it: it.adaptive_limit(key="ann"),
        lambda it: it.pause(1, key="ann"),
        lambda it: it.resume(key="ann"),
        lambda it: it.reset(key="ann"),
        lambda it: it.adjust(1, key="ann"),
        lambda it: it.sync({}, key="ann"),
        lambda it: it.sync({}, member="other"),
        lambda it: it.override({"limit": 5}, key="ann"),
        lambda it: it.clear_override(key="ann"),
        lambda it: it.attempt(plan={"start_day": 5}),
        lambda it: it.attempt({"tokens": 5}),
        lambda it: it.attempt().settle({"tokens": 5}),
    ],
)
def test_a_key_member_unit_or_number_that_nothing_reads_is_an_error(call):
    with pytest.raises(InputError):
        call(paceline.token_bucket(name="rate", limit=9, per=1))
