"""Telling clients apart by who is signed in."""

from collections.abc import Awaitable, Callable

from .._native import key_text
from ._asgi import Scope, resolved
from ._clients import ClientKeys
from ._counter import CounterKey

UserFinder = Callable[[Scope], CounterKey | Awaitable[CounterKey | None] | None]


def signed_in_user(scope: Scope) -> CounterKey | None:
    """The user of Starlette's `AuthenticationMiddleware`. A display name will not do, as it need not be unique."""
    user = scope.get("user")
    if _attribute(user, "is_authenticated"):
        for name in ("identity", "username"):
            if (found := _attribute(user, name)) not in (None, ""):
                return f"{name}:{key_text(found, f'without user=, the {name} of a user')}"
    return None


def _attribute(user: object, name: str) -> object:
    try:
        return getattr(user, name, None)
    except NotImplementedError:  # Starlette's `BaseUser` raises this for what a subclass leaves out.
        return None


async def user_or_address(scope: Scope, find_user: UserFinder, clients: ClientKeys) -> str:
    """A client's key as JavaScript's middleware spells it, so that both count together on a store."""
    user = await resolved(find_user(scope))
    return f"ip:{clients.of(scope)}" if user is None else f"user:{key_text(user, 'the user')}"
