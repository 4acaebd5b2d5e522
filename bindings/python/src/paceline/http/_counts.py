"""Where named limiters keep their counts."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from .._native import Lease
from ._counter import Budget, Counter
from ._limit import Limit


class Charge(NamedTuple):
    lease: Lease
    # The position of the limit that speaks for the lease.
    decisive: int
    # Gives back what the limits at these positions were charged.
    refund: Callable[[list[int]], Awaitable[None] | None]


class Counts(Protocol):
    async def charge(self, name: str, limits: Sequence[Limit], client: str) -> Charge:
        """Charges all the limits or none. `client` is the key of those that have none."""


class MemoryCounts:
    def __init__(self, counter: Counter) -> None:
        self._counter = counter

    async def charge(self, name: str, limits: Sequence[Limit], client: str) -> Charge:
        # Each limit and each kind of key has counts of its own, so that no text can pose as another's key.
        budgets: list[Budget] = []
        for limit in limits:
            twins = sum(earlier.window == limit._window for earlier in budgets)
            whose = client if limit._key is None else f"by:{limit._key}"
            budgets.append(Budget(f"{len(name)}:{name}:{limit._window}:{twins}:{whose}", limit._max, limit._window))
        lease, decisive, grant = self._counter._charge(budgets, name)

        def refund(positions: list[int]) -> None:
            for at in positions:
                self._counter._refund(budgets[at].key, grant)

        return Charge(lease, decisive, refund)
