"""The built-in policies, from their options or from a definition."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from ._clock import Clock
from ._definitions import Definition, to_json
from ._errors import bad_option
from ._events import Sample
from ._functions import check_callback
from ._limiter import Changes, Limiter
from ._options import ChainOptions, CommonOptions, KeyedOptions
from ._request import Count, Duration, TimeZone
from ._runtime import Runtime


def _create(policy: str, common: Mapping[str, Any], **own: Any) -> tuple[Runtime, int]:
    options = {**common, **own}
    runtime = Runtime.of(options.pop("clock", None))
    return runtime, runtime.create(policy, options)


def token_bucket(
    *,
    limit: Count,
    per: Duration,
    burst: Count | None = None,
    initial: Count | None = None,
    **options: Unpack[CommonOptions],
) -> Limiter:
    """Refills continuously, and stores up to `burst` permits (`limit` by default). It starts with `initial`."""
    return Limiter(*_create("token-bucket", options, limit=limit, per=per, burst=burst, initial=initial))


def gcra(
    *,
    limit: Count,
    per: Duration,
    burst: Count | None = None,
    initial: Count | None = None,
    **options: Unpack[CommonOptions],
) -> Limiter:
    """The generic cell rate algorithm, which decides exactly as `token_bucket` does."""
    return Limiter(*_create("gcra", options, limit=limit, per=per, burst=burst, initial=initial))


def leaky_bucket(
    *,
    limit: Count,
    per: Duration,
    burst: Count | None = None,
    initial: Count | None = None,
    **options: Unpack[CommonOptions],
) -> Limiter:
    """Spaces permits evenly: a token bucket whose `burst` is 1 by default."""
    return Limiter(*_create("leaky-bucket", options, limit=limit, per=per, burst=burst, initial=initial))


def fixed_window(
    *,
    limit: Count,
    per: Duration,
    align: Literal["epoch", "first-hit"] | None = None,
    time_zone: TimeZone | None = None,
    start_day: Count | None = None,
    **options: Unpack[CommonOptions],
) -> Limiter:
    """Counts per window, aligned with the epoch by default. Up to twice the limit can pass around a boundary.

    With `per="1mo"` it counts calendar months, from `start_day`. Days, weeks and months start at midnight in
    `time_zone`.
    """
    own = {"limit": limit, "per": per, "align": align, "time_zone": time_zone, "start_day": start_day}
    return Limiter(*_create("fixed-window", options, **own))


def sliding_log(
    *,
    limit: Count,
    per: Duration,
    count_from: Literal["grant", "release"] | None = None,
    expire_after: Duration | None = None,
    **options: Unpack[CommonOptions],
) -> Limiter:
    """Never admits more than `limit` in any span of `per`.

    With `count_from="release"`, a permit's window starts when its lease is released, or after
    `expire_after` (5 minutes).
    """
    return Limiter(
        *_create("sliding-log", options, limit=limit, per=per, count_from=count_from, expire_after=expire_after)
    )


def sliding_counter(*, limit: Count, per: Duration, **options: Unpack[CommonOptions]) -> Limiter:
    """Estimates a sliding window from two fixed ones, in constant memory."""
    return Limiter(*_create("sliding-counter", options, limit=limit, per=per))


def segmented_window(
    *, limit: Count, per: Duration, segments: Count | None = None, **options: Unpack[CommonOptions]
) -> Limiter:
    """Returns permits as the segment in which they were spent, one of 10 by default, leaves the window."""
    return Limiter(*_create("segmented-window", options, limit=limit, per=per, segments=segments))


def dual_bucket(
    *, requests: Count, tokens: Count, per: Duration | None = None, **options: Unpack[KeyedOptions]
) -> Limiter:
    """A chain of two token buckets, with the units `requests` and `tokens`. `per` is a minute by default."""
    return Limiter(*_create("dual-bucket", options, requests=requests, tokens=tokens, per=per))


def concurrency(*, limit: Count, expire_after: Duration | None = None, **options: Unpack[CommonOptions]) -> Limiter:
    """Bounds the work in flight. A slot returns when its lease is released or dropped, or after `expire_after`."""
    return Limiter(*_create("concurrency", options, limit=limit, expire_after=expire_after))


class CircuitBreakerOptions(CommonOptions, total=False):
    failures: Count
    """It trips on this many failures in a row, or `within` a period; 5 by default."""
    within: Duration
    failure_ratio: float | str
    """Or it trips on this share of the last `calls` (100), once there are `minimum_calls` (10)."""
    calls: Count
    minimum_calls: Count
    cooldown: Duration
    """How long it stays open; 30 seconds by default."""
    trials: Count
    """The calls that it admits at a time while half-open; 1 by default."""
    successes: Count
    """The successes that close it; `trials` by default."""


def circuit_breaker(**options: Unpack[CircuitBreakerOptions]) -> Limiter:
    """Denies at once while its calls keep failing. It learns of them from `run`, `wrap`, `with` or the lease."""
    return Limiter(*_create("circuit-breaker", options))


class AdaptiveConcurrencyOptions(CommonOptions, total=False):
    limit: Count
    """The slots at first; 10 by default."""
    min: Count
    max: Count
    decrease: float | str
    """What a failure multiplies the limit by; 0.5 by default."""
    expire_after: Duration
    alpha: Count
    """Vegas adds a slot while it estimates a queue under `alpha` (3), and takes one over `beta` (6)."""
    beta: Count
    relearn_after: Duration


class _CustomAdaptive(Limiter):
    def __init__(self, runtime: Runtime, id: int, strategy: Callable[[Sample], float | None]) -> None:
        super().__init__(runtime, id)
        self._strategy = strategy
        runtime.hosts[self._member_id] = self


def adaptive_concurrency(
    *,
    strategy: Literal["aimd", "vegas"] | Callable[[Sample], float | None] = "aimd",
    **options: Unpack[AdaptiveConcurrencyOptions],
) -> Limiter:
    """Slots whose number follows outcomes, from `min` (1) to `max` (100).

    A `strategy` of one's own is given each outcome, and returns the new limit or None. It must not block.
    """
    if callable(strategy):
        check_callback(strategy, "strategy", "sample")
        return _CustomAdaptive(*_create("adaptive-concurrency", options, strategy="custom"), strategy)
    # That is the core's name for a function. Without one, the limit would never move.
    if str(strategy).strip().lower() == "custom":
        raise bad_option("strategy", '"aimd", "vegas" or a function', strategy)
    return Limiter(*_create("adaptive-concurrency", options, strategy=strategy))


@dataclass(frozen=True, slots=True)
class PacerTotals:
    waited_ms: float
    """The sum of every grant's time in the queue."""
    lag_ms: float
    """The sum of every grant's lag behind the schedule."""
    backlog_ms: float
    """How far behind the schedule is now."""


class Pacer(Limiter):
    def reconfigure(self, spec: str | float | None = None, **changes: Unpack[Changes]) -> None:
        """Applies a spec, all at once. The bound method can be handed to a control system as a callback."""
        self._change({**changes, "spec": spec})

    def totals(self) -> PacerTotals:
        return PacerTotals(*self._totals())


def pacer(spec: str | float, **options: Unpack[ChainOptions]) -> Pacer:
    """A load generator's limiter. `spec` is operations a second, or `"rate[,burst[,verb]]"`.

    Operation n is due at n / rate, so a caller that stalls falls behind, sees that as `lag_ms`, and
    catches up at no more than rate * burst.
    """
    return Pacer(*_create("pacer", options, spec=spec))


def from_definition(data: Definition, *, clock: Clock | None = None) -> Limiter:
    """Builds a limiter from `{"policy": "token-bucket", ...}` or `{"chain": [...]}`. A duration needs its unit."""
    runtime = Runtime.of(clock)
    id = runtime.from_definition(to_json(data))
    return (Pacer if runtime.is_pacer(id) else Limiter)(runtime, id)
