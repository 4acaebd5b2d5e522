"""What a limiter tells the user's listeners and strategies."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from ._clock import MILLISECOND
from ._errors import StoreError

EventType = Literal[
    "grant", "denial", "wait", "queue", "overflow", "timeout", "eviction", "change", "circuit", "store-error"
]
CircuitState = Literal["closed", "half-open", "open"]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in a limiter. It never carries a key."""

    type: EventType
    name: str | None
    """The name of the limiter that was listened to."""
    reason: str | None = None
    """Why the request was not granted, if it was not."""
    waited_ms: float | None = None
    """For `grant`, `denial`, `wait`, `overflow` and `timeout`: the time in the queue."""
    depth: int | None = None
    """For `queue`: the number of waiters."""
    limit: int | None = None
    """For `change`: the new limit."""
    state: CircuitState | None = None
    """For `circuit`: the breaker's new state."""
    error: StoreError | None = None
    """For `store-error`: what went wrong."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One call's outcome, as an adaptive limit saw it."""

    failed: bool
    limit: int
    """The limit when the outcome came."""
    in_flight: int
    """The slots in use, with this call's."""
    rtt: float | None
    """Seconds from grant to outcome, unless the lease was released first."""
    stale: bool
    """Whether the call began before the limit was last lowered."""


def event_detail(kind: EventType, value: int) -> dict[str, Any]:
    """The field of `Event` that the core's one value goes in."""
    match kind:
        case "queue":
            return {"depth": value}
        case "change":
            return {"limit": value}
        case "circuit":
            return {"state": get_args(CircuitState)[value]}
        case "eviction":
            return {}
        case _:
            return {"waited_ms": value / MILLISECOND}
