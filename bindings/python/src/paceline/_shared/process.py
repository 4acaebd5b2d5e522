"""What becomes of shared limiters when the process forks or exits."""

import atexit
import sys
from functools import cache

from .._runtime import fork_hooks
from .._signals import ThreadSignal, block_on
from .link import links
from .store import stores


@cache
def watch_process() -> None:
    atexit.register(_before_exit)
    fork_hooks.append(_after_fork)
    _finish_with_child()


def _finish_with_child(_: object = None) -> None:
    """A child of `multiprocessing` ends without `atexit`."""
    if (helpers := sys.modules.get("multiprocessing.util")) and sys.modules["multiprocessing"].parent_process():
        helpers.Finalize(None, _before_exit, exitpriority=0)


def _before_exit() -> None:
    """Gives back what the process still has, and stays until the stores have heard or have timed out."""
    for runtime in {link.runtime() for link in list(links)}:
        if runtime:
            runtime.give_back_to_stores()
    for store in list(stores):
        store._before_exit()
    for link in list(links):
        if link.store._can_block:
            block_on(link.drained(ThreadSignal))


def _after_fork() -> None:
    for link in list(links):
        link.forget_calls()
    for store in list(stores):
        store._after_fork()
    # It has yet to start its child, and will then forget the finalizers so far.
    if helpers := sys.modules.get("multiprocessing.util"):
        helpers.register_after_fork(helpers, _finish_with_child)
