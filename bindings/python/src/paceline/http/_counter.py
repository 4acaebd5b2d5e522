"""The counter's calls, as requests to a first-hit window. The maximum and the window are the request's plan."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Unpack, overload
from uuid import UUID

from .._clock import SECOND, Clock
from .._errors import InputError, bad_argument
from .._factories import fixed_window
from .._functions import check_function
from .._limiter import Limiter
from .._native import Lease, key_text, to_count, to_nanos
from .._options import KeysOptions
from .._request import Count, Duration, Request
from ._counts import Counts

if TYPE_CHECKING:
    from .._shared.limiter import StoreOptions
    from .._shared.store import Store
    from ._shared_counter import SharedCounter

T = TypeVar("T")
CounterKey = str | int | UUID

NO_MAXIMUM = 2**53 - 1
MAX_WINDOW = 36_525 * 86_400 * SECOND
# Stores know a counter by this definition, in every language. Each call's plan has the real numbers.
_HITS: Any = {"name": "hits", "by": "key", "align": "first-hit", "is_counter": True, "limit": NO_MAXIMUM, "per": "1m"}


class Tally(NamedTuple):
    """What a counter reads from a lease."""

    reason: str | None
    used: int
    reset_ms: float | None

    def count(self) -> int:
        if self.reason == "keys-full":
            raise InputError("invalid-request", 'keys-full: there is no room for the key; raise "keys.max"')
        return self.used

    def room(self) -> int:
        """What a refused hit can still add, since a count stops at the largest whole number."""
        return NO_MAXIMUM - self.used if self.reason == "limited" else 0

    def seconds_left(self) -> int:
        return ceil((self.reset_ms or 0) / 1000) if self.used else 0


def tally_of(lease: Lease) -> Tally:
    return Tally(lease.reason, lease.used, lease.reset_ms)


def counting(key: CounterKey, hits: int, most: int, window: Duration) -> Request:
    if not 0 < (length := to_nanos(window, "the window")) <= MAX_WINDOW:
        raise bad_argument("the window", "a duration above zero and up to 100 years", window)
    return Request(key=key_text(key), cost=hits, plan={"limit": most, "per": f"{length}ns"})


def reading(key: CounterKey) -> Request:
    """It has a plan too, so that a store that knows nothing of plans is found out."""
    return Request(key=key_text(key), cost=0, plan={"limit": NO_MAXIMUM})


class BaseCounter:
    def __init__(self, windows: Limiter) -> None:
        self.clock = windows.clock
        self._windows = windows

    def hit(self, key: CounterKey, window: Duration = "1m", hits: Count = 1) -> int:
        """Counts a hit, whatever the count is already, and returns the new count."""
        request = counting(key, cost := to_count(hits, "the hits"), NO_MAXIMUM, window)
        if cost == 0:
            return self.attempts(key)
        tally = self._ask(self._windows.attempt, request)
        return self.hit(key, window, room) if (room := tally.room()) else tally.count()

    def attempt(self, key: CounterKey, max: Count, callback: Callable[[], T], window: Duration = "1m") -> T | bool:
        """If the key is under `max`, counts a hit and returns `callback()`, or True for None. Else returns False."""
        check_function(callback)
        if self._ask(self._windows.attempt, counting(key, 1, to_count(max, '"max"'), window)).reason:
            return False
        return True if (result := callback()) is None else result

    def attempts(self, key: CounterKey) -> int:
        """The hits in the key's window."""
        return self._ask(self._windows.peek, reading(key)).used

    def remaining(self, key: CounterKey, max: Count) -> int:
        """How many more hits the key has before it reaches `max`."""
        return left_of(to_count(max, '"max"'), self.attempts(key))

    def too_many_attempts(self, key: CounterKey, max: Count) -> bool:
        """Whether the key has reached `max`."""
        return self.remaining(key, max) == 0

    def available_in(self, key: CounterKey) -> int:
        """Whole seconds, rounded up, until the key's window ends; 0 if it has none."""
        return self._ask(self._windows.peek, reading(key)).seconds_left()

    def clear(self, key: CounterKey) -> None:
        """Forgets the key's hits and its window."""
        self._windows.reset(key=key_text(key))

    def _ask(self, call: Callable[[Request], Lease], request: Request) -> Tally:
        return tally_of(call(request))


def left_of(most: int, hits: int) -> int:
    return max(most - hits, 0)


class Counter(BaseCounter):
    """Counts hits by key. A key's first hit opens its window, and the count ends with it. `counter` builds one."""

    def __init__(self, windows: Limiter, named: Counts) -> None:
        """Private: use `counter`."""
        super().__init__(windows)
        self._named = named


@overload
def counter(*, keys: KeysOptions | None = None, clock: Clock | None = None) -> Counter: ...
@overload
def counter(
    *,
    store: Store,
    name: str,
    keys: KeysOptions | None = None,
    clock: Clock | None = None,
    **options: Unpack[StoreOptions],
) -> SharedCounter: ...


def counter(*, keys: KeysOptions | None = None, clock: Clock | None = None, **options: Any) -> Counter | SharedCounter:
    """A counter in this process's memory, or in a `store` under a `name`.

    `keys` caps the live keys in memory, as it does a limiter's.
    """
    local: Any = {"keys": keys, "clock": clock}
    windows = fixed_window(**_HITS, **local)
    if not options:
        return Counter(windows, Counts(local))
    # With any option of a store, a missing store is an error, and not a count that is silently per process.
    from ._shared_counter import SharedCounter

    return SharedCounter(windows, options)
