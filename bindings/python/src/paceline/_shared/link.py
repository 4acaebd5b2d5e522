"""Carries the calls of one shared limiter to its store, and times them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet, ref

from .._clock import SECOND
from .._errors import StoreError, quoted
from .._native import Call, Timer, set_timer, start_thread
from .._signals import NewSignal
from .replies import Waiting, all_heard
from .store import Store

if TYPE_CHECKING:
    from .._runtime import Runtime

# A timeout passes in steps, each counted from the end of the last. So a stall uses up one, however long it lasts.
_TIMEOUT_STEPS = 8
# A thread that reads its own reply is deaf to all else, such as `close`, for no longer than this.
_LONGEST_READ = SECOND // 20
# A decision, the refund of a grant that nobody wants, and the repeat of its release.
_ROUNDS_TO_DRAIN = 3
_GIVES_BACK = ("release", "refund", "settle")

links: WeakSet[Link] = WeakSet()


class Listener(Protocol):
    def _report(self, error: StoreError) -> bool:
        """Tells its `store-error` listeners. Returns whether it has any."""


class Link:
    """The runtime keeps it while it can have calls. It keeps neither the runtime nor a limiter."""

    def __init__(self, runtime: Runtime, store: Store, name: str = "") -> None:
        self.store, self.name = store, name
        self.runtime = ref(runtime)
        # Its own limiter, and chains of that, once they are listened to.
        self.audience: WeakSet[Listener] = WeakSet()
        self._logged: set[str] = set()
        self._timer: Timer | None = None
        self._step = 0
        self._member_id = 0
        self._renewal_interval: int | None = None
        self.forget_calls()
        links.add(self)

    def serve_limiter(self, runtime: Runtime, id: int) -> None:
        self.name, self._member_id = runtime.add_link(id, self)
        self.follow_definition(runtime)

    def follow_definition(self, runtime: Runtime) -> None:
        """A change may have given the limiter slots to renew, or taken them away."""
        self._renewal_interval = runtime.renewal_interval(self._member_id)

    def forget_calls(self) -> None:
        self.unheard: dict[Call, Waiting] = {}
        self._last_return: Call | None = None
        self._is_renewing = False

    def check_can_block(self) -> None:
        if not self.store._can_block:
            raise RuntimeError(
                "a store on an asyncio client cannot serve a blocking call: await the call's async form, "
                "such as attempt_async(), or give the store a client that blocks"
            )

    def send(self, call: Call, is_blocking: bool) -> None:
        """The native class calls it, and again if it is interrupted."""
        if call.is_heard:
            return
        self.unheard.setdefault(call, Waiting())
        self._step = call.timeout // _TIMEOUT_STEPS
        self._keep_time()
        if self._renewal_interval and not self._is_renewing:
            self._renew_later()
        if call.kind in _GIVES_BACK:
            self._last_return = call
        elif (earlier := self._last_return) and self._send_after(earlier, call):
            return
        if is_blocking:
            self.store._send_from_thread(call, min(call.timeout, _LONGEST_READ) / SECOND)
        else:
            self.store._send(call)

    def hear(self, call: Call) -> None:
        """The native class calls it once the store has answered, or the call's time has run out."""
        if self._last_return is call:
            self._last_return = None
        try:
            if (error := call.error) and error.code != "unknown-member":
                self._report(error)
        finally:
            if waiting := self.unheard.pop(call, None):
                waiting.end()

    async def drained(self, new_signal: NewSignal) -> None:
        """Waits for the calls that are on their way, and for those that they lead to."""
        # Other threads may go on calling for ever, so there need never be a moment with no call.
        for _ in range(_ROUNDS_TO_DRAIN):
            await all_heard([call for call in list(self.unheard) if not call.is_heard], new_signal)

    def _send_after(self, earlier: Call, call: Call) -> bool:
        """A caller who could not wait for a release still expects the next call to see it."""
        waiting = self.unheard.get(earlier)
        if waiting is None or waiting.is_awaited:
            return False
        waiting.callbacks.append(partial(self.store._send, call))
        return not earlier.is_heard

    def _keep_time(self) -> None:
        """One timer serves all calls. It is the system's, as a store takes real time whatever the limiter's clock."""
        if self._timer is None or not self._timer.is_pending:
            self._timer = set_timer(self._step, self._tick)

    def _tick(self) -> None:
        if self.unheard:
            self._keep_time()
            self.store._when_able_to_read(self._count_step)

    def _count_step(self) -> None:
        late = []
        for call, waiting in list(self.unheard.items()):
            waiting.steps += 1
            if call.is_heard:
                self.unheard.pop(call, waiting).end()
            elif waiting.steps > _TIMEOUT_STEPS:
                late.append(call)

        def time_out() -> None:
            for call in late:
                call.time_out()

        if late and self.store._can_block:
            # A listener may block on this very store, and would stop the timers that must end its wait.
            start_thread(time_out)
        else:
            time_out()

    def _renew_later(self) -> None:
        if (runtime := self.runtime()) and self._renewal_interval:
            try:
                self._is_renewing = True
                runtime.clock.set_timer(self._renewal_interval, self._renew)
            except BaseException:
                self._is_renewing = False
                raise

    def _renew(self) -> None:
        self._is_renewing = False
        runtime = self.runtime()
        if runtime and (runtime.renew_slots(self._member_id) or self.unheard) and not self._is_renewing:
            self._renew_later()

    def _report(self, error: StoreError) -> None:
        told = [listener._report(error) for listener in list(self.audience)]
        if not any(told) and error.code not in self._logged:
            import logging

            self._logged.add(error.code)
            logging.getLogger("paceline").error(
                '%s: %s (%s); listen for "store-error" to see every failure', quoted(self.name), error, error.code
            )
