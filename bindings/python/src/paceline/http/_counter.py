from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Unpack, overload
from uuid import UUID

from .._clock import SECOND, Clock
from .._functions import check_function
from .._native import Counts, Lease, key_text, to_count, to_nanos
from .._options import KeysOptions
from .._request import Count, Duration
from .._runtime import Runtime

if TYPE_CHECKING:
    from .._shared.limiter import StoreOptions
    from .._shared.store import Store
    from ._shared_counter import SharedCounter

T = TypeVar("T")
CounterKey = str | int | UUID


class Budget(NamedTuple):
    key: str
    max: int
    window: int


class Counter:
    """Counts hits by key. A key's first hit opens its window, and the count ends with it. `counter` builds one."""

    def __init__(self, runtime: Runtime, keys: KeysOptions | None) -> None:
        """Private: use `counter`."""
        self.clock = runtime.clock
        self._now = runtime.now
        self._counts = Counts({"keys": keys})

    def hit(self, key: CounterKey, window: Duration = "1m", hits: Count = 1) -> int:
        """Counts a hit, whatever the count is already, and returns the new count."""
        return self._counts.hit(key_text(key), to_count(hits, "the hits"), to_nanos(window, "the window"), self._now())

    def attempt(self, key: CounterKey, max: Count, callback: Callable[[], T], window: Duration = "1m") -> T | bool:
        """If the key is under `max`, counts a hit and returns `callback()`, or True for None. Else returns False."""
        check_function(callback)
        lease, _, _ = self._charge([Budget(key_text(key), to_count(max, '"max"'), to_nanos(window, "the window"))])
        if not lease:
            return False
        result = callback()
        return True if result is None else result

    def attempts(self, key: CounterKey) -> int:
        """The hits in the key's window."""
        return self._counts.attempts(key_text(key), self._now())

    def remaining(self, key: CounterKey, max: Count) -> int:
        """How many more hits the key has before it reaches `max`."""
        return self._counts.remaining(key_text(key), to_count(max, '"max"'), self._now())

    def too_many_attempts(self, key: CounterKey, max: Count) -> bool:
        """Whether the key has reached `max`."""
        return self._counts.too_many_attempts(key_text(key), to_count(max, '"max"'), self._now())

    def available_in(self, key: CounterKey) -> int:
        """Whole seconds, rounded up, until the key's window ends; 0 if it has none."""
        return -(-self._counts.available_in(key_text(key), self._now()) // SECOND)

    def clear(self, key: CounterKey) -> None:
        """Forgets the key's hits and its window."""
        self._counts.clear(key_text(key))

    def _charge(self, budgets: Sequence[Budget], name: str | None = None) -> tuple[Lease, int, int]:
        """Counts a hit in every budget or in none. Also gives the deciding budget's index, and a grant's number."""
        return self._counts.attempt(budgets, name, self._now())

    def _refund(self, key: str, grant: int) -> None:
        self._counts.refund(key, grant, self._now())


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
    if not options:
        return Counter(Runtime.of(clock), keys)
    # With any option of a store, a missing store is an error, and not a count that is silently per process.
    from ._shared_counter import SharedCounter

    store = options.pop("store", None)
    return SharedCounter(Runtime.of(clock), keys, store, {"name": None, **options})
