"""Which origins the processes of a shared limiter call, and which of those have asked for a wait.

It is kept in the limiter's store, since a pause there holds every process, whichever origin that one calls.
"""

from typing import Any

from .._chain import chain
from .._clock import SECOND
from .._factories import sliding_log
from .._limiter import Limiter
from .._shared.limiter import distributed
from .styles import Blocking

PAUSE_SLACK = SECOND
"""How much later than was worked out here a store's pause may end, and still be the same one."""
# How often a process says again that it calls an origin.
_ENTER_EVERY = 60 * SECOND
_MOST_REMEMBERED = 10_000


class SharedOrigins:
    """A `scope` is the text of one part of a key, or empty if the limiter reads none."""

    def __init__(self, limiter: Limiter) -> None:
        link, clock, self._now = limiter._stores[0], limiter.clock, limiter._runtime.now
        members = [
            sliding_log(limit=limit, per="1h", by=by, clock=clock) for limit, by in ((1, "origin"), (2, "scope"))
        ]
        self._limiter = distributed(
            chain(members),
            store=link.store,
            name=f"{link.name[:248]}:origins",
            on_error="allow",
            remember_denials=False,
        )
        # The limiter's own calls report the same failures.
        self._limiter.on("store-error", lambda _: None)
        self.mixed: set[str] = set()
        """The scopes in which several origins are called."""
        # For each origin and scope: when it is next to be entered, when the last hold ends that this process has
        # published, and when the last that it has read does.
        self._enter_at: dict[str, int] = {}
        self._held_until: dict[str, int] = {}
        self._read: dict[str, int] = {}

    def is_due(self, origin: str, scope: str) -> bool:
        return scope not in self.mixed and self._now() >= self._enter_at.get(f"{origin} {scope}", 0)

    async def enter(self, style: Blocking, origin: str, scope: str) -> None:
        """Says that this process calls the origin, and learns whether any calls another."""
        if scope in self.mixed:
            return
        origin_key = f"{origin} {scope}"
        lease = await style.ask(self._limiter, "attempt", key={"origin": origin_key, "scope": f"in {scope}"})
        _bounded(self._enter_at)[origin_key] = self._now() + _ENTER_EVERY
        if not lease.degraded and lease.limits[1].used >= 2:
            _bounded(self.mixed).add(scope)

    def is_held(self, origin: str, scope: str) -> bool:
        """Whether this process has been told to wait, and the time is not up."""
        return self._now() < self._held_until.get(f"{origin} {scope}", 0)

    async def hold(self, style: Blocking, origin: str, scope: str, wait: int) -> None:
        """Publishes an origin's hold. While it is the scope's only one, the hold is on the limiter too."""
        _bounded(self._held_until)[f"{origin} {scope}"] = self._now() + wait
        for holder in [origin] if scope in self.mixed else [origin, "limiter"]:
            await style.ask(self._limiter, "pause", f"{wait}ns", key=f"held {holder} {scope}")

    async def new_hold_of(self, style: Blocking, origin: str, scope: str) -> int:
        """What is left of an origin's published hold, unless this process has already read that one."""
        origin_key, wait = f"{origin} {scope}", await self.hold_of(style, origin, scope)
        if not wait or (origin_key in self._read and self._now() + wait <= self._read[origin_key] + PAUSE_SLACK):
            return 0
        _bounded(self._read)[origin_key] = self._now() + wait
        return wait

    async def hold_of(self, style: Blocking, holder: str, scope: str) -> int:
        """What is left of the published hold of an origin, or of "limiter"."""
        lease = await style.ask(self._limiter, "peek", key=f"held {holder} {scope}")
        return int(lease.retry_after_ms or 0) * SECOND // 1000


def _bounded(kept: Any) -> Any:
    """What is forgotten is asked of the store again."""
    if len(kept) >= _MOST_REMEMBERED:
        kept.clear()
    return kept
