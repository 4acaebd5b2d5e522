"""The counts of named limiters. Each list of limits is a chain of first-hit windows, and the maxima are its plan.

On a store, the names, members and keys are those of the npm package, so that both languages count together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._chain import chain
from .._clock import MILLISECOND, SECOND
from .._factories import fixed_window
from .._limiter import Limiter
from .._native import Lease
from .._shared.limiter import check_store, distributed

if TYPE_CHECKING:
    from ._limit import Limit

# A resolver may work out each request's window, so unused ones are dropped once there are so many lists.
_MOST_LISTS = 1000
# In UTF-16 units. Longer keys that start alike count as one.
_LONGEST_KEY = 16_384

# The length of each limit's window, and whether it has `by`.
_Shape = tuple[tuple[int, bool], ...]


class Window(NamedTuple):
    limiter: Limiter
    by: str
    # A unit of its own lets a plan name it, and a lease refund it alone.
    unit: str
    # The first maximum that it met, for which a request needs no plan.
    max: int


class Counts:
    def __init__(self, local: Mapping[str, Any], sharing: Mapping[str, Any] | None = None) -> None:
        """`local` has options for each window, and `sharing` those of `distributed`."""
        self._local, self._sharing = local, sharing
        self._lists: dict[tuple[str, _Shape], tuple[Limiter, list[Window]]] = {}
        # In memory these have the counts, and lists that have a window in common share it.
        self._windows: dict[tuple[str, str], Window] = {}
        self._sweep_at = _MOST_LISTS
        if sharing is not None:
            # A bad option must fail now, and not at the first request.
            check_store(sharing["store"], sharing["name"])
            self._build("check", ((SECOND, False),), [1])

    async def charge(self, name: str, limits: Sequence[Limit], client: str) -> tuple[Lease, Sequence[Window]]:
        """Charges all the limits or none. `client` is the key of those that have none."""
        shape = tuple([(limit._window, limit._has_by) for limit in limits])
        if (found := self._lists.get((name, shape))) is None:
            if len(self._lists) >= self._sweep_at:
                self._sweep()
            found = self._lists[name, shape] = self._build(name, shape, [limit._max for limit in limits])
        limiter, windows = found
        key, plan = {}, {}
        for limit, window in zip(limits, windows, strict=True):
            key[window.by] = _key(limit._key) if limit._key else client
            if limit._max != window.max:
                plan[window.unit] = limit._max
        if self._sharing is None:
            return limiter.attempt(key=key, plan=plan or None), windows
        return await limiter.attempt_async(key=key, plan=plan or None), windows

    def _build(self, name: str, shape: _Shape, maxima: Sequence[int]) -> tuple[Limiter, list[Window]]:
        if self._sharing is None:
            lengths = [length for length, _ in shape]
            windows = [self._in_memory(name, lengths[: at + 1], most) for at, most in enumerate(maxima)]
            return chain([window.limiter for window in windows], name=name), windows
        spans = [max((length + MILLISECOND // 2) // MILLISECOND, 1) for length, _ in shape]
        # Limits without `by` read one key, which lets a store spread their clients over its shards.
        windows = [
            self._window(maxima[at], spans[at] * MILLISECOND, f"key{at}" if has_by else "client", f"limit{at}")
            for at, (_, has_by) in enumerate(shape)
        ]
        # The maxima are left out, so that a user who changes tier keeps their count.
        options = {**self._sharing, "name": f"{self._sharing['name']}:{name}:{'+'.join(map(str, spans))}"}
        return distributed(chain([window.limiter for window in windows], name=name), **options), windows

    def _in_memory(self, name: str, lengths: Sequence[int], most: int) -> Window:
        """The window of the last of these lengths. Limits of one length in one list are told apart by their order."""
        id = f"ns{lengths[-1]}n{lengths.count(lengths[-1])}"
        # Of two threads that come at once, both must get the same one.
        return self._windows.get((name, id)) or self._windows.setdefault(
            (name, id), self._window(most, lengths[-1], id, id)
        )

    def _window(self, most: int, length: int, by: str, unit: str) -> Window:
        limiter = fixed_window(limit=most, per=f"{length}ns", align="first-hit", by=by, unit=unit, **self._local)
        return Window(limiter, by, unit, most)

    def _sweep(self) -> None:
        """A list holds no count, so it can be built again."""
        self._windows = {id: window for id, window in list(self._windows.items()) if window.limiter.statistics().keys}
        self._lists = {}
        self._sweep_at = max(_MOST_LISTS, len(self._windows))


def _key(key: str) -> str:
    """No given key can pose as a user's or an address's."""
    if len(key) > _LONGEST_KEY // 2:
        key = key.encode("utf-16-le")[: 2 * _LONGEST_KEY].decode("utf-16-le", "ignore")
    return f"key:{key}" if key.startswith(("ip:", "user:", "key:")) else key
