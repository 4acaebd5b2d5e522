"""Middleware for any ASGI or WSGI application."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from .._base import BaseLimiter
from .._errors import bad_argument, bad_option
from .._signals import block_on
from . import _wsgi
from ._asgi import App, Guarded
from ._calls import result_of
from ._clients import Framework
from ._exchange import Exchange
from ._guard import Guard, plain_name
from ._limiter_route import LimiterRoute, LimitOptions, check_callbacks
from ._named import NamedLimiters
from ._users import ASGI

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment


def guard_for(
    limiter: NamedLimiters | BaseLimiter,
    name: str | None,
    framework: Framework,
    options: LimitOptions,
    *,
    may_be_async: bool = True,
    by_address: bool = False,
) -> Guard:
    """Reads the arguments that every adapter takes."""
    check_callbacks(options, may_be_async)
    if isinstance(limiter, BaseLimiter):
        if name is not None:
            raise bad_option("name", "left out, unless the limiter is what named_limiters() returns", name)
        return Guard(limiter, LimiterRoute(limiter, framework, options, by_address).decide_async)
    if not isinstance(limiter, NamedLimiters):
        accepted = 'a limiter, or named_limiters() and then a name; give a Limit to their define("name", ...)'
        raise bad_option("limiter", accepted, limiter)
    if not isinstance(name, str):
        raise bad_option("name", "that of a limiter that has been defined", name)
    given: dict[str, Any] = dict(options)
    for option in given.keys() - {"cost", "skip", "user"}:
        raise bad_option(option, "left out: a named limiter has its options in named_limiters() and its Limit", None)
    return Guard(plain_name(name), limiter._route(name, framework, **given).decide_async)


class RateLimitMiddleware(Guarded):
    """ASGI middleware that applies `(limiters, "name")`, or any limiter, and holds its lease until the response ends.

    Callbacks get the scope. With neither `key` nor `user`, the key of a limiter in memory is the bare address.
    """

    def __init__(
        self, app: App, limiter: NamedLimiters | BaseLimiter, name: str | None = None, **options: Unpack[LimitOptions]
    ) -> None:
        by_address = isinstance(limiter, BaseLimiter) and not (
            limiter._stores or options.get("key") or options.get("user")
        )
        super().__init__(app, guard_for(limiter, name, ASGI, options, by_address=by_address))


class WSGIRateLimitMiddleware:
    """The same for WSGI. Callbacks get the environ, and the default user is its `REMOTE_USER`."""

    def __init__(
        self,
        app: WSGIApplication,
        limiter: NamedLimiters | BaseLimiter,
        name: str | None = None,
        **options: Unpack[LimitOptions],
    ) -> None:
        if not callable(app):
            raise bad_argument("the application", "a WSGI application", app, "invalid-option")
        self.app = app
        self._guard = guard_for(limiter, name, _wsgi.WSGI, options, may_be_async=False)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        admission = block_on(self._guard.admit(environ, blocks=True))
        if admission is None:
            return self.app(environ, start_response)
        if admission.lease:
            return _wsgi.serve(self.app, environ, start_response, Exchange(admission))
        if admission.respond:
            response: WSGIApplication = block_on(result_of(admission.respond(environ, admission.lease), blocks=True))
            return response(environ, start_response)
        return _wsgi.refuse(environ, start_response, admission.status, admission.headers)
