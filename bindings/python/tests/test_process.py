"""What the interpreter does behind a program's back: collecting garbage, signals, forking and exiting."""

import asyncio
import gc
import itertools
import sys
import weakref

import pytest

import paceline
from paceline import circuit_breaker, concurrency


async def test_a_dropped_lease_wakes_a_waiter(clock):
    slots = concurrency(limit=1, clock=clock)
    held = slots.attempt()
    task = asyncio.create_task(slots.acquire())
    await clock.advance_async(0)
    del held
    assert await task


def test_a_dropped_lease_reports_nothing(clock):
    breaker = circuit_breaker(failures=2, cooldown=1, clock=clock)
    breaker.attempt().failure()
    breaker.attempt()
    assert breaker.circuit() == "closed"
    breaker.attempt().failure()
    clock.advance(1)
    assert all(breaker.attempt().granted for _ in range(3))
    assert breaker.circuit() == "half-open"


def test_a_lease_that_is_dropped_while_an_exception_unwinds_leaves_that_exception(clock):
    slots = concurrency(limit=1, clock=clock)
    with pytest.raises(ZeroDivisionError):
        print(slots.attempt(), 1 / 0)
    assert slots.attempt()


def test_a_limiter_in_a_cycle_with_its_functions_and_leases_is_collected():
    class Service:
        def __init__(self):
            self.limiter = paceline.partitioned(create=lambda _: concurrency(limit=1) if self else None)
            self.limiter.on("grant", lambda _: self)
            self.lease = self.limiter.attempt(key="a")
            self.own = paceline.granted(lambda: handed_back.append(self.limiter.name))

    handed_back = []
    limiter = weakref.ref(Service().limiter)
    gc.collect()
    assert (limiter(), handed_back) == (None, [None])


def test_finalizers_may_run_at_any_line_of_a_call(clock, monkeypatch):
    slots = concurrency(limit=2, clock=clock)
    wait = paceline._signals.ThreadSignal.wait
    # Collects before it blocks, if the trace has not yet.
    monkeypatch.setattr(paceline._signals.ThreadSignal, "wait", lambda *args: (gc.collect(0), wait(*args))[1])

    def hold():
        with slots.attempt():
            yield

    def collect_at(line):
        lines = iter(range(line, -1, -1))

        def trace(*_):
            if next(lines, None) == 0:
                gc.collect(0)
                collected.append(line)
            return trace

        return trace

    collected = []
    tracer = sys.gettrace()
    gc.disable()
    try:
        for line in itertools.count():
            # Only the collector can free these: a lease, and a generator that is inside a with block.
            garbage = [slots.attempt(), hold()]
            next(garbage[1])
            garbage.append(garbage)
            del garbage
            sys.settrace(collect_at(line))
            lease = slots.acquire_blocking(2)
            sys.settrace(tracer)
            assert lease
            lease.release()
            assert slots.statistics().available == 2
            if len(collected) == line:
                break
    finally:
        sys.settrace(tracer)
        gc.enable()
    assert len(collected) > 50


def test_a_clock_and_its_engine_go_with_their_last_limiter():
    clock = paceline.ManualClock()
    slots = concurrency(limit=2, clock=clock)

    def hold(lease):
        with lease:
            yield

    garbage = [slots.attempt(), hold(slots.attempt())]
    next(garbage[1])
    garbage.append(garbage)
    watched = weakref.ref(clock)
    del clock, slots, garbage
    gc.collect()
    gc.collect()
    assert watched() is None


def test_importing_loads_nothing_that_gevent_must_patch_first_and_a_blocking_wait_starts_no_thread(run):
    program = """
        import os, sys, paceline, paceline.http
        limiter = paceline.leaky_bucket(limit=1, per="5ms")
        limiter.wait_blocking(), limiter.wait_blocking()
        print({"asyncio", "ssl", "socket"} & set(sys.modules), len(os.listdir("/proc/self/task")))
    """
    assert run(program if sys.platform == "linux" else program.replace("os.listdir", "(lambda _: [1])")) == "set() 1"


