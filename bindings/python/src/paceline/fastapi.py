"""Limits as FastAPI dependencies: call `init_app(app)` once, and put `Depends(rate_limit(...))` where they apply."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Unpack, cast
from uuid import UUID

from fastapi import FastAPI, HTTPException, WebSocketException, params
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ._base import BaseLimiter
from ._decorated import check_fastapi_apps
from ._errors import bad_argument
from ._native import Lease
from .http._asgi import can_answer, serve, started
from .http._calls import result_of
from .http._clients import Framework, header_of_scope, peer_of_scope
from .http._exchange import Exchange
from .http._limiter_route import LimitOptions
from .http._middleware import guard_for
from .http._named import NamedLimiters
from .http._responses import REASONS
from .http._users import signed_in_user

__all__ = ["RateLimited", "init_app", "rate_limit", "user_of"]

_EXCHANGE = "paceline.exchange"
_FOR_ERRORS = "paceline.exchanges"
_USER = "paceline.user"


class RateLimited(HTTPException):
    """A 429, or a 503 if a store has failed. Whatever answers it gets the rate headers."""

    def __init__(self, status: int, lease: Lease) -> None:
        super().__init__(status, REASONS[status])
        self.lease = lease


class _Answered(HTTPException):
    """Carries a limit's own `response` out of the dependency."""

    def __init__(self, response: Response) -> None:
        super().__init__(429)
        self.response = response


def init_app(app: FastAPI) -> None:
    """Lets the application's limits see its responses, which a dependency alone cannot."""
    if not isinstance(app, FastAPI):
        raise bad_argument("the application", "a FastAPI; its routers need no call of their own", app)
    if app.middleware_stack is not None:
        raise RuntimeError("call init_app(app) before the application starts")
    if _Answered in app.exception_handlers:
        return
    check_fastapi_apps()
    app.add_exception_handler(_Answered, _own_response)
    build = app.build_middleware_stack

    def build_with_limits() -> ASGIApp:
        # Next to the routes, so that middleware that answers early, as on a timeout, does not end a lease.
        others, app.user_middleware = app.user_middleware, [*app.user_middleware, Middleware(_AroundRoutes)]
        try:
            return _AroundErrors(build())
        finally:
            app.user_middleware = others

    app.build_middleware_stack = build_with_limits  # type: ignore[method-assign]


def rate_limit(
    limiter: NamedLimiters | BaseLimiter, name: str | None = None, /, **options: Unpack[LimitOptions]
) -> Callable[..., Awaitable[Any]]:
    """A dependency that applies `(limiters, "name")`, or any limiter. Its value is the lease, or None if skipped.

    Callbacks get the `Request` or the `WebSocket`. `user` may also be `Depends(current_user)`, which then runs first.
    """
    signs_in: object = options.get("user")
    if is_injected := isinstance(signs_in, params.Depends):
        options["user"] = lambda connection: _id_of(connection.scope[_USER])
    guard = guard_for(limiter, name, Framework(peer_of_scope, header_of_scope, _default_user), options)

    # With no positional parameter, use as a decorator is an error.
    async def use_in_depends(*, connection: HTTPConnection) -> Any:
        exchange: Exchange | None = connection.scope.get(_EXCHANGE)
        if exchange is None:
            raise RuntimeError("rate_limit() needs paceline.fastapi.init_app(app) to be called on the application")
        admission = await guard.admit(connection, blocks=False)
        if admission is None:
            return None
        if not admission.lease and not can_answer(connection.scope):
            raise WebSocketException(1013)
        if admission.respond:
            raise _Answered(await result_of(admission.respond(connection, admission.lease), blocks=False))
        exchange.add(admission)
        if not admission.lease:
            raise RateLimited(admission.status, admission.lease)
        return admission.lease

    async def use_in_depends_after_user(*, connection: HTTPConnection, user: Annotated[Any, signs_in]) -> Any:
        connection.scope[_USER] = user
        return await use_in_depends(connection=connection)

    return use_in_depends_after_user if is_injected else use_in_depends


def user_of(request: HTTPConnection) -> Any:
    """For a limit's callbacks: what `user=Depends(...)` gave, or else `request.state.user`, or else None."""
    if not isinstance(request, HTTPConnection):
        raise bad_argument("the request", "a Request or a WebSocket", request)
    return request.scope.get(_USER, request.scope.get("state", {}).get("user"))


def _default_user(connection: HTTPConnection) -> object:
    user = connection.scope.get("state", {}).get("user")
    return signed_in_user(connection.scope) if user is None else _id_of(user)


def _id_of(user: Any) -> Any:
    if user is None or isinstance(user, str | int | UUID):
        return user
    for name in ("id", "sub"):
        if name in user if isinstance(user, Mapping) else hasattr(user, name):
            return user[name] if isinstance(user, Mapping) else getattr(user, name)
    raise bad_argument(
        "the signed-in user", 'an id, something with an "id" or a "sub", or None; or else give user=', user
    )


async def _own_response(_: HTTPConnection, error: Exception) -> Response:
    return cast(_Answered, error).response


class _AroundRoutes:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        exchange = scope[_EXCHANGE] = Exchange()
        scope[_FOR_ERRORS].append(exchange)
        await serve(self.app, scope, receive, send, exchange)


class _AroundErrors:
    """The 500 for an uncaught exception comes from outside all middleware."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchanges: list[Exchange] = []
        scope[_FOR_ERRORS] = exchanges

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] >= 500:
                for exchange in exchanges:
                    if exchange.status is None and not exchange.is_open:
                        message = await started(message, exchange)
            await send(message)

        await self.app(scope, receive, send_with_headers)
