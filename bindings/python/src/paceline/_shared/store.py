from collections.abc import Callable, Mapping
from weakref import WeakSet

from .._native import Call
from .._runtime import Runtime

stores: "WeakSet[Store]" = WeakSet()


class Store:
    """Where shared limiters keep their usage. `redis_store` and `sqlite_store` make one."""

    _shards = 1
    # Whether a thread can wait for its replies.
    _can_block = True

    def __init__(self) -> None:
        stores.add(self)

    def _check(self, runtime: Runtime, limiter_id: int, changes: Mapping[str, object] | str) -> None:
        """Raises unless it can serve the limiter, as that would be after these options or this JSON."""

    def _send(self, call: Call) -> None:
        """Starts a call. It never blocks or takes a lock, as a finalizer may be the caller. A repeat does nothing."""
        raise NotImplementedError

    def _send_from_thread(self, call: Call, seconds: float) -> None:
        """The same for a caller who will block anyway, and can be kept this long."""
        self._send(call)

    def _when_able_to_read(self, act: Callable[[], None]) -> None:
        """Calls `act` once any reply that has come could have been read. A later `act` may take its place."""
        act()

    def _before_exit(self) -> None:
        """Sends what no thread will."""

    def _after_fork(self) -> None:
        """Forgets the parent's calls, threads and connections."""
        raise NotImplementedError