@pytest.mark.parametrize(
    "work",
    [
        "slots.run_blocking(id)",
        "slots.wrap(int)()",
        "with slots.attempt(): pass",
        "with slots.wait_blocking(): pass",
        "paced.run_blocking(id)",
        "plans.run_blocking(id, key=random.random().hex())",
        "step(enter())",
        "step(slots.run(id))",
    ],
)
def test_interrupts_at_any_moment_lose_no_slot_even_while_their_tracebacks_live(run, work):
    program = f"""
        import asyncio, random, signal, sys, paceline
        slots = paceline.concurrency(limit=10_000)
        paced = paceline.chain([slots, paceline.leaky_bucket(limit=1, per="100us")])
        plans = paceline.partitioned(create=lambda _: paceline.chain([slots]))
        slots.on("grant", id)

        async def enter():
            async with slots.wait():
                pass

        def step(coroutine):
            for _ in coroutine.__await__():
                pass

        def work():
            {work}

        # Apart from the `try`, which in Python 3.13.0 does not cover the jump back in a loop.
        def work_while_armed():
            while is_armed:
                work()

        def on_alarm(*_):
            global is_armed
            is_armed = False
            raise KeyboardInterrupt

        work()
        random.seed(1)
        signal.signal(signal.SIGALRM, on_alarm)
        # Python reports and drops an exception that lands in a finalizer.
        sys.unraisablehook = id
        kept = []
        for _ in range(1000):
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 4e-4))
                work_while_armed()
            except KeyboardInterrupt as error:
                kept.append(error)
        counts = paced.statistics()
        print(len(kept) > 500, slots.statistics().available, counts.waiting, counts.running)
    """
    assert run(program) == "True 10000 0 0"


def test_a_signal_handler_can_wait_on_the_limiter_that_its_thread_waits_on(run):
    program = """
        import signal, paceline
        limiter = paceline.leaky_bucket(limit=1, per="50ms")
        limiter.attempt()
        signal.signal(signal.SIGALRM, lambda *_: print(limiter.acquire_blocking().granted))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        print(limiter.acquire_blocking().granted)
    """
    assert run(program).split() == ["True", "True"]


def test_an_interrupted_thread_leaves_the_queue(run):
    assert (
        run("""
        import signal, threading, time, paceline
        slots = paceline.concurrency(limit=1)
        held = slots.attempt()

        def interrupt():
            while not slots.statistics().waiting:
                time.sleep(0.01)
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            slots.acquire_blocking()
        except KeyboardInterrupt:
            pass
        print(slots.statistics().waiting)
    """)
        == "0"
    )


def test_a_forked_child_keeps_the_usage_but_not_the_waiters_and_gets_timers_and_jitter_of_its_own(run):
    assert (
        run("""
        import os, threading, time, paceline
        hourly = paceline.sliding_log(limit=1, per="1h")
        quick = paceline.leaky_bucket(limit=1, per="5ms")
        hourly.attempt()

        def keep_busy():
            while True:
                quick.peek()

        threading.Thread(target=keep_busy, daemon=True).start()
        threading.Thread(target=hourly.acquire_blocking, daemon=True).start()
        while not hourly.statistics().waiting:
            time.sleep(0.01)
        reader, writer = os.pipe()
        delays = set()
        for _ in range(10):
            if os.fork() == 0:
                counts = hourly.statistics()
                assert (counts.available, counts.waiting) == (0, 0), counts
                assert quick.acquire_blocking() and quick.acquire_blocking()
                os.write(writer, str(next(paceline.backoff())).encode())
                os._exit(0)
            assert os.wait()[1] == 0
            delays.add(os.read(reader, 100))
        assert hourly.statistics().waiting == 1
        print(len(delays))
    """)
        == "10"
    )


def test_a_forked_child_keeps_its_own_slots_and_runs_and_none_of_other_threads(run):
    program = """
        import os, threading, time, paceline
        slots, rate = paceline.concurrency(limit=3), paceline.token_bucket(limit=9, per="1h")
        plans = paceline.partitioned(create=lambda _: paceline.concurrency(limit=1))
        for limiter, key in [(slots, None), (slots, None), (rate, None), (plans, "a")]:
            work = lambda: limiter.run_blocking(lambda _: time.sleep(999), key=key)
            running = limiter.statistics().running
            threading.Thread(target=work, daemon=True).start()
            while limiter.statistics().running == running:
                time.sleep(0.01)

        def running():
            return [limiter.statistics().running for limiter in (slots, rate, plans)]

        with slots.attempt():
            if child := os.fork():
                assert os.wait()[1] == 0
            print(running(), flush=True)
        if not child:
            for limiter in (slots, rate, plans):
                limiter.idle_blocking()
            print(slots.statistics().available, rate.statistics().available)
    """
    assert run(program).splitlines() == ["[1, 0, 0]", "3 8", "[3, 1, 1]"]


