"""`wrap` and `retry` on callables that return awaitables without being `async def`."""

import asyncio
import functools
import inspect
import json
import threading
from collections.abc import Coroutine
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx2
import openai
import pytest

from paceline import InputError, LimitError, chain, circuit_breaker, concurrency, leaky_bucket, retry

AT_ONCE = {"base": "1ms", "max": "1ms"}


def decorated(fn):
    @functools.wraps(fn)
    def plain(*args):
        return fn(*args)

    return plain


def as_object(fn):
    return type("Callable", (), {"__call__": lambda _, *args: fn(*args)})()


class Pending(Coroutine):
    """A coroutine that is none of Python's own, as aiohttp's requests are."""

    def __init__(self, inner):
        self.inner = inner

    def __await__(self):
        return self.inner.__await__()

    def send(self, value):
        return self.inner.send(value)

    def throw(self, *error):
        return self.inner.throw(*error)


FORMS = {
    "decorated": decorated,
    "partial": lambda fn: functools.partial(decorated(fn)),
    "lambda": lambda fn: lambda *args: fn(*args),
    "object": as_object,
    "own coroutine": lambda fn: lambda *args: Pending(fn(*args)),
}


@pytest.mark.parametrize("form", FORMS)
async def test_the_work_is_paced_and_holds_its_slot_until_it_ends(clock, form):
    limiter = chain([leaky_bucket(limit=1, per="1s", clock=clock), concurrency(limit=2, clock=clock)])
    starts, finish = [], asyncio.Event()

    async def work(number):
        starts.append(clock.now_ns() // 10**9)
        await finish.wait()
        return number

    wrapped = limiter.wrap(FORMS[form](work))
    calls = [wrapped(number) for number in range(4)]
    clock.advance(10)
    results = asyncio.gather(*calls)
    await clock.advance_async(10)
    finish.set()
    await clock.advance_async(10)
    assert (await results, starts) == ([0, 1, 2, 3], [10, 11, 20, 21])


@pytest.mark.parametrize("form", [*FORMS, "task"])
async def test_failures_reach_the_breaker_and_are_retried(form):
    breaker, errors = circuit_breaker(failures=3), [OSError()] * 9

    async def work():
        raise errors.pop()

    fn = (lambda: asyncio.ensure_future(work())) if form == "task" else FORMS[form](work)
    with pytest.raises(LimitError, match="circuit-open"):
        await retry(backoff=AT_ONCE)(breaker.wrap(fn))()
    assert len(errors) == 6


async def test_a_new_lambda_does_not_block_the_loop_whose_tasks_have_the_slots():
    slots = concurrency(limit=1)

    async def call(number):
        return await slots.wrap(lambda: asyncio.sleep(0.001, number))()

    assert await asyncio.gather(*map(call, range(5))) == [0, 1, 2, 3, 4]


async def test_a_plain_function_stays_plain_inside_a_loop():
    double = retry()(leaky_bucket(limit=1, per="2ms").wrap(lambda number: 2 * number))
    assert [double(number) for number in range(3)] == [0, 2, 4]


def test_outside_a_loop_a_decorator_may_run_the_async_function_or_return_its_coroutine():
    slots = concurrency(limit=1)

    async def free_slots():
        return slots.statistics().available

    runner = functools.wraps(free_slots)(lambda: asyncio.run(free_slots()))
    assert retry()(slots.wrap(runner))() == 0
    assert asyncio.run(retry()(slots.wrap(decorated(free_slots)))()) == 0
    assert slots.statistics().available == 1


async def test_the_openai_sdks_async_methods():
    slots, statuses, free = concurrency(limit=2), [200, 200, 200, 503], []

    async def answer(request):
        free.append(slots.statistics().available)
        await asyncio.sleep(0.001)
        return httpx2.Response(statuses.pop(), json={"id": json.loads(request.content)["model"], "choices": []})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    async with openai.AsyncOpenAI(api_key="none", base_url="http://mock", max_retries=0, http_client=http) as client:
        create = retry(backoff=AT_ONCE)(slots.wrap(client.chat.completions.create))
        answers = await asyncio.gather(*(create(model=model, messages=[]) for model in "abc"))
    assert [one.id for one in answers] == ["a", "b", "c"]
    assert (len(free), min(free), slots.statistics().succeeded) == (4, 0, 4)


@pytest.fixture
def server():
    """Stands in for OpenAI. It answers with each of its `statuses`, and then with 200."""
    state = SimpleNamespace(statuses=[], requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            state.requests += 1
            self.send_response(state.statuses.pop(0) if state.statuses else 200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"id": "ok", "choices": []}')

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        state.url = f"http://127.0.0.1:{http.server_port}"
        state.client = lambda: openai.AsyncOpenAI(api_key="none", base_url=state.url, max_retries=0)
        yield state
        http.shutdown()


async def test_the_openai_sdks_streaming_response_is_retried_and_holds_its_slot_for_the_block(clock, server):
    slots, server.statuses = concurrency(limit=1, clock=clock), [503, 429]
    async with server.client() as client:
        create = retry(backoff=AT_ONCE)(slots.wrap(client.chat.completions.with_streaming_response.create))
        async with create(model="m", messages=[]) as response:
            assert ((await response.parse()).id, server.requests, slots.statistics().running) == ("ok", 3, 1)
            second = asyncio.create_task(parse(create(model="m", messages=[])))
            await clock.advance_async(1)
            assert (slots.statistics().waiting, server.requests) == (1, 3)
        assert (response.is_closed, (await second).id, slots.statistics().available) == (True, "ok", 1)


async def parse(call):
    async with call as response:
        return await response.parse()


async def test_a_block_that_raises_is_reported_but_not_retried(clock, server):
    breaker = circuit_breaker(failures=1, clock=clock)
    async with server.client() as client:
        create = retry(backoff=AT_ONCE)(breaker.wrap(client.chat.completions.with_streaming_response.create))
        with pytest.raises(OSError, match="disk full"):
            async with create(model="m", messages=[]):
                raise OSError("disk full")
    assert (server.requests, breaker.circuit()) == (1, "open")


async def test_a_stream_that_is_returned_holds_no_slot(server):
    slots = concurrency(limit=1)
    async with server.client() as client:
        stream = await slots.wrap(client.chat.completions.create)(model="m", messages=[], stream=True)
        assert (stream.response.is_closed, slots.statistics().available) == (False, 1)
        await stream.close()


class Fetch(Pending):
    """Can be awaited or entered, as aiohttp's requests can."""

    def __aenter__(self):
        return self.inner

    async def __aexit__(self, *_):
        pass


@pytest.mark.parametrize("first", ["await", "enter"])
async def test_a_call_that_can_be_awaited_or_entered_still_can(first):
    slots, errors = concurrency(limit=1), [OSError()]

    async def work():
        if errors:
            raise errors.pop()
        return slots.statistics().running

    fetch = retry(backoff=AT_ONCE)(slots.wrap(lambda: Fetch(work())))
    for way in (first, "await", "enter"):
        call = fetch()
        assert inspect.iscoroutine(call)
        if way == "await":
            assert await asyncio.create_task(call) == 1
        else:
            async with call as running:
                assert (running, slots.statistics().running) == (1, 1)
        assert slots.statistics().running == 0


async def test_an_async_context_manager_holds_its_slot_for_the_block(server):
    slots = concurrency(limit=1)

    @slots.wrap
    @asynccontextmanager
    async def connect():
        yield slots.statistics().running

    async with connect() as running:
        assert (running, slots.statistics().running) == (1, 1)
    async with httpx2.AsyncClient() as client, slots.wrap(client.stream)("POST", server.url, content="?") as response:
        assert (response.status_code, slots.statistics().running) == (200, 1)
    assert slots.statistics().running == 0


LAMBDA_PRELUDE = """
    import asyncio, faulthandler
    from paceline import chain, concurrency, leaky_bucket, partitioned

    faulthandler.dump_traceback_later(20, exit=True)

    class Own:
        def __init__(self, inner):
            self.attempt, self.acquire = inner.attempt, inner.acquire
            self.statistics, self.replenish = inner.statistics, inner.replenish
"""


@pytest.mark.parametrize(
    "limiter",
    [
        "slots",
        "chain([Own(slots)])",
        "chain([Own(slots), leaky_bucket(limit=1, per='5ms')])",
        "chain([slots, leaky_bucket(limit=1, per='5ms')])",
        "partitioned(create=lambda _: slots)",
    ],
)
def test_new_lambdas_never_wait_for_their_own_loop(run, limiter):
    program = f"""
        slots = concurrency(limit=1, by="user")
        limiter = {limiter}

        def call(result):
            return limiter.wrap(lambda: asyncio.sleep(0.001, result), key="k")()

        async def worker():
            return sum([await call(1) for _ in range(5)])

        async def main():
            with limiter.attempt(key="k"):
                behind_attempt = call(7)
            print(await behind_attempt, await asyncio.gather(worker(), worker(), worker()))

        with concurrency(limit=1).attempt():
            asyncio.run(main())
    """
    assert run(LAMBDA_PRELUDE, program) == "7 [5, 5, 5]"


async def test_a_plain_function_waits_for_another_thread_whatever_else_its_loop_holds():
    permits = leaky_bucket(limit=1, per="1h", replenish="manual")
    permits.attempt()

    def refill():
        while not permits.statistics().waiting:
            pass
        permits.replenish()

    async with concurrency(limit=1).wait():
        threading.Thread(target=refill, daemon=True).start()
        assert permits.wrap(lambda: "done")() == "done"


async def test_a_plain_function_that_once_could_not_be_served_is_plain_afterwards():
    slots = concurrency(limit=1)
    double = retry()(slots.wrap(lambda number: 2 * number))
    async with slots.wait():
        later = double(1)
    assert (await later, double(2)) == (2, 4)


async def test_a_plain_function_is_not_held_up_by_the_slots_that_it_has_reserved():
    inner = [concurrency(limit=2) for _ in range(2)]
    methods = ("attempt", "acquire", "statistics", "replenish")
    own = [SimpleNamespace(**{name: getattr(one, name) for name in methods}) for one in inner]
    limiter = chain([concurrency(limit=2), *own])
    async with limiter.wait():
        assert limiter.wrap(lambda: "done")() == "done"


@pytest.mark.parametrize(
    ("limiter", "key"),
    [
        ("concurrency(limit=1, by='user')", "'ann'"),
        ("concurrency(limit=1, by='user')", "{'user': 'ann'}"),
        ("concurrency(limit=1, by='user', expire_after='1h')", "'ann'"),
        ("chain([concurrency(limit=9), concurrency(limit=1, by='user')])", "'ann'"),
        ("partitioned(create=lambda _: concurrency(limit=1))", "'ann'"),
    ],
)
def test_a_new_lambda_does_not_count_on_a_thread_that_has_another_keys_slot(run, limiter, key):
    program = f"""
        limiter = {limiter}

        async def main():
            other = await asyncio.to_thread(limiter.attempt, key="bob")
            with await asyncio.to_thread(limiter.wait_blocking, key={key}):
                call = limiter.wrap(lambda: asyncio.sleep(0, "done"), key={key})()
            print(await call)

        asyncio.run(main())
    """
    assert run(LAMBDA_PRELUDE, program) == "done"


def test_a_new_lambda_stops_blocking_once_another_thread_passes_the_slot_to_its_loop(run):
    program = """
        import threading
        slots, taken = concurrency(limit=1), threading.Event()

        def hold():
            with slots.attempt():
                taken.set()
                while slots.statistics().waiting < 2:
                    pass
                threading.Event().wait(0.1)

        async def main():
            threading.Thread(target=hold).start()
            taken.wait()
            ahead = asyncio.create_task(slots.run(lambda _: "first"))
            await asyncio.sleep(0)
            print(await slots.wrap(lambda: asyncio.sleep(0, "second"))(), await ahead)

        asyncio.run(main())
    """
    assert run(LAMBDA_PRELUDE, program) == "second first"


def test_new_lambdas_on_two_loops_do_not_wait_for_each_other(run):
    program = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        slots, both = concurrency(limit=2), threading.Barrier(2)

        async def main():
            async with slots.wait():
                both.wait()
                call = slots.wrap(lambda: asyncio.sleep(0, 1))()
            return await call

        print(sum(ThreadPoolExecutor().map(asyncio.run, [main(), main()])))
    """
    assert run(LAMBDA_PRELUDE, program) == "2"


async def test_a_generator_is_refused_in_every_form():
    def rows(_):
        yield

    async def rows_later(_):
        yield

    slots = concurrency(limit=1)
    for fn in (rows, rows_later, type("Rows", (), {"__call__": rows})()):
        for call in (slots.wrap, slots.run, slots.run_blocking, retry(), retry().run, retry().run_blocking):
            with pytest.raises(InputError, match="generator"):
                await call(fn)


async def test_static_and_class_methods_stay_so():
    slots = concurrency(limit=1)

    class Service:
        @retry()
        @slots.wrap
        @staticmethod
        def static(value):
            return value, slots.statistics().running

        @slots.wrap
        @classmethod
        async def of_class(cls):
            return cls, slots.statistics().running

    assert (Service().static(7), await Service().of_class()) == ((7, 1), (Service, 1))
