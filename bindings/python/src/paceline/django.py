"""Limits for Django: `rate_limit(...)` is a view's decorator, and also an entry for `MIDDLEWARE`."""

import threading
from collections.abc import AsyncIterator, Callable
from functools import partial, wraps
from typing import Any, TypeVar, Unpack

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.core.exceptions import BadRequest, PermissionDenied, SuspiciousOperation
from django.core.signals import request_finished
from django.http import Http404, HttpResponse
from django.http.response import ResponseHeaders
from django.utils.decorators import sync_and_async_middleware

from ._base import BaseLimiter
from ._decorated import layers, note_decorated
from ._errors import bad_argument
from ._signals import block_on, running_loop
from .http._calls import result_of
from .http._clients import Framework, peer_of_scope
from .http._exchange import Exchange
from .http._guard import Guard
from .http._limiter_route import LimitOptions
from .http._middleware import guard_for
from .http._named import NamedLimiters
from .http._responses import REASONS
from .http._wsgi import WSGI, watched

__all__ = ["middleware", "rate_limit"]

View = TypeVar("View", bound=Callable[..., Any])

_EXCHANGE = "paceline.exchange"
# Django answers these with a 4xx, so they are no failure to a breaker.
_CLIENT_ERRORS = (Http404, PermissionDenied, BadRequest, SuspiciousOperation)

_thread = threading.local()


def rate_limit(
    limiter: NamedLimiters | BaseLimiter, name: str | None = None, /, **options: Unpack[LimitOptions]
) -> Callable[[View], View]:
    """Applies `(limiters, "name")`, or any limiter, to a view that is sync or async. Callbacks get the request."""
    guard = guard_for(limiter, name, Framework(_peer, _header, _user), options)

    def limit(view: Any) -> Any:
        if isinstance(view, type) or not callable(view):
            raise bad_argument("the view", 'a function; on a class, use method_decorator(..., name="dispatch")', view)
        note_decorated(view)
        return _limited(view, guard)

    sync_and_async_middleware(limit)
    return limit


def middleware(get_response: Callable[..., Any]) -> Any:
    """Limits nothing. With it, the limits on views also see the responses that Django makes of exceptions."""
    return _limited(get_response, None)


sync_and_async_middleware(middleware)


def _limited(view: Callable[..., Any], guard: Guard | None) -> Any:
    is_async = iscoroutinefunction(view) or _is_of_async_class(view)

    async def answer(exchange: Exchange, request: Any, *args: Any, **kwargs: Any) -> Any:
        if guard and (admission := await guard.admit(request, blocks=not is_async)):
            if admission.respond:
                return await result_of(admission.respond(request, admission.lease), blocks=not is_async)
            exchange.add(admission)
            if not admission.lease:
                reason = REASONS[admission.status]
                return HttpResponse(reason, "text/plain; charset=utf-8", admission.status)
        return await view(request, *args, **kwargs) if is_async else view(request, *args, **kwargs)

    async def limited_async(request: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(request, "META"):
            raise bad_argument("the view's first argument", "the request; on a method, use method_decorator", request)
        # The outermost limit sees the response for all.
        if (exchange := request.META.get(_EXCHANGE)) is not None:
            return await answer(exchange, request, *args, **kwargs)
        exchange = request.META[_EXCHANGE] = Exchange()
        try:
            response = await answer(exchange, request, *args, **kwargs)
            if exchange and response is not None:
                response = await _with_headers(response, exchange, not is_async)
            await _end_with(response, exchange, is_async)
        except Exception as error:
            exchange.end(None if isinstance(error, _CLIENT_ERRORS) else error)
            raise
        except BaseException as error:
            # Django cancels a request whose client has left, but a sync view runs on. This waits behind it.
            await _on_request_thread(is_async, exchange.end, error)
            raise
        finally:
            del request.META[_EXCHANGE]
        return response

    def limited(request: Any, /, *args: Any, **kwargs: Any) -> Any:
        return block_on(limited_async(request, *args, **kwargs))

    return wraps(view)(limited_async if is_async else limited)


def _is_of_async_class(view: object) -> bool:
    """An async class has a plain `dispatch` that returns a coroutine. `method_decorator` passes it in a `partial`."""
    methods = (layer.func for layer in layers(view) if isinstance(layer, partial))
    return any(getattr(getattr(method, "__self__", None), "view_is_async", False) for method in methods)


def _peer(request: Any) -> str | None:
    is_told = "REMOTE_ADDR" in request.META or not hasattr(request, "scope")
    return WSGI.peer(request.META) if is_told else peer_of_scope(request.scope)


def _header(request: Any, name: str) -> str:
    return WSGI.header(request.META, name)


def _user(request: Any) -> object:
    # `request.user` is lazy, and reads the database.
    return sync_to_async(_user_id)(request) if running_loop() else _user_id(request)


def _user_id(request: Any) -> object:
    user = getattr(request, "user", None)
    return user.pk if user is not None and user.is_authenticated else None


async def _with_headers(response: Any, exchange: Exchange, blocks: bool) -> Any:
    if not response.streaming:
        response = _copy_of(response)
    for name, value in (await exchange.start(response.status_code, response.items(), blocks)).items():
        if value is None:
            del response[name]
        else:
            response[name] = value
    return response


def _copy_of(response: Any) -> Any:
    """A view may give one response to every client. `copy.copy` refuses a template that is not rendered yet."""
    copy = object.__new__(type(response))
    vars(copy).update(vars(response), headers=ResponseHeaders(response.headers))
    return copy


async def _on_request_thread(is_async: bool, act: Callable[[Any], None], argument: object) -> None:
    """Under ASGI too, Django runs all of a request's sync code on one thread."""
    if is_async:
        await sync_to_async(act)(argument)
    else:
        act(argument)


async def _end_with(response: Any, exchange: Exchange, is_async: bool) -> None:
    if not (exchange.is_open and getattr(response, "streaming", False)):
        return exchange.end()
    response._resource_closers.insert(0, exchange.end)
    # A file must stay one, for the server to send it itself.
    if getattr(response, "file_to_stream", None) is None:
        watch = _watched_async if response.is_async else watched
        response.streaming_content = watch(response.streaming_content, exchange)
    await _on_request_thread(is_async, _end_with_request, exchange)


def _end_with_request(exchange: Exchange) -> None:
    """Django does not close a response that middleware has replaced, or whose client left before it began."""
    _thread.exchanges = [*(other for other in getattr(_thread, "exchanges", ()) if other.is_open), exchange]


def _finish_request(sender: object, **_: object) -> None:
    # With no sender, a response has been closed that is not the server's.
    if sender is not None:
        for exchange in vars(_thread).pop("exchanges", ()):
            exchange.end()


request_finished.connect(_finish_request)


async def _watched_async(chunks: AsyncIterator[bytes], exchange: Exchange) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            yield chunk
    except BaseException as error:
        exchange.end(error)
        raise
    exchange.end()
