"""The store on an asyncio client. Each command is a task on the client's loop, so that no caller can cancel one."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

from .._native import Call, Command
from .._shared.link import links
from .._signals import TaskSignal, running_loop
from ._common import AS_BYTES, RedisStore, redis, text_of

# A reply that has come takes the loop several turns to read.
_TURNS_TO_READ = 4


class AsyncStore(RedisStore):
    _can_block = False

    def _after_fork(self) -> None:
        super()._after_fork()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tasks: dict[asyncio.Task[None], Command] = {}
        self._lingering: AsyncGenerator[None, None] | None = None
        self._due: dict[Callable[[], None], None] = {}

    def _send(self, call: Call) -> None:
        self._driver.add(call)
        loop, running = self._loop, running_loop()
        if running and not (loop and loop.is_running()) and running is not loop:
            loop, self._loop, self._lingering = running, running, None
            self._due.clear()
        if loop is None or loop.is_closed():
            while command := self._next_command():
                command.fail("the event loop of its client has closed")
        elif loop is running and asyncio.current_task():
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
            self._start(command)

    def _start(self, command: Command) -> None:
        task = asyncio.create_task(self._run(command))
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
        self._start_commands()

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
        # Those that are left have timed out.
        late, self._tasks = self._tasks, {}
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)
