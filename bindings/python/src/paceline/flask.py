"""Limits for Flask: call `init_app(app)` once, and use `rate_limit(...)` on a view or in `before_request`."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import isroutine
from typing import Any, Protocol, TypeVar, Unpack, overload
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, abort, current_app, request, request_started

from ._base import BaseLimiter
from ._decorated import note_decorated, skips_its_limit
from ._errors import bad_argument
from ._signals import block_on
from .http._calls import result_of
from .http._clients import Framework
from .http._exchange import Exchange
from .http._limiter_route import LimitOptions
from .http._middleware import guard_for
from .http._named import NamedLimiters
from .http._wsgi import WSGI, serve

__all__ = ["init_app", "rate_limit"]

View = TypeVar("View", bound=Callable[..., Any])

_EXCHANGE = "paceline.exchange"
_FLASK = Framework(
    lambda request: WSGI.peer(request.environ),
    lambda request, name: WSGI.header(request.environ, name),
    lambda request: WSGI.user(request.environ),
)


class RateLimit(Protocol):
    """A view's decorator, and a function for `before_request`."""

    @overload
    def __call__(self) -> Any: ...
    @overload
    def __call__(self, view: View, /) -> View: ...


def init_app(app: Flask) -> None:
    """Lets the application's limits see its responses, to their last byte."""
    if not isinstance(app, Flask):
        raise bad_argument("the application", "a Flask; its blueprints need no call of their own", app)
    if "paceline" in app.extensions:
        return
    wsgi_app = app.extensions["paceline"] = app.wsgi_app

    def with_limits(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        exchange = environ[_EXCHANGE] = Exchange()
        return serve(wsgi_app, environ, start_response, exchange)

    app.wsgi_app = with_limits  # type: ignore[method-assign]


def rate_limit(
    limiter: NamedLimiters | BaseLimiter, name: str | None = None, /, **options: Unpack[LimitOptions]
) -> RateLimit:
    """Applies `(limiters, "name")`, or any limiter. Callbacks get the request, and a refusal is `abort(429)`."""
    guard = guard_for(limiter, name, _FLASK, options, may_be_async=False)

    def admit() -> Any:
        exchange: Exchange | None = request.environ.get(_EXCHANGE)
        if exchange is None:
            raise RuntimeError("rate_limit() needs paceline.flask.init_app(app) to be called on the application")
        admission = block_on(guard.admit(request, blocks=True))
        if admission is None:
            return None
        if admission.respond:
            response = block_on(result_of(admission.respond(request, admission.lease), blocks=True))
            return current_app.make_response(response)
        exchange.add(admission)
        return None if admission.lease else abort(admission.status)

    def limit(view: Any = None, /) -> Any:
        if view is None:
            return None if _is_automatic_preflight() else admit()
        if not isroutine(view):
            raise bad_argument("the view", "a function; for a class, use `decorators`, and else `before_request`", view)

        @wraps(view)
        def limited(*args: Any, **kwargs: Any) -> Any:
            refusal = admit()
            return current_app.ensure_sync(view)(*args, **kwargs) if refusal is None else refusal

        note_decorated(view)
        return limited

    return limit


def _is_automatic_preflight() -> bool:
    """It has no credentials, so it would use up a stranger's limit. Flask answers it without running the view."""
    is_preflight = request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers
    return is_preflight and getattr(request.url_rule, "provide_automatic_options", False)


@request_started.connect
def _check_order(app: Flask) -> None:
    view = app.view_functions.get(request.endpoint or "")
    if view and skips_its_limit(view, app.view_functions.values()):
        raise RuntimeError(f"the limit must be below the route's decorator on {view.__qualname__}")
