"""Shared limiters in processes that fork, exit, are interrupted or are patched."""

import socket
import subprocess
import sys
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

LIMITER = """
    import paceline
    limits = paceline.chain([paceline.sliding_log(limit=100, per="1h", unit="tokens"), paceline.concurrency(limit=3)])
    limiter = paceline.distributed(limits, store=store, name={name!r}, timeout="60s")
"""
LEFT = "print(*(reading.remaining for reading in limiter.peek(0).limits))"


def test_importing_the_package_loads_no_store(run):
    program = (
        "import paceline, sys; print([name for name in sys.modules if name.endswith(('redis', 'sqlite3', '_shared'))])"
    )
    assert run(program) == "[]"


@pytest.mark.parametrize(
    "script",
    [
        "lease = limiter.attempt({'tokens': 50}); lease.settle({'tokens': 10})",
        "limiter.attempt({'tokens': 10})",
        """
        import asyncio
        async def main():
            lease = await limiter.wait({'tokens': 50})
            lease.settle({'tokens': 10})
            lease.release()
        asyncio.run(main())
        """,
        """
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(target=lambda: bool(limiter.attempt({'tokens': 10})))
        child.start(), child.join()
        """,
    ],
    ids=["kept", "dropped", "in a loop", "in a child"],
)
def test_a_short_script_loses_no_release_or_settlement(run, store_source, name, script):
    start = [store_source, LIMITER.format(name=name)]
    run(*start, script)
    assert run(*start, LEFT) == "90 3"


@pytest.mark.parametrize("runner", ["asyncio.run", "asyncio.new_event_loop().run_until_complete"])
def test_nor_does_one_with_an_asyncio_client(run, port, name, runner):
    store = (
        "import redis.asyncio, paceline.redis; store = paceline.redis.redis_store({}.Redis(host='127.0.0.1', port={}))"
    )
    script = f"""
        import asyncio
        async def main():
            lease = await limiter.wait({{'tokens': 50}})
            lease.settle({{'tokens': 10}})
            lease.release()
            if "{runner}" == "asyncio.run":
                asyncio.create_task(limiter.wait({{'tokens': 5}}))
                await asyncio.sleep(0)
        {runner}(main())
    """
    run(store.format("redis.asyncio", port), LIMITER.format(name=name), script)
    assert run(store.format("redis", port), LIMITER.format(name=name), LEFT) == "90 3"


def test_a_forked_child_shares_the_limit_and_leaves_the_parents_grants_alone(run, store_source, name):
    program = f"""
        import os, sys, threading
        lease = limiter.attempt({{"tokens": 10}})
        window = paceline.fixed_window(limit=300, per="1h", align="first-hit")
        batched = paceline.distributed(window, store=store, name="{name}-b", timeout="60s", batch={{"keep": "1m"}})
        before = sum(batched.attempt().granted for _ in range(50))

        def peek():
            while True:
                limiter.peek(0)

        threading.Thread(target=peek, daemon=True).start()
        counts, report = os.pipe()
        for _ in range(4):
            if os.fork() == 0:
                lease.refund()
                os.write(report, b"x" * sum(batched.attempt().granted for _ in range(300)))
                sys.exit()
        assert [os.wait()[1] for _ in range(4)] == [0] * 4
        print(before + len(os.read(counts, 9999)) + sum(batched.attempt().granted for _ in range(300)), end=" ")
    """
    assert run(store_source, LIMITER.format(name=name), program, LEFT) == "300 90 2"


def test_daemon_threads_that_keep_calling_do_not_hold_up_the_exit(run, store_source, name):
    program = """
        import threading
        def peek():
            while True:
                limiter.peek(0)

        for _ in range(6):
            threading.Thread(target=peek, daemon=True).start()
        print(limiter.attempt({"tokens": 10}).granted)
    """
    assert run(store_source, LIMITER.format(name=name), program) == "True"


