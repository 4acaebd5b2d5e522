"""Limiters that are made of others, and take their clock.

Each clock has an engine of its own. A partitioned limiter has no clock before its first partition, nor has a
chain of only such limiters and one's own. These start in the system clock's engine, and are built again in
the engine of the first limiter with a clock that they meet.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from itertools import count
from typing import Any, Unpack
from weakref import WeakSet

from ._clock import Clock
from ._errors import InputError
from ._limiter import Changes, Limiter
from ._runtime import SYSTEM_RUNTIME, Runtime

_LOCK = threading.RLock()
_numbers = count()


class Composite(Limiter):
    def __init__(self, runtime: Runtime, id: int, options: Mapping[str, object], *, has_clock: bool) -> None:
        """Private: use `chain` or `partitioned`."""
        super().__init__(runtime, id)
        # A move reads them again, and by then the caller may have changed a nested dict.
        self._options = {name: dict(value) if isinstance(value, Mapping) else value for name, value in options.items()}
        self._number = next(_numbers)
        # Until it has a clock: the others that must move with it.
        self._links: WeakSet[Composite] | None = None if has_clock else WeakSet()

    def reconfigure(self, **changes: Unpack[Changes]) -> None:
        # A move would undo it.
        shared_runtime([self], self.clock)
        super().reconfigure(**changes)

    def _build_in(self, runtime: Runtime) -> int:
        """Builds it again, and returns the new id. Its members have moved already."""
        raise NotImplementedError

    def _attach(self, runtime: Runtime, member_id: int) -> None:
        """Tells a runtime of it, once built or just before it moves there."""

    def _link(self, others: Iterable[object]) -> None:
        for other in others:
            if self._links is not None and isinstance(other, Composite) and other._links is not None:
                self._links.add(other)
                other._links.add(self)


def shared_runtime(members: Iterable[Any], clock: Clock | None = None) -> Runtime | None:
    """The runtime of those that have a clock, if any has. The others move to it."""
    runtimes = set() if clock is None else {Runtime.of(clock)}
    clockless = []
    for member in members:
        if isinstance(member, Composite) and member._links is not None:
            clockless.append(member)
        elif isinstance(member, Limiter):
            runtimes.add(member._runtime)
    if len(runtimes) > 1:
        message = 'the members of a chain, and all partitions, must share one clock: give each the same "clock"'
        raise InputError("invalid-option", message, "clock")
    runtime = runtimes.pop() if runtimes else None
    if runtime and clockless:
        # Staying needs no lock, and so a fork copies none that is held.
        with nullcontext() if runtime is SYSTEM_RUNTIME else _LOCK:
            _move(clockless, runtime)
        # Another thread may have moved them first.
        shared_runtime(clockless, runtime.clock)
    return runtime


def _move(limiters: list[Composite], runtime: Runtime) -> None:
    linked: set[Composite] = set()
    while limiters:
        if (limiter := limiters.pop()) not in linked and limiter._links is not None:
            linked.add(limiter)
            limiters.extend(limiter._links)
    moving = [] if runtime is SYSTEM_RUNTIME else [limiter for limiter in linked if not limiter._is_closed]
    if any(limiter._is_in_use() for limiter in moving):
        message = 'a limiter that is paused or busy cannot take on a member\'s clock: build it with that "clock"'
        raise InputError("invalid-option", message, "clock")
    for limiter in sorted(moving, key=lambda limiter: limiter._number):
        limiter._move(runtime, limiter._build_in(runtime))
        limiter._update_watch()
    for limiter in linked:
        limiter._links = None
