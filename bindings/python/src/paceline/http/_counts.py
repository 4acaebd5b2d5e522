"""A named limiter's counts: a list of first-hit windows for each shape of limits that its resolver gives."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from .._native import Lease, NamedList
from .._shared.limiter import check_store
from ._calls import call
from ._directory import Directory
from ._former_counts import FormerCounts
from ._lists import Decider, Layout, Window, in_memory, in_store

if TYPE_CHECKING:
    from ._limit import Limit

# A resolver may work out each request's window, so unused ones are dropped once there are so many lists.
_MOST_LISTS = 1000
# How often, in seconds, a list is entered in the directory, which a store may have lost.
_ENTER_EVERY = 60


class Given(NamedTuple):
    """What a resolver gave."""

    limits: Sequence[Limit]
    # For each limit, how many entries before it were none. It is empty if the resolver gave one limit alone.
    gaps: Sequence[int]


@dataclass(slots=True)
class _Entry:
    current: Decider
    # The same object, unless the list is on a store and release 0.1 could have had it.
    with_former: Decider
    decider: Decider
    records: Sequence[str]
    former_span_ms: int
    enter_at: float = 0
    # Whether the store has known the list so briefly that release 0.1 may have left counts of it.
    is_recent: bool = True


class AllCounts:
    """The counts of every name. `local` has options for each window, and `sharing` those of `distributed`."""

    def __init__(self, local: Mapping[str, Any], sharing: Mapping[str, Any] | None = None) -> None:
        self._local, self._sharing = local, sharing
        self._counts: dict[str, Counts] = {}
        if sharing is not None:
            # A bad option must fail now, and not at the first request.
            check_store(sharing["store"], sharing["name"])
            self.of("check")._build(NamedList([(1, 1000, "", "", False, 0)]), True)
            self._counts.clear()

    def of(self, name: str) -> Counts:
        return self._counts.get(name) or self._counts.setdefault(name, Counts(name, self._local, self._sharing))


class Counts:
    def __init__(self, name: str, local: Mapping[str, Any], sharing: Mapping[str, Any] | None) -> None:
        self._name, self._local, self._sharing = name, local, sharing
        self._directory = None if sharing is None else Directory(name, sharing)
        self._former_counts = FormerCounts()
        self._entries: dict[Hashable, _Entry] = {}
        self._in_memory: dict[str, Window] = {}
        self._sweep_at = _MOST_LISTS

    async def charge(
        self, given: Given, keys: Sequence[str], cost: int, blocks: bool
    ) -> tuple[Lease, Sequence[Window]]:
        """Charges all the limits or none, each under its key. `cost` is for those that have none of their own."""
        entry = self.entry_for(given)
        decider = entry.decider
        lease = await self._attempt(decider, given, keys, cost, blocks)
        if self._directory is None or lease.degraded:
            return lease, decider.windows
        if is_due := (now := monotonic()) >= entry.enter_at:
            if (known_ms := await self._directory.enter(entry.records, blocks)) is not None:
                entry.is_recent = known_ms <= entry.former_span_ms
            if not entry.is_recent:
                entry.decider = entry.current
            # The process that entered it first may not have applied them yet.
            is_new = known_ms is not None and known_ms < 1000 * _ENTER_EVERY
            if is_new and await self._directory.apply_pauses(entry.current.windows, blocks):
                await call(lease, "refund", blocks)
                lease = await self._attempt(decider, given, keys, cost, blocks)
            # Only now, so that requests which arrive meanwhile also hear of pauses.
            if known_ms is not None:
                entry.enter_at = now + _ENTER_EVERY
        if lease and entry.is_recent and decider is not entry.with_former:
            # Processes of release 0.1 may still be running, so a client is looked up again now and then.
            former = [window for window in entry.with_former.windows if window.layout.is_former]
            if await self._former_counts.has(former, keys, is_due, blocks):
                entry.decider = decider = entry.with_former
                await call(lease, "refund", blocks)
                lease = await self._attempt(decider, given, keys, cost, blocks)
        return lease, decider.windows

    async def _attempt(self, decider: Decider, given: Given, keys: Sequence[str], cost: int, blocks: bool) -> Lease:
        key, costs, plan = {}, {}, {}
        for layout, _, _ in decider.windows:
            limit = given.limits[layout.limit]
            key[layout.by] = keys[layout.limit]
            costs[layout.unit] = cost if limit._cost is None else limit._cost
            # In a store a key remembers its plan, which tells other processes its maximum.
            if limit._max != layout.max or self._directory:
                plan[layout.unit] = limit._max
        if self._directory is None:
            return decider.limiter.attempt(costs, key=key, plan=plan or None)
        lease: Lease = await call(decider.limiter, "attempt", blocks, costs, key=key, plan=plan)
        return lease

    async def windows(self, blocks: bool) -> list[Window]:
        """Every window that may have a count, from this process's lists and the store's."""
        for record in await self._directory.records(blocks) if self._directory else ():
            if record not in self._entries and (found := NamedList.parse(record)):
                self._entries[record] = self._build(found, "," not in record)
        listed = [window for entry in list(self._entries.values()) for window in entry.with_former.windows]
        return listed + list(self._in_memory.values())

    def entry_for(self, given: Given) -> _Entry:
        limits, gaps = given
        id: Hashable
        if not gaps:
            id = limits[0]._shape
        elif len({limit._window_ms for limit in limits}) == len(limits):
            id = (*[limit._shape for limit in limits], *gaps)
        else:
            # Only among limits of one window do the keys and maxima matter.
            id = ("shape", _core_list(given).shape())
        if (entry := self._entries.get(id)) is None:
            if len(self._entries) >= self._sweep_at:
                self._sweep()
            entry = self._entries[id] = self._build(_core_list(given), not gaps)
        return entry

    def _build(self, core: NamedList, is_alone: bool) -> _Entry:
        app = self._sharing["name"] if self._sharing else ""
        layouts = [Layout(*window) for window in core.windows(app, self._name, is_alone)]
        if self._sharing is None:
            current = with_former = in_memory(layouts, self._local, self._in_memory)
        else:
            current, with_former = in_store(layouts, self._sharing)
        return _Entry(current, with_former, current, core.records(is_alone), core.former_span_ms())

    def _sweep(self) -> None:
        """A list holds no count, so it can be built again."""
        self._in_memory = {unit: it for unit, it in list(self._in_memory.items()) if it.owner.statistics().keys}
        self._entries = {}
        self._sweep_at = max(_MOST_LISTS, len(self._in_memory))


def _core_list(given: Given) -> NamedList:
    # Only whether keys are equal matters here, and `ascii` keeps that for text that UTF-8 lacks.
    return NamedList(
        [
            (it._max, it._window_ms, it._name, ascii(it._key) if it._key else "", it._has_by, gaps)
            for it, gaps in zip(given.limits, given.gaps or [0], strict=True)
        ]
    )
