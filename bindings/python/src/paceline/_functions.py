"""Checking and wrapping the functions that callers hand over."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial, wraps
from types import FunctionType
from typing import Any, TypeVar

from ._errors import InputError, bad_argument, bad_option
from ._signals import running_loop

T = TypeVar("T")

Call = partial[Any]
"""A wrapped function, with the arguments of one call."""
Context = AbstractAsyncContextManager[Any]

# Every function that `asynccontextmanager` makes has this code, whatever it decorates.
_ASYNC_CONTEXT_CODE = asynccontextmanager(aiter).__code__


def check_function(fn: object) -> None:
    if not callable(fn):
        raise bad_argument("the work to run", "a function", fn)


def check_work(fn: object) -> None:
    """A generator's body would start only after its run has ended."""
    if type(fn) is FunctionType:
        # `run` checks on every call, and `inspect` is slow.
        is_generator = bool(fn.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR))
    else:
        check_function(fn)
        forms = (fn, type(fn).__call__)
        is_generator = any(inspect.isgeneratorfunction(form) or inspect.isasyncgenfunction(form) for form in forms)
    if is_generator:
        raise InputError(
            "invalid-request", "a generator cannot be wrapped or run; take a lease inside it, in a with block"
        )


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


def _starts_later(fn: object) -> bool:
    """Whether its work starts only when a call is awaited, or entered with `async with`."""
    return _is_async(fn) or getattr(fn, "__code__", None) is _ASYNC_CONTEXT_CODE


def _hides_async(fn: Any) -> bool:
    """Whether there is an async function or an `asynccontextmanager` under its decorators."""
    fn = inspect.unwrap(fn, stop=_starts_later)
    return _hides_async(fn.func) if isinstance(fn, partial) else _starts_later(fn)


def refuse_coroutine(result: T) -> T:
    """Work that has yet to start would run outside the limit."""
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("invalid-request", "a blocking call was given async work; use the call's async form")
    return result


class Enterable(Coroutine[Any, Any, Any]):
    """A call that has yet to start, and may be for `async with` rather than `await`.

    The OpenAI SDK's `with_streaming_response.create` is, though it looks like the plain `create`. So are aiohttp's
    requests. In all else this passes for its coroutine, even with `inspect`.
    """

    __slots__ = ("_context", "_coroutine", "_enter")

    def __init__(self, coroutine: Coroutine[Any, Any, Any], enter: Callable[[], Context]) -> None:
        self._coroutine, self._enter = coroutine, enter

    def __getattribute__(self, name: str) -> Any:
        is_coroutines = name in ("__class__", "__name__", "__qualname__") or name.startswith("cr_")
        return getattr(self._coroutine, name) if is_coroutines else object.__getattribute__(self, name)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def send(self, value: Any, /) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __aenter__(self) -> Awaitable[Any]:
        self._coroutine.close()
        self._context = self._enter()
        return self._context.__aenter__()

    def __aexit__(self, *error: Any) -> Awaitable[bool | None]:
        return self._context.__aexit__(*error)


class AssumedAsync(Enterable):
    """A call that is only taken to be async, which says nothing of the function's later calls."""

    __slots__ = ()


def decorate(
    fn: Any, run: Callable[[Call], Awaitable[Any]], enter: Callable[[Call], Context], run_either: Callable[[Call], Any]
) -> Any:
    """A function like `fn`. Its calls go to `run` or `enter` if they are known to be async, else to `run_either`."""
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(decorate(fn.__func__, run, enter, run_either))
    check_work(fn)
    # `partial` would merge the arguments of another into those of the call.
    plain = fn.__call__ if isinstance(fn, partial) else fn
    hides_async, returns_coroutines, is_enterable = _hides_async(fn), False, False

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await run(partial(plain, *args, **kwargs))

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal returns_coroutines, is_enterable
        bound = partial(plain, *args, **kwargs)
        # Outside a loop, the decorator over an async function may be one that runs it.
        if is_enterable or (hides_async and running_loop()):
            return Enterable(call_async(*args, **kwargs), partial(enter, bound))
        if returns_coroutines:
            return call_async(*args, **kwargs)
        result = run_either(bound)
        if type(result) is not AssumedAsync:
            returns_coroutines, is_enterable = inspect.iscoroutine(result), type(result) is Enterable
        return result

    return wraps(fn)(call_async if _is_async(fn) else call)


def as_enterable(
    made: object, coroutine: Coroutine[Any, Any, T], enter: Callable[[], Context]
) -> Coroutine[Any, Any, T]:
    """The coroutine that awaits what a call has `made`. It can be entered instead, if that can."""
    if type(made) is AssumedAsync:
        return AssumedAsync(coroutine, enter)
    return Enterable(coroutine, enter) if hasattr(made, "__aenter__") else coroutine


def log_failure(message: str) -> None:
    """Logs the exception of a callback whose caller is not the one to tell."""
    import logging

    logging.getLogger("paceline").exception(message)
