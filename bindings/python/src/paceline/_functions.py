"""Checking and wrapping the functions that callers hand over."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, TypeVar

from ._errors import InputError, bad_argument, bad_option
from ._signals import running_loop

T = TypeVar("T")

Call = partial[Any]
"""A wrapped function, with the arguments of one call."""


def check_function(fn: object) -> None:
    if not callable(fn):
        raise bad_argument("the work to run", "a function", fn)


def check_callback(fn: object, option: str, *parameters: str, may_be_async: bool = False) -> None:
    """Refuses now what would fail, or never run, when it is called back with these parameters."""
    accepted = f"a function of ({', '.join(parameters)})"
    if not callable(fn):
        raise bad_option(option, accepted, fn)
    if not may_be_async:
        refuse_async(fn, f'"{option}"', option=option)
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*parameters)
    except ValueError:
        pass  # Some built-in functions have no signature.
    except TypeError:
        raise bad_option(option, accepted, fn) from None


def refuse_async(fn: object, what: str, code: str = "invalid-option", option: str | None = None) -> None:
    if _is_async(fn):
        message = f"{what} cannot be async, as nothing awaits it; use a def, which may start a task"
        raise InputError(code, message, option)


def _is_async(fn: object) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def _hides_async(fn: Any) -> bool:
    """Whether there is an async function under its decorators."""
    fn = inspect.unwrap(fn, stop=_is_async)
    return _hides_async(fn.func) if isinstance(fn, partial) else _is_async(fn)


def refuse_coroutine(result: T) -> T:
    """Work that has yet to start would run outside the limit."""
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("invalid-request", "a blocking call was given async work; use the call's async form")
    return result


def decorate(fn: Any, run: Callable[[Call], Awaitable[Any]], run_either: Callable[[Call], Any]) -> Any:
    """A function like `fn`. Its calls go to `run` if they are known to return awaitables, else to `run_either`."""
    check_function(fn)
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InputError("invalid-request", "a generator cannot be wrapped; take a lease inside it, in a with block")
    # `partial` would merge the arguments of another into those of the call.
    plain = fn.__call__ if isinstance(fn, partial) else fn
    hides_async, returns_coroutines = _hides_async(fn), False

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await run(partial(plain, *args, **kwargs))

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal returns_coroutines
        # Outside a loop, the decorator over an async function may be one that runs it.
        if returns_coroutines or (hides_async and running_loop()):
            return call_async(*args, **kwargs)
        result = run_either(partial(plain, *args, **kwargs))
        returns_coroutines = inspect.iscoroutine(result)
        return result

    return wraps(fn)(call_async if _is_async(fn) else call)


def log_failure(message: str) -> None:
    """Logs the exception of a callback whose caller is not the one to tell."""
    import logging

    logging.getLogger("paceline").exception(message)
