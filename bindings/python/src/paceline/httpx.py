"""Transports for httpx and httpx2 that wait for a limiter, follow the server's rate headers, and retry."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

from ._errors import bad_option
from ._limiter import Limiter
from ._native import Lease
from ._outbound.bodies import library_of
from ._outbound.styles import Awaiting, Blocking
from ._outbound.throttle import Throttle
from ._request import Duration, Request
from ._retry import RetryPolicy
from ._signals import block_on
from .http.meters import Meter

__all__ = ["AsyncThrottledTransport", "ThrottledTransport", "TransportOptions"]

if TYPE_CHECKING:
    import httpx
    import httpx2

    class _Transport(httpx.BaseTransport, httpx2.BaseTransport): ...  # type: ignore[misc]

    class _AsyncTransport(httpx.AsyncBaseTransport, httpx2.AsyncBaseTransport): ...  # type: ignore[misc]
else:
    # A client calls only a transport's methods, so one class serves both libraries and needs neither.
    _Transport = _AsyncTransport = object


class TransportOptions(TypedDict, total=False):
    request: Callable[[Any], Request | Awaitable[Request | None] | None]
    """Gives the key, cost, plan, priority and queue timeout of the client's request. It is laid over a meter's."""
    on_response: Callable[[Any, Lease], object]
    """Sees every response, retried ones too, and can settle its lease."""
    retry: RetryPolicy | Mapping[str, Any] | bool
    """A policy, or the options of one; 5 attempts by default."""
    idempotent: bool | Callable[[Any], bool | Awaitable[bool]]
    """Whether a call is safe to repeat after a 5xx or a network error. By default its method or meter says."""
    profile: Literal["auto", "openai", "anthropic", "github", "ietf", "stripe", "aws"]
    """Whose headers to read; detected by default."""
    max_pause: Duration
    """The longest that a call waits at a server's request; 5 minutes by default."""


class _Sender:
    """The transport that sends: the given one, or else the usual one of the library that the client uses."""

    def __init__(self, given: object, usual: str, method: str) -> None:
        if given is not None and not hasattr(given, method):
            raise bad_option("transport", f"a transport such as httpx.{usual}()", given)
        self._usual = usual
        self.opened: dict[object, Any] = {} if given is None else {None: given}

    def of(self, request: object) -> Any:
        library = library_of(request)
        found = self.opened.get(None) or self.opened.get(library)
        return found or self.opened.setdefault(library, getattr(library, self._usual)())


class ThrottledTransport(_Transport):
    """For a `Client`. A slot is held until the response's body ends. A refusal raises `LimitError`."""

    def __init__(
        self,
        limiter: Limiter,
        meter: Meter | None = None,
        *,
        transport: Any = None,
        **options: Unpack[TransportOptions],
    ) -> None:
        self._sender = _Sender(transport, "HTTPTransport", "handle_request")
        self._throttle = Throttle(Blocking(), limiter, meter, **options)

    def handle_request(self, request: Any) -> Any:
        return block_on(self._throttle.send(self._sender.of(request), request))

    def close(self) -> None:
        for transport in self._sender.opened.values():
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object, **__: object) -> None:
        self.close()


class AsyncThrottledTransport(_AsyncTransport):
    """The same for an `AsyncClient`, on asyncio. Its callbacks may be async."""

    def __init__(
        self,
        limiter: Limiter,
        meter: Meter | None = None,
        *,
        transport: Any = None,
        **options: Unpack[TransportOptions],
    ) -> None:
        self._sender = _Sender(transport, "AsyncHTTPTransport", "handle_async_request")
        self._throttle = Throttle(Awaiting(), limiter, meter, **options)

    async def handle_async_request(self, request: Any) -> Any:
        return await self._throttle.send(self._sender.of(request), request)

    async def aclose(self) -> None:
        for transport in self._sender.opened.values():
            await transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object, **__: object) -> None:
        await self.aclose()
