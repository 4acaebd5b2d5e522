"""A host of dist/paceline.wasm on PyPI's wasmtime. Usage: python host.py COMPONENT

It supplies the clock, the timer and time zones, and turns tickets into waits that can be cancelled.
"""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any

from wasmtime import Engine, Store
from wasmtime.component import Component, Linker, Variant
from zones import offsets

engine = Engine()
store, linker = Store(engine), Linker(engine)
with linker.root() as root, root.add_instance("paceline:limiter/host@0.2.0") as host:
    host.add_func("monotonic-now", lambda _: time.monotonic_ns())
    host.add_func("wall-now", lambda _: time.time_ns())
    host.add_func("seed", lambda _: secrets.randbits(64))
instance = linker.instantiate(store, Component.from_file(engine, sys.argv[1]))

waiters: dict[int, asyncio.Event] = {}
timer: asyncio.TimerHandle | None = None


def call(interface: str, name: str, *arguments: object) -> Any:
    parent = instance.get_export_index(store, f"paceline:limiter/{interface}@0.2.0")
    index = instance.get_export_index(store, name, parent)
    function = instance.get_func(store, index) if index else None
    assert function, name
    result = function(store, *arguments)
    # wasmtime tags a `result` only where its two types could be confused.
    if isinstance(result, Variant) and result.tag in ("ok", "err"):
        result = result.payload
    if needs := getattr(result, "zones", None):
        for need in needs:
            call("time-zones", "supply", need, offsets(need.name, need.since, need.until))
        return call(interface, name, *arguments)
    if hasattr(result, "message"):
        raise ValueError(result.message)
    return result


def serve() -> None:
    global timer
    due = call("timer", "poll", None)
    for ticket in due.tickets:
        waiters[ticket].set()
    if timer:
        timer.cancel()
    if due.deadline is not None:
        # A timer may stand still while the machine sleeps, so look at least once a second.
        timer = asyncio.get_running_loop().call_later(min((due.deadline - time.monotonic_ns()) / 1e9, 1), serve)


async def wait_for(ticket: int) -> Any:
    waiters[ticket] = asyncio.Event()
    try:
        serve()
        await waiters[ticket].wait()
        # Collected by the task itself, so that a task that is cancelled first never owns a lease.
        return call("engine", "collect", ticket)
    except asyncio.CancelledError:
        call("engine", "cancel", ticket)
        serve()
        raise
    finally:
        del waiters[ticket]


@asynccontextmanager
async def permit(limiter: int) -> AsyncIterator[Any]:
    request = SimpleNamespace(cost=1, key=None, priority=0, timeout=None, plan=None)
    turn = call("engine", "acquire", limiter, request, None)
    decision = await wait_for(turn) if isinstance(turn, int) else turn
    if decision.lease is None:
        raise RuntimeError(f"refused: {decision.reason}")
    try:
        yield decision.figures
        call("engine", "end-lease", decision.lease, "success", None)
    finally:
        # A lease that is dropped before it has ended counts as a failure.
        call("engine", "drop-lease", decision.lease)
        serve()


async def main() -> None:
    # One call each 50 ms, and at most two at a time.
    pace = call("engine", "from-definition", '{ "policy": "leaky-bucket", "limit": 1, "per": "50ms" }')
    slots = call("engine", "create", Variant("concurrency", SimpleNamespace(limit=2)), [])
    api = call("engine", "chain", [pace, slots], [])

    async def work(number: int) -> None:
        async with permit(api) as figures:
            print(f"call {number} waited {figures.waited // 1_000_000} ms")
            await asyncio.sleep(0.2)

    await asyncio.gather(*map(work, [1, 2, 3, 4]))


if __name__ == "__main__":
    asyncio.run(main())
