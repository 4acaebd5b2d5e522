"""Cancels tasks of the Python example host at each stage. Usage: python cancelling.py COMPONENT"""

import asyncio

from host import call, permit, waiters


async def main() -> None:
    slot = call("engine", "from-definition", '{ "policy": "concurrency", "limit": 1 }')

    async def work() -> None:
        async with permit(slot):
            await asyncio.Event().wait()

    async def cancel(stage: str, task: asyncio.Task[None]) -> None:
        task.cancel()
        await asyncio.wait([task])
        await asyncio.sleep(0)
        counts = call("engine", "statistics", slot, None)
        print(f"{stage}: {counts.running} running, {counts.waiting} waiting, {len(waiters)} tickets")

    async with permit(slot):
        granted, waiting, last = (asyncio.create_task(work()) for _ in range(3))
        await asyncio.sleep(0)
        await cancel("waiting", waiting)
    await cancel("just granted", granted)
    await cancel("running", last)


asyncio.run(main())
