"""Answering through ASGI."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_BODIES = {429: b"Too Many Requests", 503: b"Service Unavailable"}
_REMAINING = b"x-ratelimit-remaining"


@dataclass(frozen=True, slots=True)
class ResponseStart:
    """What is known of a response before its body."""

    status: int
    headers: Mapping[str, str]
    """By their names in lower case."""


def read_start(message: Message) -> ResponseStart:
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in message.get("headers", ())}
    return ResponseStart(message["status"], headers)


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


async def refuse(scope: Scope, send: Send, headers: Mapping[str, str], status: int = 429) -> None:
    if scope["type"] == "websocket":
        # Before the handshake, servers turn this into a 403.
        return await send({"type": "websocket.close", "code": 1013})
    body = _BODIES[status]
    fields = _encoded({**headers, "content-type": "text/plain; charset=utf-8", "content-length": str(len(body))})
    await send({"type": "http.response.start", "status": status, "headers": fields})
    await send({"type": "http.response.body", "body": body})


def with_headers(start: Message, headers: Mapping[str, str]) -> Message:
    """Adds rate headers to a response. Where a limit further in has written its own, the tighter ones stay."""
    ours = _encoded(headers)
    theirs = list(start.get("headers", ()))
    if _remaining(theirs) <= _remaining(ours):
        ours = [field for field in ours if not _is_legacy(field[0])]
    else:
        theirs = [field for field in theirs if not _is_legacy(field[0])]
    return {**start, "headers": theirs + ours}


def _encoded(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]


def _is_legacy(name: bytes) -> bool:
    return name.lower() in (b"x-ratelimit-limit", _REMAINING, b"x-ratelimit-reset")


def _remaining(fields: list[tuple[bytes, bytes]]) -> float:
    return min((float(value) for name, value in fields if name.lower() == _REMAINING and value.isdigit()), default=1e99)
