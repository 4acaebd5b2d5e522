"""The threads that make a store's blocking calls, so that no caller is stuck in one."""

import _thread
from collections.abc import Callable
from contextlib import suppress

from .._functions import log_failure
from .._signals import ThreadSignal

_LINGER_SECONDS = 30


class Workers:
    """Up to `most` threads, or greenlets where `threading` is patched, that call `work` while `has_work`.

    They start when needed and end when idle. Nothing here takes a lock, so a finalizer can call `wake`.
    """

    def __init__(self, has_work: Callable[[], bool], work: Callable[[], None], most: int) -> None:
        self._has_work, self._work, self._most = has_work, work, most
        self._all: set[ThreadSignal] = set()
        self._idle: list[ThreadSignal] = []
        self._group = 0

    def wake(self) -> None:
        """Sees to it that one of them will look for work."""
        for signal in self._idle[-1:]:
            signal.set()
            return
        first = ThreadSignal()
        if self._all and (len(self._all) >= self._most or first.group != self._group):
            return
        try:
            self._group = first.group
            self._all.add(first)
            self._idle.append(first)
            _thread.start_new_thread(self._run, (first,))
        except BaseException:
            self._all.discard(first)
            self._stop_idling(first)
            raise

    def _run(self, first: ThreadSignal) -> None:
        try:
            self._stop_idling(first)
            while self._has_work() or self._sleep():
                try:
                    self._work()
                except Exception:
                    log_failure("a call to a store failed")
        finally:
            self._all.discard(first)
        if self._has_work():
            self.wake()

    def _sleep(self) -> bool:
        """Returns False if it was not needed for long."""
        signal = ThreadSignal()
        self._idle.append(signal)
        is_woken = self._has_work() or signal.block(_LINGER_SECONDS)
        self._stop_idling(signal)
        # The last greenlet stays, since the thread of a renewal's or a batch's timer could not start another.
        return is_woken or (self._group != 0 and len(self._all) == 1)

    def _stop_idling(self, signal: ThreadSignal) -> None:
        with suppress(ValueError):
            self._idle.remove(signal)
