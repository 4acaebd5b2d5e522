"""What a type checker makes of a user's program. A `type: ignore` marks a mistake that it must report."""

import subprocess
import sys

PROGRAM = """
import os
from typing import assert_type, overload

import paceline
from paceline.http import Limit

count = os.environ["LIMIT"]
limiter = paceline.token_bucket(limit=count, per="1s", queue={"limit": count})
limiter.reconfigure(limit=count)
Limit.per_minute(count)
paceline.concurrency(limit=[1])  # type: ignore[arg-type]

paid = {"rate": 100, "monthly": {"limit": 50_000, "start_day": 31}}
assert_type(limiter.attempt(key="ann", plan=paid).used, int)
limiter.override(limiter.overrides()[0].plan, key="ann", expire_after="2d")
limiter.attempt(plan="paid")  # type: ignore[arg-type]
limiter.reconfigure(limit=500, key="ann")  # type: ignore[call-arg]
assert_type(paceline.from_definition(limiter.definition()).adjust(5, member="rate"), int)

limiter.attempt().failure("throttled")
limiter.attempt().failure("slow")  # type: ignore[arg-type]


class Pool:
    def attempt(self, request: paceline.OwnRequest) -> paceline.Lease:
        assert_type(request.timeout, float | None)
        return limiter.attempt(request)

    async def acquire(self, request: paceline.Request) -> paceline.Lease:
        return await limiter.acquire(request)

    def statistics(self, request: paceline.OwnRequest) -> dict[str, int]:
        return {}

    def replenish(self) -> bool:
        return False


paceline.chain([Pool(), limiter])


@paceline.retry(attempts=count)
@limiter.wrap(cost=2)
async def fetch(url: str) -> bytes:
    return url.encode()


@overload
def echo(value: str) -> str: ...
@overload
def echo(value: int) -> int: ...
def echo(value: str | int) -> str | int:
    return value


async def main() -> None:
    assert_type(await fetch("/"), bytes)
    assert_type(paceline.retry()(limiter.wrap(echo))(1), int)
    await fetch(1)  # type: ignore[arg-type]
"""


def test_a_typed_program_is_checked_truly(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
