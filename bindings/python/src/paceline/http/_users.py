"""Telling clients apart by who is signed in."""

from collections.abc import Awaitable, Callable
from typing import Any

from .._native import address_key, key_text
from ._asgi import Scope
from ._calls import result_of
from ._clients import ClientKeys, Framework, header_of_scope, peer_of_scope
from ._counter import CounterKey
from ._keys import user_key

UserFinder = Callable[[Any], CounterKey | Awaitable[CounterKey | None] | None]


def signed_in_user(scope: Scope) -> CounterKey | None:
    """The user of Starlette's `AuthenticationMiddleware`. A display name will not do, as it need not be unique."""
    user = scope.get("user")
    if _attribute(user, "is_authenticated"):
        for name in ("identity", "username", "id"):
            if (found := _attribute(user, name)) not in (None, ""):
                return key_text(found, f"without user=, the {name} of a user")
    return None


def _attribute(user: object, name: str) -> object:
    try:
        return getattr(user, name, None)
    except NotImplementedError:  # Starlette's `BaseUser` raises this for what a subclass leaves out.
        return None


ASGI = Framework(peer_of_scope, header_of_scope, signed_in_user)


async def find_key(
    request: Any, framework: Framework, user: UserFinder | None, clients: ClientKeys, blocks: bool
) -> str:
    """The signed-in user's key, or else the address's."""
    id = (user or framework.user)(request)
    key = None if id is None else user_key(await result_of(id, blocks))
    return key or address_key(clients.address(request, framework))
