"""What stores on blocking and asyncio clients share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._native import Command, RedisDriver
from .._runtime import Runtime
from .._shared.store import Store

try:
    import redis as redis
    import redis.asyncio
except ModuleNotFoundError as missing:
    missing.add_note('paceline.redis needs redis-py: pip install "paceline[redis]"')
    raise

# Replies then come as bytes, whatever the client's `decode_responses` and `encoding`.
AS_BYTES: dict[str, Any] = {redis.client.NEVER_DECODE: True}

# redis-py turns these codes into classes, and drops them from the text.
_CODES = {
    redis.exceptions.AuthenticationError: "NOAUTH",
    redis.exceptions.NoPermissionError: "NOPERM",
    redis.exceptions.OutOfMemoryError: "OOM",
    redis.exceptions.ReadOnlyError: "READONLY",
    redis.exceptions.ClusterCrossSlotError: "CROSSSLOT",
    redis.exceptions.TryAgainError: "TRYAGAIN",
}


class Settings(NamedTuple):
    prefix: str | None
    shards: int | None
    is_cluster: bool
    test_clock: Runtime | None


class RedisStore(Store):
    def __init__(self, client: Any, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._after_fork()
        self._shards = self._driver.shards
        super().__init__()

    def _after_fork(self) -> None:
        self._driver = RedisDriver(self._settings.prefix, self._settings.shards, self._settings.is_cluster)

    def _check(self, runtime: Runtime, limiter_id: int, changes: Mapping[str, object] | str) -> None:
        RedisDriver.check(runtime, limiter_id, changes)

    def _next_command(self) -> Command | None:
        clock = self._settings.test_clock
        return self._driver.next_command(None if clock is None else clock.now())


def text_of(error: Exception) -> str:
    """For the driver, which takes out keys and addresses. The error itself goes no further, as it may hold them."""
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), f"{type(error).__name__}:")
    return f"{code} {error}".encode(errors="replace").decode()
