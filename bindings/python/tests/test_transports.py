import asyncio
import gc
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import httpx2
import pytest

import paceline
from paceline import LimitError, ManualClock, Request
from paceline.http import meters
from paceline.httpx import AsyncThrottledTransport, ThrottledTransport
from paceline.sqlite import sqlite_store

STEADY = {"backoff": {"jitter": "none"}}


@pytest.fixture(params=[httpx, httpx2], ids=lambda library: library.__name__)
def library(request):
    return request.param


class Rig:
    """Gives the answers in turn, each a status, (status, headers, body) or an error, and then 200s."""

    def __init__(self, answers, build=None, **options):
        self.clock, self.sent = ManualClock(), []
        self.limiter = (build or (lambda clock: paceline.token_bucket(limit=1000, per="1s", clock=clock)))(self.clock)

        def answer(request):
            self.sent.append(f"{request.url.host}{request.url.path.rstrip('/')}@{self.clock.now_ns() // 10**6}")
            given = answers.pop(0) if answers else 200
            if isinstance(given, Exception):
                raise given
            status, headers, body = (*given, "body")[:3] if isinstance(given, tuple) else (given, {}, "body")
            return httpx.Response(status, headers=headers, text=body)

        transport = httpx.MockTransport(answer)
        throttled = AsyncThrottledTransport(self.limiter, transport=transport, **{"retry": STEADY, **options})
        self.client = httpx.AsyncClient(transport=throttled)

    async def advance(self, milliseconds, step=10):
        for _ in range(milliseconds // step):
            for _ in range(20):
                await asyncio.sleep(0)
            self.clock.advance(f"{step}ms")

    async def play(self, *urls, method="GET", seconds=3, step=10):
        """The status or the refusal of each call, with 10 ms between their starts."""
        tasks = []
        for url in urls:
            tasks.append(asyncio.create_task(self.client.request(method, f"http://{url}")))
            await self.advance(10)
        await self.advance(seconds * 1000, step)
        results = await asyncio.gather(*tasks, return_exceptions=True)
        return [getattr(it, "status_code", None) or getattr(it, "reason", type(it).__name__) for it in results]


async def test_a_429_holds_its_origin_and_no_other():
    rig = Rig([(429, {"retry-after": "2"})])
    assert await rig.play("a", "a/2", "b", "a/3") == [200] * 4
    assert rig.sent[:2] == ["a@0", "b@20"]
    assert sorted(rig.sent[2:]) == ["a/2@2000", "a/3@2000", "a@2000"]


async def test_a_long_ban_refuses_callers_but_for_a_probe():
    rig = Rig([(429, {"retry-after": "3600"})], max_pause="2s")
    assert await rig.play("a", "a") == [429, "paused"]
    assert await rig.play("a", "a") == [200, 200]


async def test_githubs_secondary_limit_holds_a_minute_and_its_other_403_nobody():
    rig = Rig([(403, {}, "Resource not accessible"), (403, {}, "You have exceeded a secondary rate limit")])
    assert await rig.play("a/1", "a/2", "a/3", seconds=61, step=1000) == [403, 200, 200]
    assert sorted(rig.sent) == ["a/1@0", "a/2@10", "a/2@60030", "a/3@60030"]


@pytest.mark.parametrize(
    ("answer", "method", "options", "attempts"),
    [
        (500, "GET", {}, 2),
        (500, "POST", {}, 1),
        (500, "POST", {"idempotent": True}, 2),
        (429, "POST", {}, 2),
        (429, "POST", {"retry": False}, 1),
        ((429, {}, '{"error": {"type": "insufficient_quota"}}'), "POST", {}, 1),
        ((400, {"x-amzn-errortype": "ThrottlingException"}), "POST", {}, 2),
        (404, "GET", {}, 1),
        (404, "GET", {"retry": {"classify": lambda error, attempt: error.response.status_code == 404}}, 2),
        (httpx.ReadError("reset"), "GET", {}, 2),
        (httpx.ReadError("reset"), "POST", {}, 1),
    ],
)
async def test_what_is_retried(answer, method, options, attempts):
    rig = Rig([answer], lambda clock: paceline.concurrency(limit=1, clock=clock), **options)
    await rig.play("a", method=method)
    assert (len(rig.sent), rig.limiter.statistics().running) == (attempts, 0)


async def test_failures_open_a_breaker():
    rig = Rig([500, 500], lambda clock: paceline.circuit_breaker(failures=2, clock=clock))
    assert await rig.play("a") == ["circuit-open"]


async def test_request_gives_the_key_and_the_timeout():
    async def of(request):
        return Request(key=request.url.path, timeout="1s")

    def build(clock):
        return paceline.token_bucket(limit=1, per="1m", by="path", clock=clock)

    assert await Rig([], build, request=of).play("a/1", "a/2", "a/1") == [200, 200, "timeout"]


async def test_a_callback_that_raises_frees_the_slot():
    rig = Rig([], lambda clock: paceline.concurrency(limit=1, clock=clock), on_response=lambda *_: 1 / 0)
    assert await rig.play("a", "a") == ["ZeroDivisionError"] * 2
    assert rig.limiter.statistics().running == 0


@pytest.fixture
def server():
    """Sends its headers at once, and the end of each body when `finish` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with lock:
                http.open += 1
                http.most = max(http.most, http.open)
            self.send_response_only(200)
            self.send_header("content-length", "9" if self.path == "/broken" else "4")
            self.end_headers()
            self.wfile.write(b"bo")
            http.finish.wait()
            with lock:
                http.open -= 1
            self.wfile.write(b"dy")

    lock, http = threading.Lock(), ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    http.open, http.most, http.finish = 0, 0, threading.Event()
    http.url, http.handle_error = f"http://127.0.0.1:{http.server_port}/", lambda *_: None
    threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
    yield http
    http.finish.set()
    http.shutdown()
    http.server_close()


def test_threads_hold_a_slot_until_the_body_ends(library, server):
    slots = paceline.concurrency(limit=2)
    slots.on("queue", lambda event: event.depth == 14 and server.finish.set())
    with library.Client(transport=ThrottledTransport(slots), timeout=60) as client, ThreadPoolExecutor(16) as threads:
        bodies = list(threads.map(lambda _: client.get(server.url).text, range(16)))
    assert (bodies, slots.statistics().running) == (["body"] * 16, 0)
    assert server.most <= 2


async def test_tasks_hold_a_slot_until_the_body_ends_or_they_are_cancelled(library, server):
    slots = paceline.concurrency(limit=2)
    async with library.AsyncClient(transport=AsyncThrottledTransport(slots), timeout=60) as client:
        tasks = [asyncio.create_task(client.get(server.url)) for _ in range(16)]
        while server.open < 2:
            await asyncio.sleep(0.01)
        assert (slots.statistics().running, slots.statistics().waiting) == (2, 14)
        for task in tasks[:4]:
            task.cancel()
        server.finish.set()
        assert [response.text for response in await asyncio.gather(*tasks[4:])] == ["body"] * 12
    assert slots.statistics().running == 0


def test_a_body_that_is_closed_dropped_or_broken_frees_its_slot(library, server):
    slots, breaker = paceline.concurrency(limit=1), paceline.circuit_breaker(failures=1)
    with library.Client(transport=ThrottledTransport(paceline.chain([slots, breaker]))) as client:
        with client.stream("GET", server.url):
            assert slots.statistics().running == 1
        client.send(client.build_request("GET", server.url), stream=True)
        gc.collect()
        assert slots.statistics().running == 0
        server.finish.set()
        with pytest.raises(library.RemoteProtocolError):
            client.get(f"{server.url}broken")
        with pytest.raises(LimitError, match="circuit-open"):
            client.get(server.url)
    assert slots.statistics().running == 0


async def test_a_body_that_is_left_half_read_frees_its_slot_without_the_collector(library, server):
    slots = paceline.concurrency(limit=1)
    with library.Client(transport=ThrottledTransport(slots)) as client:
        response = client.send(client.build_request("GET", server.url), stream=True)
        assert next(response.iter_bytes()) == b"bo"
        assert slots.statistics().running == 0
    async with library.AsyncClient(transport=AsyncThrottledTransport(slots)) as client:
        response = await client.send(client.build_request("GET", server.url), stream=True)
        async for _ in response.aiter_bytes():
            break
        await asyncio.wait_for(slots.idle(), 30)


async def test_a_call_to_github_is_charged_to_the_member_that_is_named_for_its_quota():
    def build(clock):
        return paceline.chain(
            [paceline.sliding_log(name=it, limit=9, per="1h", clock=clock) for it in ("core", "search")]
        )

    rig = Rig([], build)
    assert await rig.play("a/user", "a/search/issues", "a/user", seconds=0) == [200] * 3
    assert [limit.used for limit in rig.limiter.peek(0).limits] == [2, 1]


@pytest.mark.parametrize("status", [200, 400])
def test_a_compressed_body_is_metered_and_arrives_whole(library, status):
    reply = {"type": "message", "usage": {"input_tokens": 700, "output_tokens": 30}, "content": "x" * 50_000}

    def answer(_):
        headers = {"content-encoding": "gzip", "content-type": "application/json"}
        return library.Response(
            status, headers=headers, stream=library.ByteStream(gzip.compress(json.dumps(reply).encode()))
        )

    limiter = paceline.presets.anthropic(input_tokens=1000, clock=ManualClock())
    client = library.Client(
        transport=ThrottledTransport(limiter, meters.anthropic(), transport=library.MockTransport(answer))
    )
    call = {"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
    assert client.post("http://a/v1/messages", json=call).json() == reply
    assert limiter.member("input_tokens").statistics().available == (300 if status == 200 else 1000)


@pytest.mark.parametrize(
    ("limiter", "options", "message"),
    [
        (object(), {}, "limiter"),
        (paceline.presets.openai(), {}, 'meter is required.*"tokens"'),
        (paceline.concurrency(limit=1), {"meter": meters.openai}, "meter"),
        (paceline.concurrency(limit=1), {"retries": 3}, "retries"),
        (paceline.concurrency(limit=1), {"retry": {"attempts": 0}}, "attempts"),
        (paceline.concurrency(limit=1), {"max_pause": "long"}, "max_pause"),
        (paceline.concurrency(limit=1), {"transport": httpx.AsyncHTTPTransport()}, "transport"),
    ],
)
def test_bad_options_are_named_when_it_is_built(limiter, options, message):
    with pytest.raises(paceline.InputError, match=message):
        ThrottledTransport(limiter, **options)


@pytest.mark.parametrize("form", ["alone", "keyed", "in a chain"])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_ban_on_a_shared_limiter_holds_every_processs_calls_to_its_origin_and_no_others(tmp_path, is_known, form):
    def answer(request):
        return (
            httpx.Response(429, headers={"retry-after": "3600"}) if request.url.path == "/ban" else httpx.Response(200)
        )

    key = "ann" if form == "keyed" else None

    def start():
        limit, store = (
            paceline.token_bucket(limit=99, per="1s", by=key and "user"),
            sqlite_store(tmp_path / "limits.db"),
        )
        shared = paceline.distributed(limit, store=store, name="api", timeout="1m", remember_denials=False)
        limiter = paceline.chain([shared, paceline.concurrency(limit=9)]) if form == "in a chain" else shared
        options = {"transport": httpx.MockTransport(answer), "request": lambda _: Request(key=key)}
        return httpx.Client(transport=ThrottledTransport(limiter, **options))

    one, other = start(), start()
    if is_known:
        other.get("https://b")
    assert [one.get("https://a/ban").status_code, other.get("https://b").status_code] == [429, 200]
    for client in (one, start()):
        with pytest.raises(LimitError, match="paused"):
            client.get("https://a")
