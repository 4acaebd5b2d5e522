"""An exact rate limiter, for asyncio and for threads, whose stacked limits are charged all or nothing.

>>> import paceline
>>> limiter = paceline.token_bucket(limit=3, per="1h")
>>> [limiter.attempt().granted for _ in range(4)]
[True, True, True, False]
"""

from typing import TYPE_CHECKING

from . import presets
from ._backoff import Backoff, BackoffOptions, backoff
from ._base import BaseLimiter
from ._chain import chain
from ._clock import Clock, ManualClock
from ._definitions import Definition
from ._errors import ClosedError, InputError, LimitError, StoreError
from ._events import CircuitState, Event, EventType, Sample
from ._factories import (
    AdaptiveConcurrencyOptions,
    CircuitBreakerOptions,
    Pacer,
    PacerTotals,
    adaptive_concurrency,
    circuit_breaker,
    concurrency,
    dual_bucket,
    fixed_window,
    from_definition,
    gcra,
    leaky_bucket,
    pacer,
    segmented_window,
    sliding_counter,
    sliding_log,
    token_bucket,
)
from ._headers import SyncOptions
from ._limiter import Changes, Limiter
from ._native import Lease, PendingLease
from ._options import ChainOptions, CommonOptions, KeyedOptions, KeysOptions, QueueOptions
from ._own import LimiterRecord, granted, refused
from ._partitioned import Partitioned, partitioned
from ._plans import Override
from ._request import Cost, Count, Duration, Key, OwnRequest, Plan, Request, TimeZone
from ._retry import BudgetOptions, RetryAttempt, RetryEvent, RetryPolicy, retry
from ._statistics import LimitReading, Statistics

if TYPE_CHECKING:
    from ._shared.limiter import (
        BatchOptions,
        DistributedOptions,
        SharedLimiter,
        SharedMember,
        SharedStatistics,
        distributed,
    )
    from ._shared.store import Store
else:

    def __getattr__(name):
        """Shared limiters are loaded on first use."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._shared import limiter

        return getattr(limiter, name)


__all__ = [
    "AdaptiveConcurrencyOptions",
    "Backoff",
    "BackoffOptions",
    "BaseLimiter",
    "BatchOptions",
    "BudgetOptions",
    "ChainOptions",
    "Changes",
    "CircuitBreakerOptions",
    "CircuitState",
    "Clock",
    "ClosedError",
    "CommonOptions",
    "Cost",
    "Count",
    "Definition",
    "DistributedOptions",
    "Duration",
    "Event",
    "EventType",
    "InputError",
    "Key",
    "KeyedOptions",
    "KeysOptions",
    "Lease",
    "LimitError",
    "LimitReading",
    "Limiter",
    "LimiterRecord",
    "ManualClock",
    "Override",
    "OwnRequest",
    "Pacer",
    "PacerTotals",
    "Partitioned",
    "PendingLease",
    "Plan",
    "QueueOptions",
    "Request",
    "RetryAttempt",
    "RetryEvent",
    "RetryPolicy",
    "Sample",
    "SharedLimiter",
    "SharedMember",
    "SharedStatistics",
    "Statistics",
    "Store",
    "StoreError",
    "SyncOptions",
    "TimeZone",
    "adaptive_concurrency",
    "backoff",
    "chain",
    "circuit_breaker",
    "concurrency",
    "distributed",
    "dual_bucket",
    "fixed_window",
    "from_definition",
    "gcra",
    "granted",
    "leaky_bucket",
    "pacer",
    "partitioned",
    "presets",
    "refused",
    "retry",
    "segmented_window",
    "sliding_counter",
    "sliding_log",
    "token_bucket",
]
