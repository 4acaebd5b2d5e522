"""The time, and timers."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Protocol

from . import _native
from ._errors import bad_option
from ._request import Duration

SECOND = 1_000_000_000
MILLISECOND = 1_000_000

# Enough for a woken task to pass its result up through several layers of tasks.
_LOOP_TURNS = 25

Cancel = Callable[[], object]


class Clock(Protocol):
    """Where a limiter gets the time and its timers."""

    def now_ns(self) -> int:
        """Nanoseconds, from the Unix epoch if windows are to align with it."""

    def set_timer(self, delay_ns: int, fire: Callable[[], object], /) -> Cancel:
        """Calls `fire` later, on any thread, after about `delay_ns`. Returns a function that cancels."""


class SystemClock:
    """The operating system's time, whatever has been done to the module `time`."""

    now_ns = staticmethod(_native.now_ns)
    set_timer = staticmethod(_native.set_timer)


SYSTEM_CLOCK: Clock = SystemClock()


class ManualClock:
    """A clock for tests, which moves only when told to. `start` is its distance from the Unix epoch."""

    def __init__(self, start: Duration = 0) -> None:
        self._now = _native.to_nanos(start, "start", is_option=True)
        # Each timer's time, its number, and its function unless it is cancelled. `heapq` is atomic on these.
        self._timers: list[tuple[int, int, list[Callable[[], object]]]] = []
        self._numbers = count()

    def now_ns(self) -> int:
        return self._now

    def set_timer(self, delay_ns: int, fire: Callable[[], object], /) -> Cancel:
        pending = [fire]
        heapq.heappush(self._timers, (self._now + delay_ns, next(self._numbers), pending))
        return pending.clear

    def advance(self, duration: Duration) -> None:
        """Moves time on, firing each timer at its own time. No task runs meanwhile."""
        end = self._now + _native.to_nanos(duration, "the time to advance by")
        while self._step(end):
            pass

    async def advance_async(self, duration: Duration) -> None:
        """Like `advance`, but lets tasks run before the first timer and after each."""
        import asyncio

        end = self._now + _native.to_nanos(duration, "the time to advance by")
        while True:
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)
            if not self._step(end):
                return

    def _step(self, end: int) -> bool:
        """Fires the next timer that is due by `end`, or else moves to `end`. Returns whether one fired."""
        while self._timers and self._timers[0][0] <= end:
            due, _, pending = heapq.heappop(self._timers)
            for fire in pending:
                self._now = max(self._now, due)
                fire()
                return True
        self._now = max(self._now, end)
        return False


def seconds(nanos: int | None) -> float | None:
    return None if nanos is None else nanos / SECOND


def check_clock(clock: Clock) -> None:
    if not (callable(getattr(clock, "now_ns", None)) and callable(getattr(clock, "set_timer", None))):
        raise bad_option("clock", "an object with now_ns() and set_timer(delay_ns, fire)", clock)
