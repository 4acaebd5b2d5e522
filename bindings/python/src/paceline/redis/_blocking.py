"""The store on a client that blocks.

Workers send its commands, since a call into the client cannot be timed out, and may be on an event loop. A
thread's own decision skips the worker if it can: it goes to an open direct connection, whose reply can be
waited for with a timeout.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .._native import Call, Command, thread_number
from .._shared.workers import Workers
from .._signals import ThreadSignal
from ._common import AS_BYTES, RedisStore, redis, text_of
from ._direct import LONGEST_SILENCE_SECONDS, BlockingDirectConnection, can_connect_directly

# So many that the calls to a node that hangs leave some for the other nodes.
_MOST_WORKERS = 64
_MOST_CONNECTIONS = 8
_WORKER_READ_SECONDS = 0.05


class BlockingStore(RedisStore):
    def _after_fork(self) -> None:
        super()._after_fork()
        self._jobs: deque[Callable[[], None]] = deque()
        self._workers = Workers(self._has_work, self._work, _MOST_WORKERS)
        # Those that are free, and an item for each that may yet be opened. Lists need no lock.
        self._connections: list[BlockingDirectConnection] = []
        self._vacancies = [None] * _MOST_CONNECTIONS if can_connect_directly(self._client) else []
        # If they are greenlets' connections, the number of the only thread that can use them.
        self._green_thread = 0

    def _send(self, call: Call) -> None:
        self._driver.add(call)
        self._workers.wake()

    def _send_from_thread(self, call: Call, seconds: float) -> None:
        # A signal handler's exception could lose a reply that this thread reads, and with it a slot.
        if call.takes_slots or not (connection := self._take_connection()):
            return self._send(call)
        try:
            self._driver.add(call)
            if (command := self._next_command()) and not command.delay:
                self._exchange(connection, command, seconds)
            else:
                self._connections.append(connection)
                if command:
                    self._add_job(partial(self._run, command))
        finally:
            if self._driver.has_command():
                self._workers.wake()

    def _take_connection(self) -> BlockingDirectConnection | None:
        try:
            connection = self._connections.pop() if self._green_thread in (0, thread_number()) else None
        except IndexError:
            return None
        if connection and connection.is_stale():
            self._close_connection(connection)
            return None
        return connection

    def _exchange(self, connection: BlockingDirectConnection, command: Command, seconds: float) -> None:
        """Leaves the reply to a worker if it takes longer than this."""
        is_written = False
        try:
            connection.write(command, seconds)
            is_written = True
            reply = connection.read(seconds)
        except OSError:
            return self._leave_connection(connection, command)
        except BaseException:
            if is_written:
                self._add_job(partial(self._read_late, connection, command))
            else:
                self._close_connection(connection)
            raise
        if reply is None:
            return self._add_job(partial(self._read_late, connection, command))
        self._connections.append(connection)
        command.reply(reply)

    def _read_late(self, connection: BlockingDirectConnection, command: Command) -> None:
        try:
            reply = connection.read(LONGEST_SILENCE_SECONDS)
        except OSError:
            return self._leave_connection(connection, command)
        if reply is None:
            self._close_connection(connection)
            return command.fail("no reply came")
        self._connections.append(connection)
        command.reply(reply)

    def _leave_connection(self, connection: BlockingDirectConnection, command: Command) -> None:
        self._close_connection(connection)
        self._add_job(partial(self._run, command))

    def _close_connection(self, connection: BlockingDirectConnection) -> None:
        self._vacancies.append(None)
        connection.close()

    def _add_job(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        self._workers.wake()

    # Workers call the rest.

    def _has_work(self) -> bool:
        return bool(self._jobs) or self._driver.has_command()

    def _work(self) -> None:
        job: Callable[[], None] | None = None
        if command := self._next_command():
            connection = None if command.delay else self._take_connection()
            job = (
                partial(self._exchange, connection, command, _WORKER_READ_SECONDS)
                if connection
                else partial(self._run, command)
            )
        else:
            with suppress(IndexError):
                job = self._jobs.popleft()
        if self._has_work():
            self._workers.wake()
        if job:
            job()

    def _run(self, command: Command) -> None:
        if command.delay:
            time.sleep(command.delay)
        try:
            try:
                reply = self._client.execute_command("EVALSHA", *command.arguments(False), **AS_BYTES)
            except redis.exceptions.NoScriptError:
                reply = self._client.execute_command("EVAL", *command.arguments(True), **AS_BYTES)
        except Exception as error:
            command.fail(text_of(error))
        else:
            command.reply(reply)
            if not self._connections:
                self._open_connection()

    def _open_connection(self) -> None:
        try:
            self._vacancies.pop()
        except IndexError:
            return
        try:
            connection = BlockingDirectConnection(self._client)
        except (redis.RedisError, OSError):
            # The client's own calls will report what is wrong.
            self._vacancies.append(None)
        except Exception:
            # This kind of connection cannot be used directly.
            self._vacancies.clear()
        else:
            self._green_thread = ThreadSignal().group
            self._connections.append(connection)
