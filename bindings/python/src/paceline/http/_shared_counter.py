from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, overload

from .._clock import SECOND
from .._errors import StoreError, bad_argument
from .._events import Event
from .._functions import check_function, check_listener, refuse_coroutine, tell_listeners
from .._native import SharedCounts, key_text, to_count, to_nanos
from .._options import KeysOptions
from .._request import Count, Duration
from .._runtime import Runtime
from .._shared.hearing import all_heard
from .._shared.limiter import check_store
from .._shared.link import Link
from .._shared.process import watch_process
from .._shared.store import Store
from .._signals import NewSignal, TaskSignal, ThreadSignal, block_on, sleep
from ._asgi import resolved
from ._counter import CounterKey

T = TypeVar("T")

# The amount, the window and the maximum.
_Hit = tuple[int, int, int | None]


class _Reply(NamedTuple):
    is_counted: bool
    hits: int
    reset: int


class SharedCounter:
    """The calls of `Counter`, on a store. Each blocks, and has an `_async` form. `counter` builds one.

    By default they raise `StoreError` if the store fails.
    """

    def __init__(self, runtime: Runtime, keys: KeysOptions | None, store: Store, options: Mapping[str, object]) -> None:
        """Private: use `counter`."""
        check_store(store, options["name"])
        self.clock, self._runtime = runtime.clock, runtime
        self._counts = SharedCounts(runtime, options, {"keys": keys}, store._shards)
        self._listeners: dict[object, Callable[[Event], object]] = {}
        self._link = Link(runtime, store, self._counts.name)
        self._link.audience.add(self)
        watch_process()

    def hit(self, key: CounterKey, window: Duration = "1m", hits: Count = 1) -> int:
        """Counts a hit, whatever the count is already, and returns the new count."""
        return self._block(key, _hits(hits, window)).hits

    async def hit_async(self, key: CounterKey, window: Duration = "1m", hits: Count = 1) -> int:
        return (await self._count(TaskSignal, key, _hits(hits, window))).hits

    def attempt(self, key: CounterKey, max: Count, callback: Callable[[], T], window: Duration = "1m") -> T | bool:
        """If the key is under `max`, counts a hit and returns `callback()`, or True for None. Else returns False."""
        check_function(callback)
        if not self._block(key, _hit_below(max, window)).is_counted:
            return False
        return True if (result := refuse_coroutine(callback())) is None else result

    @overload
    async def attempt_async(
        self, key: CounterKey, max: Count, callback: Callable[[], Awaitable[T]], window: Duration = "1m"
    ) -> T | bool: ...

    @overload
    async def attempt_async(
        self, key: CounterKey, max: Count, callback: Callable[[], T], window: Duration = "1m"
    ) -> T | bool: ...

    async def attempt_async(
        self, key: CounterKey, max: Count, callback: Callable[[], Any], window: Duration = "1m"
    ) -> Any:
        """It awaits the callback's result if need be."""
        check_function(callback)
        if not (await self._count(TaskSignal, key, _hit_below(max, window))).is_counted:
            return False
        return True if (result := await resolved(callback())) is None else result

    def attempts(self, key: CounterKey) -> int:
        """The hits in the key's window."""
        return self._block(key).hits

    async def attempts_async(self, key: CounterKey) -> int:
        return (await self._count(TaskSignal, key)).hits

    def remaining(self, key: CounterKey, max: Count) -> int:
        """How many more hits the key has before it reaches `max`."""
        return _left(to_count(max, '"max"'), self.attempts(key))

    async def remaining_async(self, key: CounterKey, max: Count) -> int:
        return _left(to_count(max, '"max"'), await self.attempts_async(key))

    def too_many_attempts(self, key: CounterKey, max: Count) -> bool:
        """Whether the key has reached `max`."""
        return self.remaining(key, max) == 0

    async def too_many_attempts_async(self, key: CounterKey, max: Count) -> bool:
        return await self.remaining_async(key, max) == 0

    def available_in(self, key: CounterKey) -> int:
        """Whole seconds, rounded up, until the key's window ends; 0 if it has none."""
        return -(-self._block(key).reset // SECOND)

    async def available_in_async(self, key: CounterKey) -> int:
        return -(-(await self._count(TaskSignal, key)).reset // SECOND)

    def clear(self, key: CounterKey) -> None:
        """Forgets the key's hits and its window."""
        self._block(key, clears=True)

    async def clear_async(self, key: CounterKey) -> None:
        await self._count(TaskSignal, key, clears=True)

    def on(self, type: Literal["store-error"], listener: Callable[[Event], object]) -> Callable[[], object]:
        """Listens for failures of the store. Returns a function that stops listening."""
        if type != "store-error":
            raise bad_argument("the event", "store-error", type)
        check_listener(listener)
        token = object()
        self._listeners[token] = listener
        return lambda: self._listeners.pop(token, None)

    def _report(self, error: StoreError) -> bool:
        return tell_listeners(self._listeners, Event("store-error", self._link.name, error=error))

    def _block(self, key: CounterKey, hit: _Hit | None = None, *, clears: bool = False) -> _Reply:
        self._link.check_can_block()
        return block_on(self._count(ThreadSignal, key, hit, clears=clears))

    async def _count(
        self, new_signal: NewSignal, key: CounterKey, hit: _Hit | None = None, *, clears: bool = False
    ) -> _Reply:
        while True:
            call = self._counts.call(self._link, key_text(key), hit, clears)
            call.send(new_signal is ThreadSignal)
            await all_heard([call], new_signal)
            if isinstance(outcome := self._counts.outcome(call), tuple):
                return _Reply(*outcome)
            await sleep(new_signal, self._runtime, outcome)


def _hits(hits: Count, window: Duration) -> _Hit:
    return to_count(hits, "the hits"), to_nanos(window, "the window"), None


def _hit_below(most: Count, window: Duration) -> _Hit:
    return 1, to_nanos(window, "the window"), to_count(most, '"max"')


def _left(most: int, hits: int) -> int:
    return max(most - hits, 0)
