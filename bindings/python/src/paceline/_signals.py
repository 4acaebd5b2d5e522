"""Waiting, for threads, greenlets and tasks.

Whatever waits is written once, as a coroutine that takes the kind of signal to wait on. With
`ThreadSignal` it blocks in place and never suspends, so `block_on` can run it with no event loop.

The package imports asyncio only when a task waits: it is slow to load, and brings in `ssl`, which gevent
must patch first.
"""

from __future__ import annotations

import _thread
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ._clock import SECOND, SYSTEM_CLOCK
from ._native import start_thread, thread_number

if TYPE_CHECKING:
    import asyncio

    from ._runtime import Runtime

T = TypeVar("T")

# Longer timers overflow on some platforms, so a long wait is made of several.
_LONGEST_TIMER = 86_400 * SECOND
_RELAY_SECONDS = 0.02


class Signal(Protocol):
    """Wakes one waiter, once."""

    group: int
    """Those who run and stall with it: the `id` of its loop, 0 for plain threads, or a greenlet's thread number."""

    def set(self) -> bool:
        """Safe on any thread, in a finalizer, and more than once. Returns False if the waiter can never wake."""

    async def wait(self, timeout: float | None) -> None:
        """Waits for `set`, or for this many real seconds."""


NewSignal = Callable[[], Signal]


class ThreadSignal:
    __slots__ = ("_unset", "group")

    def __init__(self) -> None:
        # Looked up each time, since gevent and eventlet replace it with one that lets other greenlets run.
        self._unset = threading.Lock()
        self._unset.acquire()
        self.group = 0 if type(self._unset).__module__ == "_thread" else thread_number()

    def set(self) -> bool:
        if self.group in (0, thread_number()):
            with suppress(RuntimeError):
                self._unset.release()
        else:
            _relays[self.group].inbox.append(self)
        return True

    async def wait(self, timeout: float | None) -> None:
        self.block(timeout)

    def block(self, timeout: float | None) -> bool:
        """Returns whether it was set."""
        with _relays[self.group] if self.group else nullcontext():
            return self._unset.acquire(True, -1 if timeout is None else timeout)


class _Relay:
    """Wakes a thread's greenlets for other threads, which eventlet does not let them do. It runs while any waits."""

    def __init__(self) -> None:
        self.inbox: deque[ThreadSignal] = deque()
        self._sleepers = 0
        self._is_running = False

    def __enter__(self) -> None:
        self._sleepers += 1
        if not self._is_running:
            self._is_running = True
            # Patched, as the lock was, so this is a greenlet of the same thread.
            _thread.start_new_thread(self._run, ())

    def __exit__(self, *_: object) -> None:
        self._sleepers -= 1

    def _run(self) -> None:
        never = threading.Lock()
        try:
            while self._sleepers:
                never.acquire(True, _RELAY_SECONDS)
                while self.inbox:
                    self.inbox.popleft().set()
        finally:
            self._is_running = False


_relays: defaultdict[int, _Relay] = defaultdict(_Relay)


# Loops that are running a callback of the package's, and so need no waking.
awake_loops: set[asyncio.AbstractEventLoop | None] = set()


class TaskSignal:
    __slots__ = ("_future", "group")

    def __init__(self) -> None:
        if (loop := running_loop()) is None:
            raise RuntimeError("waiting with `await` needs a running asyncio loop; or use the call's blocking form")
        self._future: asyncio.Future[None] = loop.create_future()
        self.group = id(loop)

    def set(self) -> bool:
        loop = self._future.get_loop()
        # Outside a task this may be a signal handler, under which the loop sleeps.
        if running_loop() is loop and (sys.modules["asyncio"].current_task(loop) or loop in awake_loops):
            self._resolve()
            return True
        try:
            loop.call_soon_threadsafe(self._resolve)
        except RuntimeError:  # Its loop has closed.
            return False
        return True

    def _resolve(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    async def wait(self, timeout: float | None) -> None:
        if timeout is None:
            return await self._future
        cancel = SYSTEM_CLOCK.set_timer(round(timeout * SECOND), self.set)
        try:
            await self._future
        finally:
            cancel()


def running_loop() -> asyncio.AbstractEventLoop | None:
    find = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return find() if find else None


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only on `ThreadSignal`s."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
    return result


def run_on_own_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, which also works in a greenlet, and on a thread that is running a loop already."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if (signal := ThreadSignal()).group:
        return _run_for_greenlet(coroutine, signal)
    if running_loop() is None:
        # Given a factory, it leaves alone the loop that the thread has set.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1, "paceline") as thread:
        try:
            return thread.submit(run).result()
        finally:
            # Ends the wait if this thread was interrupted. Otherwise the loop has closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)


class _LoopThread:
    """A thread can run only one loop, so its greenlets share one on another thread.

    That thread stays, since gevent and eventlet keep files open for every thread that they have run on.
    """

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self.error: Exception | None = None
        # Spawning a greenlet loads the library's hub. Two threads that both import it can deadlock.
        _thread.start_new_thread(lambda: None, ())
        start_thread(self._serve)

    def _serve(self) -> None:
        import asyncio

        try:
            # Under gevent, it works only on the thread that makes it.
            self.loop = asyncio.new_event_loop()
        except Exception as error:
            self.error = error
            return
        while True:
            # These stop a loop, and also reach the caller through its task.
            with suppress(KeyboardInterrupt, SystemExit):
                self.loop.run_forever()


# By the number of the greenlets' thread.
loop_threads: defaultdict[int, _LoopThread] = defaultdict(_LoopThread)


def _run_for_greenlet(coroutine: Coroutine[Any, Any, T], ended: ThreadSignal) -> T:
    thread = loop_threads[ended.group]
    while (loop := thread.loop) is None:
        if thread.error:
            loop_threads.pop(ended.group, None)
            raise thread.error
        block_on(ended.wait(_RELAY_SECONDS))
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(lambda _: ended.set())

    try:
        loop.call_soon_threadsafe(start)
        block_on(ended.wait(None))
    except BaseException:
        loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])
        raise
    return tasks[0].result()


async def wait_at_most(signal: Signal, runtime: Runtime, nanos: int | None) -> None:
    """Waits for the signal, or for a time on the runtime's clock, which may be cut short."""
    if nanos is None:
        return await signal.wait(None)
    nanos = min(nanos, _LONGEST_TIMER)
    if runtime.clock is SYSTEM_CLOCK:
        return await signal.wait(nanos / SECOND)
    cancel = runtime.clock.set_timer(nanos, signal.set)
    try:
        await signal.wait(None)
    finally:
        cancel()


async def sleep(new_signal: NewSignal, runtime: Runtime, nanos: int) -> None:
    end = runtime.now() + nanos
    while (left := end - runtime.now()) > 0:
        await wait_at_most(new_signal(), runtime, left)
