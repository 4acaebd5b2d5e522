"""Takes the steps that the engine gives a ticket, for threads and tasks alike.

The engine has every rule: whom to ask and when, timeouts, closing and order. If this is interrupted, the
ticket gives up its place and hands back what it has.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from ._native import Call, Lease, Ticket
from ._signals import NewSignal, TaskSignal, ThreadSignal, block_on, run_on_own_loop

if TYPE_CHECKING:
    import asyncio

    from ._own import StandIn

GivesUp = Callable[[Lease | None], bool]
"""Whether to leave the ticket unanswered rather than wait. It gets a peek at the member to be asked, if any."""

# Other threads can leave a waiter stuck without waking it.
_RECHECK_SECONDS = 0.05


def drive_in_task(ticket: Ticket, *, can_wait: bool = True) -> Coroutine[Any, Any, None]:
    return _drive(ticket, TaskSignal, "acquire" if can_wait else "attempt")


def drive_blocking(ticket: Ticket, *, can_wait: bool = True, gives_up: GivesUp | None = None) -> None:
    if not ticket.is_answered:
        for link in (links := ticket.limiter._stores):
            link.check_can_block()
        if links and not gives_up and ticket.ask_store():
            return
        block_on(_drive(ticket, ThreadSignal, "acquire_blocking" if can_wait else "attempt", gives_up=gives_up))


async def _drive(
    ticket: Ticket,
    new_signal: NewSignal,
    method: str,
    asked: tuple[StandIn, Awaitable[Lease]] | None = None,
    gives_up: GivesUp | None = None,
) -> None:
    """`method` is the one to call on members of one's own. `asked` is one that has yet to answer."""
    pending: asyncio.Future[Lease] | None = None
    is_stuck = False
    sent: Call | None = None
    try:
        while True:
            if asked:
                import asyncio

                (member, answer), asked = asked, None
                pending = asyncio.ensure_future(answer)
                pending.add_done_callback(lambda _: ticket.wake())
                # One turn lets a member that is ready answer.
                await asyncio.sleep(0)
                if not pending.done() and member.is_short_for(ticket.request()):
                    ticket.note_blocked()
            if pending and pending.done():
                answered, pending = pending, None
                ticket.reply(answered.result())

            signal = new_signal()
            step, detail = ticket.step(signal.set, signal.group)
            # Once a member is asked, a peek at the whole chain would count what the ticket has reserved.
            if gives_up and step == "ask" and gives_up(detail._peek_record(ticket.request())):
                return
            if gives_up and step == "wait" and (sent is None or sent.is_heard):
                if is_stuck:
                    return
                # One more step shows that the slot which seems lacking was not just given to this ticket.
                if is_stuck := gives_up(None):
                    continue
                detail = _RECHECK_SECONDS if detail is None else min(detail, _RECHECK_SECONDS)
            is_stuck = False
            if step == "wait":
                await signal.wait(detail)
            elif step == "done":
                return
            elif step == "send":
                sent = detail
                detail.send(new_signal is ThreadSignal)
            elif step == "cancel-ask":
                _give_up(pending)
                pending = None
            elif not isawaitable(answer := detail.ask(method, ticket)) or method == "attempt":
                ticket.reply(answer)
            elif new_signal is TaskSignal:
                asked = detail, answer
            else:
                return run_on_own_loop(_drive(ticket, TaskSignal, method, (detail, answer)))
    finally:
        _give_up(pending)


def _give_up(pending: asyncio.Future[Lease] | None) -> None:
    """Cancels a member's wait. If it grants all the same, it gets its permits straight back."""

    def hand_back(task: asyncio.Future[Lease]) -> None:
        if not task.cancelled() and task.exception() is None and isinstance(late := task.result(), Lease):
            late.refund()

    if pending is not None and not pending.get_loop().is_closed():
        pending.cancel()
        pending.add_done_callback(hand_back)
