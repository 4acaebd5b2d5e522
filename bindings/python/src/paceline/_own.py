"""Limiters of one's own, and their leases."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import astuple
from typing import Any, Protocol

from ._errors import InputError, bad_argument, bad_option
from ._functions import refuse_async
from ._limiter import Limiter
from ._native import Lease, Ticket, to_nanos
from ._request import Duration, OwnRequest
from ._runtime import Runtime
from ._statistics import MAX_COUNT, Statistics

_FUNCTIONS = ("acquire", "attempt", "statistics", "replenish")
_NEVER_AWAITED = ("attempt", "statistics", "replenish", "peek", "sync")


class LimiterRecord(Protocol):
    """The four functions that make a limiter. Any such object can be a member of a chain.

    A chain's blocking calls use `acquire_blocking(request)` if it has that too. So do `peek` and `sync`.
    """

    def acquire(self, request: OwnRequest, /) -> Lease | Awaitable[Lease]: ...

    def attempt(self, request: OwnRequest, /) -> Lease: ...

    def statistics(self, request: OwnRequest, /) -> Statistics | Mapping[str, int]: ...

    def replenish(self) -> bool: ...


class _OwnLease(Lease):
    __slots__ = ()

    # The collector calls this while the function that hands it back is still whole.
    __del__ = Lease.release


def granted(hand_back: Callable[[], object] | None = None) -> Lease:
    """A granted lease for a limiter of one's own. `hand_back` is called once, when it is released or dropped."""
    if hand_back is not None and not callable(hand_back):
        raise bad_option("hand_back", "a function", hand_back)
    refuse_async(hand_back, '"hand_back"', option="hand_back")
    return _OwnLease(None, None, hand_back)


def refused(reason: str = "limited", *, retry_after: Duration | None = None) -> Lease:
    """A refused lease for a limiter of one's own."""
    if not isinstance(reason, str):
        raise bad_option("reason", "a str", reason)
    return Lease(reason, None if retry_after is None else to_nanos(retry_after, "retry_after", is_option=True))


def check_record(record: object) -> None:
    if isinstance(record, Limiter):
        return
    for name in _FUNCTIONS:
        if not callable(getattr(record, name, None)):
            message = f'a member lacks the method "{name}"; a limiter has {", ".join(_FUNCTIONS)}'
            raise InputError("invalid-option", message)
    for name in _NEVER_AWAITED:
        refuse_async(getattr(record, name, None), f'the method "{name}" of a member')


class StandIn(Limiter):
    """What the engine has for a limiter of one's own."""

    def __init__(self, runtime: Runtime, id: int, record: Any) -> None:
        super().__init__(runtime, id)
        self._record = record
        runtime.hosts[self._member_id] = self

    @staticmethod
    def of(member: Limiter | LimiterRecord, runtime: Runtime) -> Limiter:
        """A built-in limiter stands for itself. Any other has one stand-in, so that it counts once in a chain."""
        if isinstance(member, Limiter):
            return member
        found: StandIn | None = runtime.stand_ins.get(id(member))
        return found or runtime.stand_ins.setdefault(id(member), StandIn(runtime, runtime.stand_in({}), member))

    def ask(self, method: str, ticket: Ticket) -> Any:
        request = ticket.request()
        if method != "acquire_blocking":
            return getattr(self._record, method)(request)
        if not hasattr(self._record, method):
            return self._record.acquire(request)
        # There is no telling afterwards, as this thread will be inside the member.
        if self.is_short_for(request):
            ticket.note_blocked()
        return self._record.acquire_blocking(request)

    def is_short_for(self, request: OwnRequest) -> bool:
        """Whether its statistics say that it would refuse."""
        needed = 1 if isinstance(request.cost, Mapping) else max(request.cost, 1)
        return self._count_record(request)[0] < needed

    # The native class calls the rest.

    def _count_record(self, request: OwnRequest) -> tuple[int, ...]:
        counts = self._record.statistics(request)
        try:
            fields = astuple(counts if isinstance(counts, Statistics) else Statistics(**counts))
            return tuple(int(min(max(field, 0), MAX_COUNT)) for field in fields[:8])
        except (TypeError, ValueError):
            raise bad_argument("a member's statistics", "a Statistics, or a dict of its counts", counts) from None

    def _peek_record(self, request: OwnRequest) -> Lease:
        if not hasattr(self._record, "peek"):
            # Asking it would count.
            return Lease("limited" if self.is_short_for(request) else None)
        if not isinstance(lease := self._record.peek(request), Lease):
            raise bad_argument("a member's answer", "a lease, such as granted() and refused() make", lease)
        return lease

    def _sync_record(self, headers: object, options: dict[str, Any]) -> None:
        if hasattr(self._record, "sync"):
            self._record.sync(headers, **options)
