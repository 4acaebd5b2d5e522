"""The store on an asyncio client. Commands go by its own connection or tasks, so that no caller can cancel one."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress

from .._native import Call, Command
from .._shared.link import links
from .._signals import TaskSignal, awake_loops, running_loop
from ._common import AS_BYTES, RedisStore, redis, text_of
from ._direct import AsyncDirectConnection, can_connect_directly

# A reply that has come takes the loop several turns to read.
_TURNS_TO_READ = 4
# Freeing these would take the parent's sockets out of the selector that it shares with a forked child.
_inherited: list[object] = []


class AsyncStore(RedisStore):
    _can_block = False

    def _after_fork(self) -> None:
        if vars(self).get("_loop"):
            _inherited.append(vars(self).copy())
        super()._after_fork()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tasks: dict[asyncio.Task[None], Command | None] = {}
        self._connection: AsyncDirectConnection | None = None
        self._can_connect_directly = can_connect_directly(self._client)
        self._lingering: AsyncGenerator[None, None] | None = None
        self._due: dict[Callable[[], None], None] = {}

    def _send(self, call: Call) -> None:
        self._driver.add(call)
        loop, running = self._loop, running_loop()
        if running and not (loop and loop.is_running()) and running is not loop:
            loop, self._loop, self._lingering, self._connection, self._tasks = running, running, None, None, {}
            self._due.clear()
        if loop is None or loop.is_closed():
            while command := self._next_command():
                command.fail("the event loop of its client has closed")
        elif loop is running and asyncio.current_task():
            if self._connection and not self._tasks and self._connection.is_free():
                self._start_commands()
            else:
                # The calls that are made in this turn share commands.
                loop.call_soon(self._start_commands)
        else:
            loop.call_soon_threadsafe(self._start_commands)

    def _when_able_to_read(self, act: Callable[[], None]) -> None:
        if not (self._loop and self._loop.is_running()):
            act()
        elif act not in self._due:
            self._due[act] = None
            with suppress(RuntimeError):  # It has just closed.
                self._loop.call_soon_threadsafe(self._after_turns, act, _TURNS_TO_READ)

    def _before_exit(self) -> None:
        if self._loop and not self._loop.is_closed() and not self._loop.is_running():
            self._loop.run_until_complete(self._drain())

    def _after_turns(self, act: Callable[[], None], turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._after_turns, act, turns - 1)
        else:
            self._due.pop(act, None)
            act()

    def _start_commands(self) -> None:
        if self._lingering is None:
            self._lingering = self._linger()
            with suppress(StopIteration):
                self._lingering.asend(None).send(None)
        while command := self._next_command():
            if self._connection and not command.delay and self._connection.is_free():
                self._connection.write(command)
            else:
                self._start(command)

    def _start(self, command: Command) -> None:
        self._add_task(self._run(command), command)

    def _add_task(self, work: Coroutine[None, None, None], command: Command | None = None) -> None:
        task = asyncio.create_task(work)
        self._tasks[task] = command
        task.add_done_callback(self._end)
        # At its end `asyncio.run` cancels every task that it knows of, and the reply may be a slot to give back.
        asyncio.tasks._unregister_task(task)

    def _end(self, task: asyncio.Task[None]) -> None:
        if (command := self._tasks.pop(task, None)) and task.cancelled():
            self._start(command)

    async def _run(self, command: Command) -> None:
        if command.delay:
            await asyncio.sleep(command.delay)
        try:
            try:
                reply = await self._client.execute_command("EVALSHA", *command.arguments(False), **AS_BYTES)
            except redis.exceptions.NoScriptError:
                reply = await self._client.execute_command("EVAL", *command.arguments(True), **AS_BYTES)
        except Exception as error:
            command.fail(text_of(error))
        else:
            command.reply(reply)
            if self._can_connect_directly and self._connection is None:
                self._connection = AsyncDirectConnection(self._client, self._take_reply, self._lose_connection)
                self._add_task(self._open_connection(self._connection))
        self._start_commands()

    def _take_reply(self, command: Command, reply: bytes) -> None:
        try:
            awake_loops.add(self._loop)
            command.reply(reply)
        finally:
            awake_loops.discard(self._loop)
        self._start_commands()

    async def _open_connection(self, connection: AsyncDirectConnection) -> None:
        try:
            await connection.open()
        except Exception as error:
            # The client's own calls will report an outage. Any other error says that it allows no direct connection.
            self._can_connect_directly = isinstance(error, redis.RedisError | OSError)
            await self._close_connection()

    def _lose_connection(self, command: Command | None) -> None:
        self._add_task(self._close_connection())
        if command:
            self._start(command)

    async def _close_connection(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _linger(self) -> AsyncGenerator[None, None]:
        """Keeps a loop until the store has heard all calls: closing async generators is the last that it does."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            if loop is self._loop:
                await self._drain()

    async def _drain(self) -> None:
        for link in list(links):
            if link.store is self:
                await link.drained(TaskSignal)
        # The commands that are left have timed out.
        late, self._tasks = self._tasks, {}
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)
        await self._close_connection()
