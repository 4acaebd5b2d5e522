"""What a named limiter makes of a request, whatever the framework."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import bad_argument
from .._events import Event
from .._listeners import Listeners
from .._native import Lease, to_count
from .._request import Count
from .._signals import block_on
from ._calls import call, result_of
from ._clients import ClientKeys, Framework
from ._counts import Counts, Given
from ._limit import Limit
from ._lists import Window
from ._named_lease import NamedLease
from ._responses import ResponseStart
from ._users import find_key

Reader = Callable[[Any], Any]


class Decision:
    """A named limiter's answer, with what to send."""

    __slots__ = ("_charged", "headers", "lease", "needs_review", "respond", "status")

    def __init__(self, lease: Lease, limits: Sequence[Limit], windows: Sequence[Window], keys: Sequence[str]) -> None:
        self._charged = (lease, limits, windows, keys)
        self.lease = NamedLease.of(lease, windows, limits)
        self.headers: dict[str, str] = {}
        self.status = 503 if lease.reason == "store-error" else 429
        self.respond = None if lease or self.status == 503 else limits[self.lease._decisive]._respond
        self.needs_review = lease.granted and any(limit._refund_rule or limit._clear_rule for limit in limits)

    def review(self, response: ResponseStart) -> None:
        """Refunds and clears whatever this response earns. Only the first call does anything."""
        block_on(self._review(response, True))

    async def review_async(self, response: ResponseStart) -> None:
        await self._review(response, False)

    async def _review(self, response: ResponseStart, blocks: bool) -> None:
        if not self.needs_review:
            return
        self.needs_review = False
        lease, limits, windows, keys = self._charged
        refunded = [it._refund_rule and await result_of(it._refund_rule(response), blocks) for it in limits]
        cleared = [it._clear_rule and await result_of(it._clear_rule(response), blocks) for it in limits]
        if all(refunded):
            await call(lease, "refund", blocks)
        elif any(refunded):
            await call(lease, "settle", blocks, {it.layout.unit: 0 for it in windows if refunded[it.layout.limit]})
        for layout, owner, _ in windows:
            if cleared[layout.limit]:
                await call(owner, "reset", blocks, key=keys[layout.limit], member=layout.unit)


@dataclass(frozen=True, slots=True)
class NamedRoute:
    """A named limiter on one route. Its functions all get the framework's own request."""

    resolve: Reader
    counts: Counts
    framework: Framework
    user: Reader | None
    clients: ClientKeys
    headers: Callable[[Lease], dict[str, str]]
    cost: int | Reader
    skip: Reader | None
    name: str
    listeners: Listeners

    def decide(self, request: Any) -> Decision | None:
        """None means that the request has no limit."""
        return block_on(self.decide_async(request, True))

    async def decide_async(self, request: Any, blocks: bool = False) -> Decision | None:
        if self.skip and await result_of(self.skip(request), blocks):
            return None
        found = self.resolve(request)
        given = read_limits(found if isinstance(found, Limit) else await result_of(found, blocks))
        if not given.limits:
            return None
        cost = read_cost(await result_of(self.cost(request), blocks)) if callable(self.cost) else self.cost
        keys, client = [], ""
        for limit in given.limits:
            if not (limit._key or client):
                client = await find_key(request, self.framework, self.user, self.clients, blocks)
            keys.append(limit._key or client)
        lease, windows = await self.counts.charge(given, keys, cost, blocks)
        decision = Decision(lease, given.limits, windows, keys)
        if self.listeners:
            # It is made from the lease, as the core knows the windows but not the limits that they count.
            window = windows[min(lease._decisive, len(windows) - 1)].layout
            own_cost = given.limits[window.limit]._cost
            event = Event(
                "grant" if lease else "denial",
                self.name,
                lease.reason,
                waited_ms=0,
                member=window.label,
                cost=cost if own_cost is None else own_cost,
                degraded=lease.degraded,
            )
            self.listeners.tell(event, keys[window.limit])
        if decision.status != 503:
            decision.headers = self.headers(decision.lease)
        return decision


def read_cost(cost: Count | None) -> int:
    return 1 if cost is None else to_count(cost, "the cost")


def read_limits(given: object) -> Given:
    if isinstance(given, Limit):
        return Given((given,), ())
    limits, gaps, none = [], [], 0
    for entry in given if isinstance(given, list | tuple) else [given]:
        if isinstance(entry, Limit):
            limits.append(entry)
            gaps.append(none)
        elif entry is None or entry is False:
            none += 1
        else:
            raise bad_argument("a named limiter's answer", "a Limit, a list of them or None", given, "invalid-option")
    return Given(limits, () if len(limits) == 1 and not none else gaps)