def test_interrupts_lose_no_slot(run, store_source, name):
    program = """
        import gc, logging, random, signal
        logging.disable()
        # What a finalizer raises is lost in any Python program.
        import sys; sys.unraisablehook = lambda _: None
        is_armed, chance = False, random.Random(1)

        def interrupt(*_):
            if is_armed:
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        limiter.run_blocking(bool, {"tokens": 0})
        for _ in range(1500):
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, 6e-4))
                for _ in range(20):
                    limiter.run_blocking(bool, {"tokens": 0})
                is_armed = False
            except KeyboardInterrupt:
                is_armed = False
        gc.collect()
        limiter.idle_blocking()
    """
    assert run(store_source, LIMITER.format(name=name), program, LEFT) == "100 3"


@pytest.mark.parametrize(
    "patch",
    [
        "from gevent import monkey; monkey.patch_all(); from gevent import sleep, spawn; finish = lambda it: it.get()",
        "import eventlet; eventlet.monkey_patch(); from eventlet import sleep, spawn; finish = lambda it: it.wait()",
    ],
    ids=["gevent", "eventlet"],
)
def test_greenlets_share_slots_and_rates(run, store_source, name, patch):
    program = f"""
        rate = paceline.distributed(paceline.sliding_log(limit=30, per="1h"), store=store, name="{name}-r", timeout=60)
        inside, most = [], []

        # A timer on a real thread gives the batch back.
        window = paceline.fixed_window(limit=1000, per="1h", align="first-hit")
        batched = paceline.distributed(window, store=store, name="{name}-batched", batch=True, timeout="60s")
        other = paceline.distributed(window, store=store, name="{name}-batched", timeout="60s")
        assert all(batched.attempt() for _ in range(50))
        while other.statistics().available < 950:
            sleep(0.01)

        def work():
            with limiter.wait_blocking({{"tokens": 1}}):
                inside.append(1), most.append(len(inside)), sleep(0.01), inside.pop()
            return sum(rate.attempt().granted for _ in range(5))

        print(sum(map(finish, [spawn(work) for _ in range(12)])), 1 < max(most) <= 3, end=" ")
    """
    assert run(patch, store_source, LIMITER.format(name=name), program, LEFT) == "30 True 88 3"


SERVICE = """
    import os, pathlib
    from paceline.http import RateLimitMiddleware

    limiter = paceline.distributed(paceline.sliding_log(limit=20, per="1h"), store=store, name={name!r}, timeout="60s")
    # With preloading, the workers inherit a store that is in use.
    limiter.peek()

    async def hello(scope, receive, send):
        await send({{"type": "http.response.start", "status": 200}})
        await send({{"type": "http.response.body"}})

    guarded = RateLimitMiddleware(hello, limiter)

    async def asgi(scope, receive, send):
        async def send_with_pid(message):
            await send({{**message, "headers": [(b"pid", b"%d" % os.getpid())]}})
        if scope["type"] == "http":
            await guarded(scope, receive, send_with_pid)

    def wsgi(environ, start):
        start("200 OK" if limiter.attempt() else "429 Too Many Requests", [("pid", str(os.getpid()))])
        return []
"""


@pytest.mark.parametrize(
    "server",
    [
        "uvicorn --workers 4 --fd {} --log-level warning service:asgi",
        "gunicorn --workers 4 --preload --no-control-socket -b fd://{} service:wsgi",
    ],
    ids=["uvicorn", "gunicorn"],
)
def test_four_workers_admit_twenty_on_a_limit_of_twenty(tmp_path, store_source, name, server):
    (tmp_path / "service.py").write_text(store_source + textwrap.dedent(SERVICE.format(name=name)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-B", "-m", *server.format(listener.fileno()).split()]
        process = subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    statuses, workers = Counter(), Counter()
    try:
        with (
            httpx.Client(timeout=60, trust_env=False, headers={"connection": "close"}) as http,
            ThreadPoolExecutor(16) as pool,
        ):
            # Until each worker has had enough requests to use up a limit of its own.
            while len(workers) < 4 or min(workers.values()) < 20:
                for response in pool.map(lambda _: http.get(url), range(64)):
                    statuses[response.status_code] += 1
                    workers[response.headers["pid"]] += 1
    finally:
        process.terminate()
        process.wait()
    assert (statuses[200], set(statuses)) == (20, {200, 429})
