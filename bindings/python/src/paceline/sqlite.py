"""Limits that the processes of one machine share through a SQLite file."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from contextlib import suppress

from ._clock import Clock
from ._errors import bad_argument, bad_option
from ._native import Call, SqliteSession
from ._runtime import Runtime
from ._shared.store import Store, stores
from ._shared.workers import Workers

__all__ = ["sqlite_store"]

_CANNOT_OPEN = 14
_MISUSE = 21


def sqlite_store(path: str | os.PathLike[str], *, clock: Clock | None = None) -> Store:
    """A store in a file of its own, which is made at first use. It must be on a local disk.

    `clock` is for tests: it takes the place of the system's time.
    """
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if text in ("", ":memory:"):
        raise bad_option("path", "that of a file, which other processes can open too", text)
    if not isinstance(text, str) or "\0" in text or "://" in text:
        raise bad_argument("the path", "that of a file, as a str or a Path", path, "invalid-option")
    return _SqliteStore(os.path.abspath(text), Runtime.of(clock))


class _SqliteStore(Store):
    """One worker has the one connection, and runs all the calls that have gathered in one transaction."""

    def __init__(self, path: str, time_source: Runtime) -> None:
        self._path, self._wall = path, time_source.wall
        self._connection: sqlite3.Connection | None = None
        self._after_fork()
        super().__init__()

    def __del__(self) -> None:
        self.close_connection()

    def _after_fork(self) -> None:
        self.lock = threading.Lock()
        self._session = SqliteSession()
        self._workers = Workers(self._session.has_calls, self._work, most=1)

    def _send(self, call: Call) -> None:
        self._session.add(call)
        self._workers.wake()

    def close_connection(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(sqlite3.Error):
                connection.close()

    def _work(self) -> None:
        session = self._session
        with self.lock:
            try:
                self._run(self._connection or self._connect(), session)
            except Exception as error:
                session.give_up(_code(error) if self._connection else _CANNOT_OPEN, str(error))
                self.close_connection()
        session.deliver()

    def _connect(self) -> sqlite3.Connection:
        self._connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._session.restart()
        return self._connection

    def _run(self, connection: sqlite3.Connection, session: SqliteSession) -> None:
        step = session.start()
        while step is not None:
            try:
                if isinstance(step, float):
                    time.sleep(step)
                rows = connection.execute(*step).fetchall() if isinstance(step, tuple) else []
            except sqlite3.Error as error:
                step = session.fail(_code(error), str(error))
            else:
                step = session.resume(rows, self._wall())


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", _MISUSE)


_locked_for_fork: list[threading.Lock] = []


def _before_fork() -> None:
    """A child that inherits a connection takes itself to hold the parent's file locks, which can damage the file."""
    for store in sorted(stores, key=id):
        if isinstance(store, _SqliteStore):
            store.lock.acquire()
            _locked_for_fork.append(store.lock)
            store.close_connection()


def _after_fork() -> None:
    locks, _locked_for_fork[:] = list(_locked_for_fork), []
    for lock in locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_locked_for_fork.clear)
