"""The ways to ask that block, or run the caller's work. The native class has those that do neither."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from ._clock import Clock
from ._decorated import note_decorated
from ._driver import drive_blocking, drive_in_task
from ._errors import ClosedError, InputError, bad_argument
from ._functions import AssumedAsync, Call, Context, as_enterable, check_work, decorate, refuse_coroutine
from ._native import Control, Lease, Ticket
from ._request import Cost, Duration, Key, Plan, Request
from ._signals import NewSignal, TaskSignal, ThreadSignal, block_on, running_loop, wait_at_most
from ._statistics import Standing, Statistics

if TYPE_CHECKING:
    from ._shared.link import Link

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_OMITTED: Any = ...


class BaseLimiter(Control):
    """What every limiter can do. All of it is safe from any thread and any event loop.

    A request is a `cost` (1 by default; 0 is a probe), a `key`, a `plan` with the key's own numbers, a `priority`
    (higher goes first) and a `timeout`, which is the longest wait.
    """

    # The limiters that it was chained from, at any depth, and those that `member` has made.
    _parts: dict[BaseLimiter, None]
    # The link of each shared limiter that it is or has.
    _stores: tuple[Link, ...] = ()
    # If middleware alone chooses its keys, gives those that a user's id or an address has there.
    _client_keys: Callable[[Any], list[str]] | None = None
    _has_given_keys = False

    @property
    def clock(self) -> Clock:
        return self._runtime.clock

    def reset(self, *, key: Key = _OMITTED, member: str = _OMITTED) -> None:
        """Forgets the usage of one key, or all usage, pauses and held time. Overrides stay."""
        given = {name: value for name, value in (("key", key), ("member", member)) if value is not _OMITTED}
        self._reset(**given)

    def _reset(self, **target: Any) -> list[Any]:
        """Gives the calls that it has sent to a store."""
        reset: Any = super().reset
        calls = [*(reset(**target) or ())]
        if self._client_keys and "key" in target and not isinstance(target["key"], Mapping):
            for key in self._client_keys(target["key"]):
                calls += reset(**{**target, "key": key}) or ()
        return calls

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Hidden, so that a type checker still reports the mistake.
    if not TYPE_CHECKING:

        def __aenter__(self, *_):
            raise TypeError("to take a permit, write `async with limiter.wait():`; a plain `with limiter:` closes it")

        __aexit__ = __aenter__

    def statistics(
        self, request: Request | None = None, *, key: Key | None = None, plan: Plan | None = None
    ) -> Statistics:
        """The limiter's counts, with the availability of `key` under `plan`, or else under its last plan."""
        return Statistics(*self._statistics(self._request_for(request, key, plan), self._ids()))

    async def _standings_of(self, key: str | None, blocks: bool) -> list[Standing]:
        """Those of the built-in limits, in the order of a lease's `limits`. With `blocks` it never suspends."""
        return self._standings(Request(key=key))

    async def attempt_async(
        self, cost: Cost | Request = 1, *, key: Key | None = None, plan: Plan | None = None, priority: int = 0
    ) -> Lease:
        """`attempt`, without blocking the event loop while a store answers."""
        with self._ticket_now(cost, key, plan, priority, False, True) as ticket:
            await drive_in_task(ticket, can_wait=False)
            return ticket.lease()

    async def peek_async(
        self, cost: Cost | Request = 1, *, key: Key | None = None, plan: Plan | None = None, priority: int = 0
    ) -> Lease:
        """`peek`, without blocking the event loop while a store answers."""
        with self._ticket_now(cost, key, plan, priority, True, True) as ticket:
            await drive_in_task(ticket, can_wait=False)
            return self._peek_own(cost if isinstance(cost, Request) else Request(cost, key, priority), ticket.lease())

    def acquire_blocking(
        self,
        cost: Cost | Request = 1,
        *,
        key: Key | None = None,
        plan: Plan | None = None,
        priority: int = 0,
        timeout: Duration | None = None,
    ) -> Lease:
        """`acquire`, blocking this thread."""
        with self._ticket(cost, key, plan, priority, timeout) as ticket:
            drive_blocking(ticket)
            return ticket.lease()

    def wait_blocking(
        self,
        cost: Cost | Request = 1,
        *,
        key: Key | None = None,
        plan: Plan | None = None,
        priority: int = 0,
        timeout: Duration | None = None,
    ) -> Lease:
        """`wait`, blocking this thread."""
        with self._ticket(cost, key, plan, priority, timeout) as ticket:
            drive_blocking(ticket)
            return ticket.lease(must_be_granted=True)

    @overload
    async def run(
        self,
        fn: Callable[[Lease], Awaitable[T]],
        cost: Cost | Request = 1,
        *,
        key: Key | None = None,
        plan: Plan | None = None,
        priority: int = 0,
        timeout: Duration | None = None,
    ) -> T: ...

    @overload
    async def run(
        self,
        fn: Callable[[Lease], T],
        cost: Cost | Request = 1,
        *,
        key: Key | None = None,
        plan: Plan | None = None,
        priority: int = 0,
        timeout: Duration | None = None,
    ) -> T: ...

    async def run(
        self,
        fn: Callable[[Lease], Any],
        cost: Cost | Request = 1,
        *,
        key: Key | None = None,
        plan: Plan | None = None,
        priority: int = 0,
        timeout: Duration | None = None,
    ) -> Any:
        """Waits, calls `fn(lease)`, awaits its result if need be, and reports success or failure.

        Work that is cancelled while it runs has failed. A cancelled wait reports nothing.
        """
        check_work(fn)
        ticket = self._ticket(cost, key, plan, priority, timeout, is_run=True, in_task=True)
        if self._stores:
            return await _run_with_stores(ticket, fn)
        with ticket:
            if not ticket.is_answered:
                await drive_in_task(ticket)
            result = fn(ticket.lease(must_be_granted=True))
            return await result if isawaitable(result) else result

    def run_blocking(
        self,
        fn: Callable[[Lease], T],
        cost: Cost | Request = 1,
        *,
        key: Key | None = None,
        plan: Plan | None = None,
        priority: int = 0,
        timeout: Duration | None = None,
    ) -> T:
        """`run`, blocking this thread."""
        check_work(fn)
        with self._ticket(cost, key, plan, priority, timeout, is_run=True) as ticket:
            drive_blocking(ticket)
            return refuse_coroutine(fn(ticket.lease(must_be_granted=True)))

    @overload
    def wrap(
        self,
        fn: F,
        /,
        *,
        cost: Cost | Callable[..., Cost] = 1,
        key: Key | Callable[..., Key] | None = None,
        plan: Plan | Callable[..., Plan | None] | None = None,
        priority: int | Callable[..., int] = 0,
        timeout: Duration | None = None,
    ) -> F: ...

    @overload
    def wrap(
        self,
        /,
        *,
        cost: Cost | Callable[..., Cost] = 1,
        key: Key | Callable[..., Key] | None = None,
        plan: Plan | Callable[..., Plan | None] | None = None,
        priority: int | Callable[..., int] = 0,
        timeout: Duration | None = None,
    ) -> Callable[[F], F]: ...

    def wrap(
        self,
        fn: Any = None,
        /,
        *,
        cost: Any = 1,
        key: Any = None,
        plan: Any = None,
        priority: Any = 0,
        timeout: Duration | None = None,
    ) -> Any:
        """A decorator that puts each call under `run` if it returns an awaitable, and else under `run_blocking`.

        `cost`, `key`, `plan` and `priority` may be functions of the call's arguments. A call that is entered with
        `async with` runs until its block ends.
        """
        if fn is None:
            return partial(self.wrap, cost=cost, key=key, plan=plan, priority=priority, timeout=timeout)

        def request(call: Call) -> Request:
            def of(part: Any) -> Any:
                return part(*call.args, **call.keywords) if callable(part) else part

            return Request(of(cost), of(key), of(priority), timeout, of(plan))

        limited = decorate(
            fn,
            lambda call: self.run(lambda _: call(), request(call)),
            lambda call: self._enter(call, request(call)),
            lambda call: self._run_either(call, request(call)),
        )
        note_decorated(fn)
        return limited

    async def idle(self) -> None:
        """Returns when nothing waits or runs, and any store has heard all that was sent to it."""
        await self._idle(TaskSignal)

    def idle_blocking(self) -> None:
        """`idle`, blocking this thread."""
        for link in self._stores:
            link.check_can_block()
        block_on(self._idle(ThreadSignal))

    def _check_open(self) -> None:
        if self._is_closed:
            raise ClosedError

    def _ids(self) -> list[int]:
        return [self._id, *(part._id for part in self._parts)]

    @staticmethod
    def _request_for(request: Request | None, key: Key | None, plan: Plan | None) -> Request:
        if request is None:
            return Request(key=key, plan=plan)
        if not isinstance(request, Request):
            raise bad_argument("the argument", "a Request; give a key as key=", request)
        if key is not None or plan is not None:
            raise InputError("invalid-request", "give a Request, or key and plan, but not both")
        return request

    def _finish_attempt(self, ticket: Ticket) -> Lease:
        """The rest of an attempt that has stores, or members of one's own, to ask."""
        with ticket:
            drive_blocking(ticket, can_wait=False)
            return ticket.lease()

    def _run_either(self, call: Call, request: Request) -> Any:
        """Makes a call that may turn out to return an awaitable. It cannot be made first, as it may be the work."""
        with self._ticket(request, None, None, 0, None, is_run=True) as ticket:
            drive_blocking(ticket, gives_up=partial(self._needs_own_loop, request) if running_loop() else None)
            if not ticket.is_answered:
                # No plain function could be served here, so this is none.
                return AssumedAsync(self.run(lambda _: call(), request), lambda: self._enter(call, request))
            ticket.lease(must_be_granted=True)
            result = call()
            if not isawaitable(result):
                return result
            if not isinstance(result, Coroutine):
                # A future's work has begun.
                return _finish_run(ticket.hand_over(), result)
            # The work has not begun, and may not for long. It waits its turn when it is awaited.
            ticket.withdraw()
            made: Any = result
            return as_enterable(made, self._run_later(made, request), lambda: self._enter(lambda: made, request))

    @asynccontextmanager
    async def _enter(self, call: Callable[[], Context], request: Request) -> AsyncIterator[Any]:
        """A run whose work is the block of the context manager that `call` returns."""
        async with self._ticket(request, None, None, 0, None, is_run=True, in_task=True) as ticket:
            await drive_in_task(ticket)
            ticket.lease(must_be_granted=True)
            async with call() as value:
                yield value

    async def _run_later(self, work: Coroutine[Any, Any, T], request: Request) -> T:
        unstarted = [work]
        try:
            return await self.run(lambda _: unstarted.pop(), request)
        finally:
            # Else Python would warn that it was never awaited.
            for coroutine in unstarted:
                coroutine.close()

    def _needs_own_loop(self, request: Request, peeked: Lease | None) -> bool:
        """Whether a request that has to wait needs something that only this thread's event loop can free."""
        lease = self.peek(request) if peeked is None else peeked
        return not lease and self._would_deadlock(request, lease)

    async def _idle(self, new_signal: NewSignal) -> None:
        self._check_open()
        while True:
            signal = new_signal()
            wake = signal.set
            if (busy := self._watch_idle(self._ids(), wake)) is None:
                break
            try:
                self._serve()
                await wait_at_most(signal, self._runtime, busy[1])
            finally:
                self._unwatch_idle(busy[0], wake)
        # Batches have just been given back.
        self._serve()
        for link in self._stores:
            await link.drained(new_signal)


async def _run_with_stores(ticket: Ticket, fn: Callable[[Lease], Any]) -> Any:
    """`run`, which then waits until the stores have heard its end. A plain `with` is quicker for the others."""
    async with ticket:
        await drive_in_task(ticket)
        result = fn(ticket.lease(must_be_granted=True))
        return await result if isawaitable(result) else result


async def _finish_run(ticket: Ticket, work: Awaitable[T]) -> T:
    async with ticket:
        return await work
