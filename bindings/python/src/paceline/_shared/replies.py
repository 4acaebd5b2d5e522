"""Waiting until stores have answered calls. Each wait ends with its call's timeout at the latest."""

from collections.abc import Callable, Sequence

from .._native import Call
from .._signals import NewSignal, TaskSignal, ThreadSignal, block_on, running_loop


class Waiting:
    """What waits for one call."""

    __slots__ = ("callbacks", "is_awaited", "steps")

    def __init__(self) -> None:
        self.callbacks: list[Callable[[], object]] = []
        self.is_awaited = False
        # How much of its timeout has passed.
        self.steps = 0

    def end(self) -> None:
        for callback in self.callbacks:
            callback()


async def all_heard(calls: Sequence[Call], new_signal: NewSignal) -> None:
    for call in calls:
        if waiting := call.link.unheard.get(call):
            signal = new_signal()
            waiting.callbacks.append(signal.set)
            waiting.is_awaited = True
            if not call.is_heard:
                await signal.wait(None)


def block_until_heard(calls: Sequence[Call]) -> None:
    for call in calls:
        call.link.check_can_block()
    block_on(all_heard(calls, ThreadSignal))


async def heard(calls: Sequence[Call]) -> None:
    await all_heard(calls, TaskSignal)


# The native lease calls these, and `heard`.


def block_unless_on_loop(calls: Sequence[Call]) -> None:
    """A lease's act has no result, so it is not worth blocking an event loop for."""
    if running_loop() is None:
        block_until_heard([call for call in calls if call.link.store._can_block])


def renewed_blocking(calls: Sequence[Call]) -> bool:
    block_until_heard(calls)
    return _are_renewed(calls)


async def renewed(calls: Sequence[Call]) -> bool:
    await heard(calls)
    return _are_renewed(calls)


def _are_renewed(calls: Sequence[Call]) -> bool:
    return bool(calls) and all(call.is_renewed for call in calls)
