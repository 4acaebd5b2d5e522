"""The store on a client that blocks.

Workers send its commands, since a call into the client cannot be timed out, and may be on an event loop. A
thread's own decision skips the worker if it can: it is written to a lane that is open already, whose reply can be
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
from ._lanes import LONGEST_SILENCE_SECONDS, BlockingLane, has_lanes

# So many that the calls to a node that hangs leave some for the other nodes.
_MOST_WORKERS = 64
_MOST_LANES = 8
_WORKER_READ_SECONDS = 0.05


class BlockingStore(RedisStore):
    def _after_fork(self) -> None:
        super()._after_fork()
        self._jobs: deque[Callable[[], None]] = deque()
        self._workers = Workers(self._has_work, self._work, _MOST_WORKERS)
        # Those that are free, and an item for each that may yet be opened. Lists need no lock.
        self._lanes: list[BlockingLane] = []
        self._vacancies = [None] * _MOST_LANES if has_lanes(self._client) else []
        # If they are greenlets' connections, the number of the only thread that can use them.
        self._green_thread = 0

    def _send(self, call: Call) -> None:
        self._driver.add(call)
        self._workers.wake()

    def _send_from_thread(self, call: Call, seconds: float) -> None:
        # A signal handler's exception could lose a reply that this thread reads, and with it a slot.
        if call.takes_slots or not (lane := self._take_lane()):
            return self._send(call)
        try:
            self._driver.add(call)
            if (command := self._next_command()) and not command.delay:
                self._exchange(lane, command, seconds)
            else:
                self._lanes.append(lane)
                if command:
                    self._add_job(partial(self._run, command))
        finally:
            if self._driver.has_command():
                self._workers.wake()

    def _take_lane(self) -> BlockingLane | None:
        try:
            lane = self._lanes.pop() if self._green_thread in (0, thread_number()) else None
        except IndexError:
            return None
        if lane and lane.is_stale():
            self._close_lane(lane)
            return None
        return lane

    def _exchange(self, lane: BlockingLane, command: Command, seconds: float) -> None:
        """Leaves the reply to a worker if it takes longer than this."""
        is_written = False
        try:
            lane.write(command, seconds)
            is_written = True
            reply = lane.read(seconds)
        except OSError:
            return self._leave_lane(lane, command)
        except BaseException:
            if is_written:
                self._add_job(partial(self._read_late, lane, command))
            else:
                self._close_lane(lane)
            raise
        if reply is None:
            return self._add_job(partial(self._read_late, lane, command))
        self._lanes.append(lane)
        command.reply(reply)

    def _read_late(self, lane: BlockingLane, command: Command) -> None:
        try:
            reply = lane.read(LONGEST_SILENCE_SECONDS)
        except OSError:
            return self._leave_lane(lane, command)
        if reply is None:
            self._close_lane(lane)
            return command.fail("no reply came")
        self._lanes.append(lane)
        command.reply(reply)

    def _leave_lane(self, lane: BlockingLane, command: Command) -> None:
        self._close_lane(lane)
        self._add_job(partial(self._run, command))

    def _close_lane(self, lane: BlockingLane) -> None:
        self._vacancies.append(None)
        lane.close()

    def _add_job(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        self._workers.wake()

    # Workers call the rest.

    def _has_work(self) -> bool:
        return bool(self._jobs) or self._driver.has_command()

    def _work(self) -> None:
        job: Callable[[], None] | None = None
        if command := self._next_command():
            lane = None if command.delay else self._take_lane()
            job = partial(self._exchange, lane, command, _WORKER_READ_SECONDS) if lane else partial(self._run, command)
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
            if not self._lanes:
                self._open_lane()

    def _open_lane(self) -> None:
        try:
            self._vacancies.pop()
        except IndexError:
            return
        try:
            lane = BlockingLane(self._client)
        except (redis.RedisError, OSError):
            # The client's own calls will report what is wrong.
            self._vacancies.append(None)
        except Exception:
            # This kind of connection cannot be a lane.
            self._vacancies.clear()
        else:
            self._green_thread = ThreadSignal().group
            self._lanes.append(lane)
