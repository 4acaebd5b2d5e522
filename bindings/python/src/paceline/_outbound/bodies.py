"""A response's body, which holds its lease until it ends."""

import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from .._native import Ticket
from .._signals import block_on
from .._verdict import ERROR_BODY_LENGTH
from ..http.meters import Watcher
from .styles import Blocking


def library_of(request: object) -> Any:
    """httpx or httpx2, whichever the client uses. Each takes only its own responses and streams."""
    return sys.modules[type(request).__module__.partition(".")[0]]


class Body:
    """If it is dropped, so is its ticket, which gives back the slot."""

    watcher: Watcher | None = None
    outcome = "success"

    def __init__(self, response: Any, ticket: Ticket, style: Blocking) -> None:
        self._response, self._style = response, style
        self._ticket: Ticket | None = ticket
        self._decoded: AsyncIterator[bytes] | None = None
        self._chunks: AsyncIterator[bytes] | None = None
        self._read_ahead: deque[bytes | Exception] = deque()

    def decode(self) -> AsyncIterator[bytes]:
        """Has the body decompressed here, and not by the client, so that it can be read on its way."""
        self._chunks = self._decoded = self._decoded or self._style.chunks(self._response, True)
        return self._decoded

    async def start(self) -> str:
        """The start of the body, which stays unread for the caller."""
        chunks, start = self.decode(), b""
        try:
            while len(start) < ERROR_BODY_LENGTH and (chunk := await anext(chunks, None)) is not None:
                self._read_ahead.append(chunk)
                start += chunk[:ERROR_BODY_LENGTH]
        except Exception as error:
            # The caller meets the break when it reads.
            self._read_ahead.append(error)
        return start[:ERROR_BODY_LENGTH].decode(errors="replace")

    def in_response(self, request: Any) -> Any:
        library, received = library_of(request), self._response
        headers = received.headers.copy()
        if self._decoded and headers.pop("content-encoding", None):
            headers.pop("content-length", None)
        stream = _stream_class(library, self._style.can_await)(self)
        return library.Response(
            received.status_code, headers=headers, stream=stream, extensions=received.extensions, request=request
        )

    async def read(self) -> bytes | None:
        self._chunks = self._chunks or self._style.chunks(self._response, False)
        try:
            chunk = self._read_ahead.popleft() if self._read_ahead else await anext(self._chunks, None)
            if isinstance(chunk, Exception):
                raise chunk
        except BaseException as error:
            # A caller that changes its mind says nothing of the server.
            if self.outcome == "success":
                self.outcome = "failure" if isinstance(error, Exception) else "none"
            await self.close()
            raise
        if chunk is None:
            await self.close()
        elif self.watcher:
            self.watcher.feed(chunk)
        return chunk

    async def close(self) -> None:
        ticket, self._ticket = self._ticket, None
        if ticket is None:
            return
        try:
            await self._style.discard(self._response)
        finally:
            if self.watcher:
                self.watcher.end()
            lease = ticket.lease()
            if self.outcome in ("failure", "throttled"):
                lease.failure("throttled" if self.outcome == "throttled" else None)
            elif self.outcome == "none":
                lease.release()
            await self._style.close(ticket)


class _Stream:
    def __init__(self, body: Body) -> None:
        self._body = body


class _BlockingStream(_Stream):
    def __iter__(self) -> Iterator[bytes]:
        try:
            while (chunk := block_on(self._body.read())) is not None:
                yield chunk
        finally:
            # A caller that leaves its loop cannot read on, and a response lives until the collector finds its cycle.
            self.close()

    def close(self) -> None:
        block_on(self._body.close())


class _AsyncStream(_Stream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while (chunk := await self._body.read()) is not None:
                yield chunk
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        await self._body.close()


@cache
def _stream_class(library: Any, is_async: bool) -> type[_Stream]:
    bases = (_AsyncStream, library.AsyncByteStream) if is_async else (_BlockingStream, library.SyncByteStream)
    return type("HeldStream", bases, {})
