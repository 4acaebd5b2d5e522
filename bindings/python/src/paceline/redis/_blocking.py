"""The store on a client that blocks.

Workers send its commands, since a call into the client cannot be timed out, and may be on an event loop. A
thread's own decision skips the worker if it can: it is written to a connection that is open already, whose reply
can be waited for with a timeout.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .._native import Call, Command, thread_number
from .._shared.workers import Workers
from .._signals import ThreadSignal
from ._common import AS_BYTES, RedisStore, redis, text_of

# So many that the calls to a node that hangs leave some for the other nodes.
_MOST_WORKERS = 64
_MOST_CONNECTIONS = 8
# A connection that has been silent for so long is given up, so that its worker is not lost.
_LONGEST_SILENCE_SECONDS = 60


class BlockingStore(RedisStore):
    def _after_fork(self) -> None:
        super()._after_fork()
        self._jobs: deque[Callable[[], None]] = deque()
        self._workers = Workers(self._has_work, self._work, _MOST_WORKERS)
        # Connections of its own, like those of the client's pool. Keeping the pool's would starve a small one.
        self._idle: list[Any] = []
        pool = getattr(self._client, "connection_pool", None)
        is_plain = type(pool) in (redis.ConnectionPool, redis.BlockingConnectionPool)
        self._vacancies: list[Any] = [pool] * _MOST_CONNECTIONS if is_plain else []
        # If they are greenlets' connections, the number of the only thread that can use them.
        self._green_thread = 0

    def _send(self, call: Call) -> None:
        self._driver.add(call)
        self._workers.wake()

    def _send_from_thread(self, call: Call, seconds: float) -> None:
        # A signal handler's exception could lose a reply that this thread reads, and with it a slot.
        if call.takes_slots or self._green_thread not in (0, thread_number()):
            return self._send(call)
        try:
            connection = self._idle.pop()
        except IndexError:
            self._send(call)
            return self._add_job(self._connect) if self._vacancies else None
        try:
            self._driver.add(call)
            if (command := self._next_command()) and not command.delay:
                self._exchange(connection, command, seconds)
            else:
                self._idle.append(connection)
                if command:
                    self._add_job(partial(self._run, command))
        finally:
            if self._driver.has_command():
                self._workers.wake()

    def _exchange(self, connection: Any, command: Command, seconds: float) -> None:
        try:
            connection.send_packed_command([command.packed()], check_health=False)
        except BaseException as error:
            return self._give_up(connection, command, error)
        self._read(connection, command, seconds)

    def _read(self, connection: Any, command: Command, seconds: float, is_worker: bool = False) -> None:
        try:
            is_ready = connection.can_read(seconds)
        except Exception as error:
            return self._give_up(connection, command, error)
        except BaseException:
            self._read_later(connection, command)
            raise
        if not is_ready and not is_worker:
            return self._read_later(connection, command)
        try:
            if not is_ready:
                raise redis.TimeoutError("no reply came")
            reply = connection.read_response(disable_decoding=True)
        except BaseException as error:
            return self._give_up(connection, command, error)
        self._idle.append(connection)
        command.reply(reply)

    def _read_later(self, connection: Any, command: Command) -> None:
        seconds = connection.socket_timeout or _LONGEST_SILENCE_SECONDS
        self._add_job(partial(self._read, connection, command, seconds, is_worker=True))

    def _give_up(self, connection: Any, command: Command, error: BaseException) -> None:
        """Leaves the command to the client, which knows how to connect, sign in and retry."""
        self._vacancies.append(self._client.connection_pool)
        connection.disconnect()
        if isinstance(error, redis.TimeoutError):
            command.fail(text_of(error))
        elif isinstance(error, redis.RedisError):
            self._add_job(partial(self._run, command))
        else:
            raise error

    def _add_job(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        self._workers.wake()

    # Workers call the rest.

    def _has_work(self) -> bool:
        return bool(self._jobs) or self._driver.has_command()

    def _work(self) -> None:
        job: Callable[[], None] | None = None
        if command := self._next_command():
            job = partial(self._run, command)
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

    def _connect(self) -> None:
        try:
            pool = self._vacancies.pop()
        except IndexError:
            return
        try:
            connection = pool.connection_class(**pool.connection_kwargs)
            connection.connect()
        except Exception:
            # The client's own calls will report what is wrong.
            self._vacancies.append(pool)
        else:
            self._green_thread = ThreadSignal().group
            self._idle.append(connection)
