"""Finds the routes of a FastAPI application that look limited and are not."""

from collections.abc import Iterable, Iterator
from functools import cache, partial, wraps
from typing import Any

from fastapi import FastAPI, routing
from starlette.types import ASGIApp, Receive, Scope, Send

from ._base import BaseLimiter
from ._decorated import skips_its_limit
from ._errors import InputError
from .http._asgi import Guarded, Throttle

_ASKING = ("attempt", "attempt_async", "acquire", "acquire_blocking", "wait", "wait_blocking")
_ADAPTERS = ("paceline.fastapi", "paceline.flask", "paceline.django")


@cache
def check_every_app() -> None:
    """A limit that is in the wrong place never learns of its application, so the check goes on the class."""
    build = FastAPI.build_middleware_stack

    @wraps(build)
    def build_checked(self: FastAPI) -> ASGIApp:
        return _Checked(build(self), self)

    FastAPI.build_middleware_stack = build_checked  # type: ignore[method-assign]


class _Checked:
    """Checks the routes at start-up, or at the first request if the server has no lifespan events."""

    def __init__(self, app: ASGIApp, owner: FastAPI) -> None:
        self.app = app
        self._unchecked: FastAPI | None = owner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._unchecked:
            try:
                _check_routes(self._unchecked)
            except InputError as error:
                if scope["type"] == "lifespan":
                    # A server takes a bare exception to mean that the application has no lifespan, and goes on.
                    await receive()
                    await send({"type": "lifespan.startup.failed", "message": str(error)})
                raise
            self._unchecked = None
        await self.app(scope, receive, send)


def _check_routes(app: Any) -> None:
    routes = list(_routes_in(app.routes))
    handlers = [getattr(route, "endpoint", None) for route in routes]
    for route, handler in zip(routes, handlers, strict=True):
        for mistake in _mistakes(route, handler, handlers):
            advice = "use Depends(paceline.fastapi.rate_limit(...))"
            raise InputError("invalid-option", f"the route {route.path} is not limited, as {mistake}: {advice}")


def _routes_in(routes: Iterable[Any]) -> Iterator[Any]:
    # Where FastAPI lacks this function, it copies the routes of an included router into the list.
    for route in getattr(routing, "iter_route_contexts", iter)(routes):
        yield route
        yield from _routes_in(getattr(route, "routes", ()))


def _mistakes(route: Any, handler: object, handlers: list[Any]) -> Iterator[str]:
    if skips_its_limit(handler, handlers):
        yield "its limit is a decorator above the route's"
    if _is_guarded(getattr(route, "original_route", route)) and not _is_guarded(route):
        yield "include_router drops its middleware"
    if dependant := getattr(route, "dependant", None):
        yield from _mistakes_in(dependant)


def _mistakes_in(dependant: Any) -> Iterator[str]:
    call = dependant.call.func if isinstance(dependant.call, partial) else dependant.call
    if isinstance(getattr(call, "__self__", None), BaseLimiter) and call.__name__ in _ASKING:
        yield f"Depends(limiter.{call.__name__}) never answers with a 429"
    for field in (*dependant.query_params, *dependant.body_params):
        if any(_is_limit(value) for value in (field.field_info.default, *field.field_info.metadata)):
            yield f'the limit in the parameter "{field.name}" is not in Depends'
    for inner in dependant.dependencies:
        yield from _mistakes_in(inner)


def _is_limit(value: object) -> bool:
    return isinstance(value, Throttle) or getattr(value, "__module__", None) in _ADAPTERS


def _is_guarded(app: object) -> bool:
    return app is not None and (isinstance(app, Guarded) or _is_guarded(getattr(app, "app", None)))
