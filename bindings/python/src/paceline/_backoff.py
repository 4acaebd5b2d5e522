from collections.abc import Iterator
from typing import Literal, TypedDict, Unpack

from ._clock import SECOND
from ._native import Delays
from ._request import Count, Duration


class BackoffOptions(TypedDict, total=False):
    curve: Literal["constant", "linear", "exponential"]
    """Exponential by default."""
    base: Duration
    """The curve's first value, and a linear curve's step; 100 ms by default."""
    factor: float | str
    """An exponential curve's growth; 2 by default."""
    max: Duration
    """The ceiling; 30 seconds by default."""
    jitter: Literal["none", "full", "equal", "decorrelated"]
    """Decorrelated by default. That makes its own curve, so with another curve or factor it is equal."""
    seed: Count
    """Makes the jitter repeatable."""


class Backoff(Iterator[float]):
    """An endless sequence of delays, in seconds. `backoff` builds one."""

    def __init__(self, options: BackoffOptions) -> None:
        """Private: use `backoff`."""
        self._options = options
        self._delays = Delays(options)

    def __next__(self) -> float:
        return self._delays.next() / SECOND

    def reset(self) -> None:
        """Starts the curve again, as after a success."""
        self._delays.restart()


def backoff(**options: Unpack[BackoffOptions]) -> Backoff:
    """Delays for a loop of one's own. `retry` takes the same options as a dict, or the result."""
    return Backoff(options)
