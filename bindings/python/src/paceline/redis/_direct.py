"""A connection of the store's own, for one command at a time.

redis-py opens it as it would one of the client's pool, and the store then reads and writes its bytes. That cuts the
client's work, and lets a lone caller do without a worker or a task. Anything but a plain reply closes it, and
the command is left to the client, which knows how to sign in, load the script and retry.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, cast

from .._clock import SECOND
from .._native import Command, now_ns
from ._common import redis

# A direct connection that has been silent for so long is given up.
LONGEST_SILENCE_SECONDS = 60

_PLAIN_POOLS = (
    redis.ConnectionPool,
    redis.BlockingConnectionPool,
    redis.asyncio.ConnectionPool,
    redis.asyncio.BlockingConnectionPool,
)


def can_connect_directly(client: object) -> bool:
    """A cluster, Sentinel or a pool of one's own may choose another server for each command."""
    return type(getattr(client, "connection_pool", None)) in _PLAIN_POOLS


def _new_connection(client: Any) -> Any:
    """One that was borrowed from the pool and kept would starve a small pool."""
    pool = client.connection_pool
    return pool.connection_class(**pool.connection_kwargs)


def _text_in(received: bytes) -> bytes | None:
    """The text of a bulk string, or None while some is missing."""
    head, line_end, rest = received.partition(b"\r\n")
    if not head.startswith(b"$") or (line_end and not (head[1:].isdigit() and len(rest) <= int(head[1:]) + 2)):
        raise ConnectionError("no plain reply")
    return rest[:-2] if line_end and len(rest) == int(head[1:]) + 2 else None


class BlockingDirectConnection:
    def __init__(self, client: Any) -> None:
        self._connection = _new_connection(client)
        self._connection.connect()
        self._socket = self._connection._sock
        self._received = b""
        self._timeout = -1.0
        self._used_at = now_ns()
        self.close: Callable[[], None] = self._connection.disconnect

    def is_stale(self) -> bool:
        """A firewall may have dropped it without a word, and it has no health checks."""
        return now_ns() - self._used_at > LONGEST_SILENCE_SECONDS * SECOND

    def write(self, command: Command, seconds: float) -> None:
        self._used_at = now_ns()
        self._set_timeout(seconds)
        self._socket.sendall(command.packed())

    def read(self, seconds: float) -> bytes | None:
        """The reply, unless it takes longer than this. It can then be read later."""
        self._set_timeout(seconds)
        try:
            while more := self._socket.recv(65_536):
                self._received += more
                if (text := _text_in(self._received)) is not None:
                    self._received = b""
                    return text
        except TimeoutError:
            return None
        raise ConnectionError("the server has closed the connection")

    def _set_timeout(self, seconds: float) -> None:
        if seconds != self._timeout:
            self._socket.settimeout(seconds)
            self._timeout = seconds


class AsyncDirectConnection(asyncio.Protocol):
    """It calls `on_loss` once it has closed, with any command that has no reply."""

    def __init__(
        self, client: Any, on_reply: Callable[[Command, bytes], None], on_loss: Callable[[Command | None], None]
    ) -> None:
        self._connection = _new_connection(client)
        self._on_reply, self._on_loss = on_reply, on_loss
        self._transport: asyncio.Transport | None = None
        self._command: Command | None = None
        self._received = b""
        self._is_used = True

    async def open(self) -> None:
        await self._connection.connect()
        transport = cast(asyncio.Transport, self._connection._writer.transport)
        transport.set_protocol(self)
        self._transport = transport
        self._close_if_unused()

    def is_free(self) -> bool:
        return self._command is None and self._transport is not None

    def write(self, command: Command) -> None:
        self._command, self._is_used = command, True
        cast(asyncio.Transport, self._transport).write(command.packed())

    def data_received(self, data: bytes) -> None:
        self._received += data
        try:
            text = _text_in(self._received)
        except ConnectionError:
            return self._abort()
        if text is not None and (command := self._command):
            self._command, self._received = None, b""
            self._on_reply(command, text)

    def connection_lost(self, error: Exception | None) -> None:
        command, self._command, self._transport = self._command, None, None
        self._on_loss(command)

    async def close(self) -> None:
        """Closes it without a word."""
        self._on_loss = lambda _: None
        self._abort()
        await self._connection.disconnect(nowait=True)
        await asyncio.sleep(0)

    def _close_if_unused(self) -> None:
        """An open direct connection keeps its store, which nothing else may need."""
        if self._is_used and self._transport:
            self._is_used = False
            asyncio.get_running_loop().call_later(LONGEST_SILENCE_SECONDS, self._close_if_unused)
        elif self._transport:
            command, self._command = self._command, None
            self._abort()
            if command:
                command.fail("no reply came")

    def _abort(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            transport.abort()
