"""One limit on one route, as the adapters see it, whether it is a named limiter or any other."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, Protocol

from .._base import BaseLimiter
from .._decorated import check_fastapi_apps
from .._errors import bad_argument
from .._native import Lease
from ._responses import ResponseStart

_LEASES = "paceline.leases"


class Admission(Protocol):
    """A limit's answer to a request, with what to send."""

    @property
    def lease(self) -> Lease: ...
    @property
    def headers(self) -> dict[str, str]: ...
    @property
    def status(self) -> int:
        """That of a refusal."""

    @property
    def respond(self) -> Callable[[Any, Lease], Any] | None:
        """Makes the response, if it is a refusal and the limit has its own."""

    @property
    def needs_review(self) -> bool: ...
    def review(self, response: ResponseStart) -> None: ...
    async def review_async(self, response: ResponseStart) -> None: ...


class Guard:
    def __init__(self, limiter: str | BaseLimiter, decide: Callable[[Any, bool], Awaitable[Admission | None]]) -> None:
        self._limiter, self._decide = limiter, decide
        check_fastapi_apps()

    async def admit(self, request: Any, blocks: bool) -> Admission | None:
        """None means that the request has no limit. With `blocks` it never suspends."""
        admission = await self._decide(request, blocks)
        if admission and admission.lease:
            state = _state_of(request)
            # A copy of a scope shares its values with the original, so this one is never changed.
            state[_LEASES] = ((self._limiter, admission.lease), *state.get(_LEASES, ()))
        return admission


def lease_of(request: Any, limiter: str | BaseLimiter | None = None) -> Lease | None:
    """The lease that a request has from this limiter, or else from its innermost limit. None if it has none.

    `request` is a scope, an environ, or the request of Starlette, FastAPI, Flask or Django.
    """
    if not isinstance(limiter, str | BaseLimiter | None):
        raise bad_argument("the limiter", "a limiter, or the name of one", limiter)
    wanted = plain_name(limiter) if isinstance(limiter, str) else limiter
    return next((lease for of, lease in _state_of(request).get(_LEASES, ()) if wanted in (None, of)), None)


def plain_name(name: str) -> str:
    return name.strip().removeprefix("throttle:").strip()


def _state_of(request: Any) -> MutableMapping[str, Any]:
    if isinstance(request, dict):
        return request
    for name in ("scope", "META", "environ"):
        if isinstance(state := getattr(request, name, None), dict):
            return state
    if isinstance(request, MutableMapping):
        return request
    raise bad_argument("the request", "a scope, an environ or a framework's request", request)
