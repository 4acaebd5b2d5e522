import asyncio
import sqlite3
from contextlib import closing

import pytest

import paceline
from paceline.sqlite import sqlite_store


def limiter_on(path, timeout="60s"):
    limit = paceline.sliding_log(limit=5, per="1h")
    limiter = paceline.distributed(limit, store=sqlite_store(path), name="api", timeout=timeout)
    limiter.on("store-error", lambda _: None)
    return limiter


@pytest.mark.parametrize("path", ["", ":memory:", None, b"limits.db", "a\0b", "sqlite:///limits.db"])
def test_what_is_no_file_is_refused(path):
    with pytest.raises(paceline.InputError, match=r"path.? must be"):
        sqlite_store(path)


def test_a_file_that_cannot_serve_is_reported_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("not a database" * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE orders (id)")
    for name, code in [("missing/limits.db", "store-unusable"), ("text", "store-damaged"), ("other", "store-unusable")]:
        assert limiter_on(tmp_path / name).acquire_blocking().error.code == code
    assert (tmp_path / "text").read_text() == "not a database" * 100


def test_a_relative_path_does_not_follow_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limiter = limiter_on("limits.db")
    monkeypatch.chdir(tmp_path.parent)
    assert limiter.attempt() and (tmp_path / "limits.db").exists()


async def test_a_locked_file_blocks_no_loop_and_outlasts_no_timeout(tmp_path):
    path = tmp_path / "limits.db"
    patient, hasty = limiter_on(path), limiter_on(path, "50ms")
    assert await patient.attempt_async()
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        attempt = asyncio.create_task(patient.attempt_async())
        assert (await hasty.peek_async()).error.code == "store-timeout"
        assert hasty.statistics().degraded and not attempt.done()
    assert (await attempt).remaining == 3
