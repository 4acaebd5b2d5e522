"""Reading the rate headers of responses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict, Unpack

from . import _native
from ._clock import Clock, seconds
from ._request import Duration
from ._runtime import Runtime


class _HasItems(Protocol):
    def items(self) -> Iterable[tuple[Any, Any]]: ...


Headers = _HasItems | Iterable[tuple[str, str]] | Iterable[tuple[bytes, bytes]]
"""The headers of httpx, requests, aiohttp or urllib, a dict, or pairs of str or bytes."""


class SyncOptions(TypedDict, total=False):
    profile: Literal["auto", "openai", "anthropic", "github", "ietf", "stripe", "aws"]
    """Whose headers they are; detected by default."""
    max_pause: Duration
    """The longest that a caller waits at a server's request; 5 minutes by default. A longer wait refuses callers."""
    status: int
    """The response's status. With it, an error that names no time is held for as long as its provider asks."""
    body: str
    """The start of an error's body. Only this tells GitHub's secondary limit from another 403."""
    attempt: int
    """How many refusals in a row this makes. A hold that names no time grows with it."""
    revocable: bool
    """Holds members, where it can, in place of draining them, so that `resume` undoes it."""


@dataclass(frozen=True, slots=True)
class Quota:
    """One of a server's limits. Times are seconds."""

    unit: str
    limit: int | None
    remaining: int | None
    reset: float | None
    window: float | None


@dataclass(frozen=True, slots=True)
class RateHeaders:
    """What a response says of the server's limits. Times are seconds."""

    retry_after: float | None
    wait: float | None
    """How long the server wants no calls: `retry_after`, or else until every exhausted limit has a permit."""
    quotas: list[Quota]


def parse_rate_headers(headers: Headers, *, clock: Clock | None = None, **options: Unpack[SyncOptions]) -> RateHeaders:
    """Reads a response's rate headers. A malformed value is absent."""
    retry_after, wait, quotas = _native.parse_rate_headers(headers, options, Runtime.of(clock).wall())
    return RateHeaders(
        seconds(retry_after),
        seconds(wait),
        [Quota(unit, limit, left, seconds(reset), seconds(window)) for unit, limit, left, reset, window in quotas],
    )


def parse_retry_after(text: str | bytes | None, *, clock: Clock | None = None) -> float | None:
    """The seconds that a `Retry-After` value asks for; None unless it is whole seconds or an HTTP date."""
    return seconds(_native.parse_retry_after(text, Runtime.of(clock).wall()))
