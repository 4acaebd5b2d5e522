"""Large numbers of waiters, leases and keys, in a process whose address space is capped."""

CAPPED = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (%d * 2**30, resource.RLIM_INFINITY))
    import asyncio, gc, paceline
"""


def test_a_million_waiters_are_served_in_order(run):
    program = """
        async def main():
            limiter = paceline.token_bucket(limit=250_000, per="1s", initial=0, replenish="manual")
            tasks = [asyncio.create_task(limiter.wait()) for _ in range(1_000_000)]
            await asyncio.sleep(0)
            print(limiter.statistics().waiting, (await limiter.acquire()).reason)
            for quarter in range(4):
                limiter.replenish()
                await asyncio.sleep(0)
                await asyncio.sleep(0)
                served = 250_000 * (quarter + 1)
                print(all(task.result() for task in tasks[:served]), any(task.done() for task in tasks[served:]))

        gc.disable()
        asyncio.run(main())
    """
    assert run(CAPPED % 4, program).splitlines() == ["1000000 queue-full", *["True False"] * 4]


def test_many_held_leases_and_keys_fit_in_2_gib(run):
    program = """
        slots = paceline.concurrency(limit=1, by="user")
        held = [slots.attempt(key=key) for key in range(300_000)]
        print(all(held), len(slots.keys()), slots.attempt(key=0).reason)
        held.clear()
        print(slots.statistics().running)
    """
    assert run(CAPPED % 2, program).split() == ["True", "300000", "limited", "0"]
