"""Remembers which functions a limit has decorated, so that a framework can tell a route that goes round its limit."""

import sys
from collections.abc import Iterable
from inspect import isfunction
from weakref import WeakSet

_decorated: WeakSet[object] = WeakSet()


def layers(function: object) -> list[object]:
    """A function, and each that its decorators have wrapped."""
    return [] if function is None else [function, *layers(getattr(function, "__wrapped__", None))]


def check_fastapi_apps() -> None:
    """If the program uses FastAPI, a route that looks limited and is not will stop its application at start-up."""
    if "fastapi" in sys.modules:
        from ._fastapi_routes import check_every_app

        check_every_app()


def note_decorated(function: object) -> None:
    check_fastapi_apps()
    _decorated.update(layer for layer in layers(function) if isfunction(layer))


def skips_its_limit(handler: object, handlers: Iterable[object]) -> bool:
    """A route's decorator registers the function below it, so a limit above it never runs."""
    if not isfunction(handler) or handler not in _decorated:
        return False
    # The limited form may have a name of its own, or a route of its own.
    has_kept_its_name = handler.__globals__.get(handler.__name__) is handler
    return not has_kept_its_name and not any(handler in layers(other)[1:] for other in handlers)
