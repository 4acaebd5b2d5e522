"""A guest that makes one call each 50 ms, and at most two at a time."""

import asyncio

import wit_world
from wit_world.imports import policies
from wit_world.imports.contract import Answer_Refused, Limiter
from wit_world.imports.monotonic_clock import wait_for
from wit_world.imports.options import Bucket, Concurrency, Policy_Concurrency, Policy_LeakyBucket
from wit_world.imports.paceline_limiter_types import Cost_Permits, Key_None_, Request

MS = 1_000_000


class WitWorld(wit_world.WitWorld):
    async def run(self) -> list[str]:
        pace = policies.create(Policy_LeakyBucket(Bucket(limit=1, per=50 * MS, burst=None, initial=None)), [])
        slots = policies.create(Policy_Concurrency(Concurrency(limit=2)), [])
        api = policies.chain([pace, slots], [])
        return await asyncio.gather(*(call(api, number) for number in range(1, 5)))


async def call(api: Limiter, number: int) -> str:
    answer = await api.acquire(Request(Cost_Permits(1), Key_None_(), priority=0, timeout=None, plan=None))
    if isinstance(answer, Answer_Refused):
        return f"call {number} was refused: {answer.value.reason.name}"
    with answer.value as lease:
        await wait_for(200 * MS)  # The call goes here.
        lease.success()
        return f"call {number} waited {lease.figures().waited // MS} ms"
