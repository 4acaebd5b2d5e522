"""Named limiters on a store: each list of limits is a shared chain of fixed windows.

The names, members and keys are those of the npm package, so that applications in both languages count together.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from .._chain import chain
from .._clock import MILLISECOND
from .._factories import fixed_window
from .._shared.limiter import DistributedOptions, SharedLimiter, check_store, distributed
from .._shared.store import Store
from ._counts import Charge
from ._limit import Limit

# A resolver may give each user a maximum of their own. The counts are in the store, so dropping a chain loses none.
_MOST_CHAINS = 1000
# In UTF-16 units. Longer keys that start alike count as one.
_LONGEST_KEY = 16_384


class _Shape(NamedTuple):
    max: int
    window_ms: int
    by: str


class SharedCounts:
    def __init__(self, store: Store, app: str, options: DistributedOptions) -> None:
        check_store(store, app)
        # A bad option must fail now, and not at the first request.
        _build(store, app, options, "check", (_Shape(1, 1000, "client"),))
        self._chain_for = lru_cache(_MOST_CHAINS)(partial(_build, store, app, options))

    async def charge(self, name: str, limits: Sequence[Limit], client: str) -> Charge:
        shapes = tuple(_shape(limit, at) for at, limit in enumerate(limits))
        keys = {shape.by: _key(limit, client) for shape, limit in zip(shapes, limits, strict=True)}
        lease = await self._chain_for(name, shapes).attempt_async(key=keys)

        async def refund(positions: list[int]) -> None:
            if len(positions) == len(limits):
                return await lease.refund_async()
            await lease.settle_async({f"limit{at}": 0 for at in positions})

        return Charge(lease, lease._decisive, refund)


def _shape(limit: Limit, at: int) -> _Shape:
    """Limits without `by` read one key, which lets a store spread their clients over its shards."""
    window_ms = max((limit._window + MILLISECOND // 2) // MILLISECOND, 1)
    return _Shape(limit._max, window_ms, f"key{at}" if limit._has_by else "client")


def _key(limit: Limit, client: str) -> str:
    """No given key can pose as a user's or an address's."""
    if not (key := limit._key):
        return client
    if len(key) > _LONGEST_KEY // 2:
        key = key.encode("utf-16-le")[: 2 * _LONGEST_KEY].decode("utf-16-le", "ignore")
    return f"key:{key}" if key.startswith(("ip:", "user:", "key:")) else key


def _build(store: Store, app: str, options: DistributedOptions, name: str, shapes: tuple[_Shape, ...]) -> SharedLimiter:
    # A unit of its own lets a limit be refunded alone.
    members = [
        fixed_window(limit=most, per=f"{window_ms}ms", align="first-hit", by=by, unit=f"limit{at}")
        for at, (most, window_ms, by) in enumerate(shapes)
    ]
    # The maxima are left out, so that a user who changes tier keeps their count.
    windows = "+".join(str(shape.window_ms) for shape in shapes)
    return distributed(chain(members, name=name), store=store, name=f"{app}:{name}:{windows}", **options)