def test_a_child_that_a_task_forks_has_none_of_the_other_tasks_and_can_wait_in_a_loop_of_its_own(run):
    program = """
        import asyncio, multiprocessing, paceline
        slots, pace = paceline.concurrency(limit=2), paceline.leaky_bucket(limit=1, per="20ms")

        async def wait_twice():
            return await pace.wait() and await pace.wait()

        def in_child():
            counts = slots.statistics()
            print(counts.running, counts.waiting, asyncio.run(wait_twice()).granted)

        async def main():
            await wait_twice()
            async with slots.wait():
                tasks = [asyncio.create_task(slots.run(lambda _: asyncio.sleep(999))) for _ in range(3)]
                await asyncio.sleep(0)
                child = multiprocessing.get_context("fork").Process(target=in_child)
                child.start()
                child.join()

        asyncio.run(main())
    """
    assert run(program) == "1 0 True"


def test_a_program_exits_quietly_with_leases_waiters_and_busy_threads_left(run):
    program = """
        import asyncio, threading, time, paceline
        slots, pace = paceline.concurrency(limit=1, expire_after="1h"), paceline.leaky_bucket(limit=1, per="200us")
        pace.on("grant", lambda event: time.sleep(0.0005))
        held = slots.attempt()
        pace.clock.set_timer(0, lambda: [time.sleep(0.001) for _ in range(10**6)])

        def block():
            while True:
                pace.run_blocking(lambda _: time.sleep(0.001))

        async def wait():
            while True:
                await pace.wait()

        for work in (slots.acquire_blocking, block, block, lambda: asyncio.run(wait())):
            threading.Thread(target=work, daemon=True).start()
        while pace.statistics().succeeded < 20:
            time.sleep(0.01)

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.02)

        time.slow = SlowToGo()
    """
    for _ in range(3):
        assert run(program) == ""


def test_a_shared_retry_policy_can_be_used_whenever_the_collector_runs(run):
    program = """
        import gc, paceline
        kept = []

        def fail(_):
            raise OSError

        def classify(error, attempt):
            # With no spare tuples, making the next one may start a collection.
            kept.extend((spare, spare) for spare in range(2100))
            gc.set_threshold(1)
            return 0

        def on_collection(*_):
            policy.run_blocking(id)
            kept.extend((spare, spare) for spare in range(50))

        policy = paceline.retry(attempts=1, classify=classify, on_give_up=lambda _: gc.set_threshold(0))
        gc.callbacks.append(on_collection)
        for _ in range(20):
            try:
                policy.run_blocking(fail)
            except OSError:
                pass
        gc.callbacks.clear()
    """
    run(program)


@pytest.mark.parametrize("limiter", ["slots", "paceline.chain([own])"])
@pytest.mark.parametrize(
    "lease",
    [
        "limiter.attempt()",
        "await asyncio.create_task(limiter.wait())",
        "await asyncio.to_thread(limiter.wait_blocking)",
    ],
)
def test_in_a_fork_a_slot_is_that_of_the_task_that_entered_its_lease(run, limiter, lease):
    program = f"""
        import asyncio, os, types, paceline
        slots = paceline.concurrency(limit=4)
        methods = ("attempt", "acquire", "statistics", "replenish")
        own = types.SimpleNamespace(**{{name: getattr(slots, name) for name in methods}})
        limiter = {limiter}

        async def other(entered):
            bare = limiter.attempt(), limiter.attempt()
            with {lease}:
                entered.set()
                await asyncio.Event().wait()

        async def main():
            entered = asyncio.Event()
            task = asyncio.create_task(other(entered))
            await entered.wait()
            with {lease}:
                if not os.fork():
                    print(limiter.statistics().running, flush=True)
                    os._exit(0)
                os.wait()

        asyncio.run(main())
    """
    assert run(program) == "1"


def test_a_finalizer_can_take_the_first_slot_while_the_interpreter_exits(run):
    program = """
        import asyncio, os, paceline

        class Late:
            def __del__(self, slots=paceline.concurrency(limit=1), write=os.write):
                with slots.attempt():
                    write(1, b"done")

        late = Late()
    """
    assert run(program) == "done"


def test_a_child_that_is_forked_during_another_threads_first_timer_can_set_one(run):
    printed = run("""
        import os, signal, threading, paceline
        from importlib.machinery import BuiltinImporter
        entered, find_spec, parent = threading.Event(), BuiltinImporter.find_spec, os.getpid()

        def stall(name, *rest):
            if name == "_thread" and os.getpid() == parent:
                entered.set()
                threading.Event().wait()
            return find_spec(name, *rest)

        BuiltinImporter.find_spec = stall
        clock, fired = paceline.sliding_log(limit=1, per="1h").clock, threading.Event()
        threading.Thread(target=clock.set_timer, args=(10**12, print), daemon=True).start()
        assert entered.wait(10)
        if os.fork() == 0:
            signal.alarm(10)
            clock.set_timer(0, fired.set)
            os._exit(0 if fired.wait() else 1)
        print(os.wait()[1])
    """)
    assert printed == "0"
