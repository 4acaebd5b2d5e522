"""Python's entry in the race between languages: `racer.py redis://…|sqlite:PATH NAME ATTEMPTS`.

It prints "ready", waits for a line on stdin, makes its attempts, and prints how many were granted.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import paceline

THREADS = 4


def open_store(address: str) -> paceline.Store:
    if address.startswith("sqlite:"):
        from paceline.sqlite import sqlite_store

        return sqlite_store(address.removeprefix("sqlite:"))
    from redis import Redis

    from paceline.redis import redis_store

    return redis_store(Redis.from_url(address))


def main(address: str, name: str, attempts: str) -> None:
    limits = paceline.chain(
        [
            paceline.sliding_log(limit=200, per="1h", by="user"),
            # Redis refuses a bucket that takes over 100 years to fill. This one gains a token in seven hours.
            paceline.token_bucket(limit=100, per="30d", burst=100_000, unit="tokens"),
            paceline.fixed_window(limit=1000, per="1h", align="first-hit"),
        ]
    )
    shared = paceline.distributed(limits, store=open_store(address), name=name, timeout="30s")

    def attempt(_: int) -> bool:
        lease = shared.attempt({"tokens": 7}, key="ann")
        if lease.error:
            raise lease.error
        return lease.granted

    print("ready", flush=True)
    sys.stdin.readline()
    with ThreadPoolExecutor(THREADS) as threads:
        print(sum(threads.map(attempt, range(int(attempts)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
