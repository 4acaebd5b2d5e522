import asyncio
import re
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import httpx
import pytest
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, Header, HTTPException, Request, WebSocket
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from fastapi.testclient import TestClient
from starlette.middleware import Middleware
from starlette.routing import Route
from starlette.testclient import WebSocketDenialResponse

import paceline
import paceline.django
import paceline.flask
from paceline import InputError
from paceline.fastapi import RateLimited, init_app, rate_limit, user_of
from paceline.http import Limit, RateLimitMiddleware, named_limiters

PEER = ("192.0.2.1", 1)


@pytest.fixture
def app():
    init_app(app := FastAPI())
    return app


@pytest.fixture
def client(app):
    return TestClient(app, raise_server_exceptions=False, client=PEER)


def defined(limit, **options):
    limiters = named_limiters(**options)
    limiters.define("api", limit)
    return limiters


def limited(limit, **options):
    return Depends(rate_limit(defined(limit), "api", **options))


def statuses(client, times, path="/", **request):
    return [client.get(path, **request).status_code for _ in range(times)]


async def ok():
    return "ok"


def test_limits_on_an_app_a_router_and_a_route_stack_and_one_dependency_counts_once():
    everywhere = limited(Limit.per_hour(4))
    app, router = FastAPI(dependencies=[everywhere]), APIRouter(dependencies=[limited(Limit.per_hour(3)), everywhere])
    init_app(app)
    router.get("/one", dependencies=[limited(Limit.per_hour(1))])(ok)
    router.get("/three")(ok)
    app.include_router(router)
    app.get("/four")(ok)
    client = TestClient(app, client=PEER)
    answers = [client.get(path) for path in ["/one", "/one", "/three", "/four", "/four"]]
    found = [(answer.status_code, answer.headers["x-ratelimit-limit"]) for answer in answers]
    assert found == [(200, "1"), (429, "1"), (200, "3"), (200, "4"), (429, "4")]
    assert (answers[1].json(), answers[1].headers["retry-after"]) == ({"detail": "Too Many Requests"}, "3600")


@pytest.mark.parametrize(
    "user_of", [str, lambda id: {"id": id}, lambda id: {"sub": id}, lambda id: SimpleNamespace(id=id)]
)
def test_the_user_comes_from_a_dependency_which_runs_first_and_once(app, client, user_of):
    calls = []

    def current_user(x_user: Annotated[str, Header()]):
        calls.append(x_user)
        if x_user == "stranger":
            raise HTTPException(401)
        return user_of(x_user)

    limiters = defined(Limit.per_hour(1), user=pytest.fail)
    app.get(
        "/", dependencies=[Depends(rate_limit(limiters, "api", user=Depends(current_user))), Depends(current_user)]
    )(ok)
    users = ["ann", "bob", "ann", "stranger"]
    assert [client.get("/", headers={"x-user": user}).status_code for user in users] == [200, 200, 429, 401]
    assert calls == users
    limiters.reset("api", user="ann")
    assert statuses(client, 1, headers={"x-user": "ann"}) == [200]


def test_a_user_with_no_id_is_an_error(app):
    app.get("/", dependencies=[limited(Limit.per_hour(1), user=Depends(lambda: {"name": "ann"}))])(ok)
    with pytest.raises(InputError, match='"id"'):
        TestClient(app).get("/")


@pytest.mark.parametrize(("do", "status"), [("value", 200), ("own", 202), ("raise", 404), ("crash", 500), ("", 422)])
def test_every_kind_of_response_has_the_headers_and_meets_the_refund_rule(app, client, do, status):
    @app.get("/", dependencies=[limited(Limit.per_hour(2).refund_when(lambda response: response.status == status))])
    def route(do: str):
        if do == "raise":
            raise HTTPException(404)
        return {"value": {}, "own": PlainTextResponse("own", 202)}[do]

    for _ in range(3):
        answer = client.get("/", params={"do": do} if do else {})
        assert (answer.status_code, answer.headers.get_list("x-ratelimit-remaining")) == (status, ["1"])


def test_the_schema_is_as_without_a_limit(app):
    plain = FastAPI()
    plain.get("/")(ok)
    app.get("/", dependencies=[limited(Limit.per_hour(1)), limited(Limit.per_hour(1), user=Depends(ok))])(ok)
    assert app.openapi() == plain.openapi()


def test_the_value_is_the_lease_or_none_if_skipped(app, client):
    limit = limited(Limit.per_hour(10), cost=lambda request: 5, skip=lambda request: "free" in request.query_params)

    @app.get("/")
    async def route(lease: Annotated[paceline.Lease | None, limit]):
        if lease:
            await lease.settle_async(2)
        return lease and lease.limit

    assert statuses(client, 4) == [200, 200, 200, 429]
    assert client.get("/?free").json() is None


def test_a_refusal_is_the_applications_to_word_or_the_limits(app, client):
    app.add_exception_handler(RateLimited, lambda _, error: JSONResponse(error.lease.limit, error.status_code))
    app.get("/", dependencies=[limited(Limit.per_hour(1))])(ok)
    own = Limit.per_hour(0).response(lambda request, lease: PlainTextResponse(request.url.path, 418))
    app.get("/own", dependencies=[limited(own)])(ok)
    _, refusal = client.get("/"), client.get("/")
    assert (refusal.status_code, refusal.json(), refusal.headers["retry-after"]) == (429, 1, "3600")
    assert (client.get("/own").status_code, client.get("/own").text) == (418, "/own")


def test_a_stream_holds_its_slot_and_a_background_task_does_not(app, client):
    slots, breaker, held = paceline.concurrency(limit=1), paceline.circuit_breaker(failures=1), []

    def task():
        held.append(slots.statistics().running)
        raise OSError("the mail server is down")

    @app.get("/", dependencies=[Depends(rate_limit(paceline.chain([slots, breaker])))])
    def route(tasks: BackgroundTasks):
        tasks.add_task(task)
        return StreamingResponse(str(slots.statistics().running) for _ in range(2))

    assert (client.get("/").text, held, breaker.circuit()) == ("11", [0], "closed")


async def test_a_handler_keeps_its_slot_when_middleware_has_answered_for_it(app):
    slots, has_begun, may_end, sent = paceline.concurrency(limit=1), threading.Event(), threading.Event(), []

    @app.get("/", dependencies=[Depends(rate_limit(slots))])
    def route():
        has_begun.set()
        may_end.wait()

    @app.middleware("http")
    async def give_up(request: Request, call_next):
        rest = asyncio.create_task(call_next(request))
        await asyncio.to_thread(has_begun.wait)
        rest.cancel()
        return PlainTextResponse("late", 504)

    async def server(scope, receive, send):
        async def watch(message):
            await send(message)
            if message["type"] == "http.response.body":
                sent.append(slots.statistics().running)
                may_end.set()

        await app(scope, receive, watch)

    async with httpx.AsyncClient(transport=httpx.ASGITransport(server)) as client:
        assert (await client.get("http://localhost/")).status_code == 504
    assert (sent, slots.statistics().running) == ([1], 0)


def test_a_websocket_holds_a_slot_and_the_next_is_refused(app, client):
    slots = paceline.concurrency(limit=1)

    @app.websocket("/", dependencies=[Depends(rate_limit(slots)), limited(Limit.per_hour(1))])
    async def route(socket: WebSocket):
        await socket.accept()
        await socket.receive()

    with client.websocket_connect("/") as first:
        assert dict(first.extra_headers)[b"x-ratelimit-remaining"] == b"0"
        with pytest.raises(WebSocketDenialResponse) as refusal, client.websocket_connect("/"):
            pass
    assert (refusal.value.status_code, "retry-after" in refusal.value.headers) == (429, False)
    assert slots.statistics().running == 0


@pytest.mark.parametrize("has_own_call", [False, True])
def test_a_mounted_application_is_limited(app, client, has_own_call):
    app.mount("/inner", inner := FastAPI())
    if has_own_call:
        init_app(inner)
    inner.get("/", dependencies=[limited(Limit.per_hour(1))])(ok)
    answers = [client.get("/inner/") for _ in range(2)]
    assert [(one.status_code, one.headers["x-ratelimit-limit"]) for one in answers] == [(200, "1"), (429, "1")]


def test_without_init_app_a_route_fails():
    app = FastAPI()
    app.get("/", dependencies=[limited(Limit.per_hour(1))])(ok)
    with pytest.raises(RuntimeError, match=r"init_app\(app\)"):
        TestClient(app).get("/")


def test_asgi_middleware_is_no_decorator_and_no_dependency(app):
    limiters = defined(Limit.per_hour(1))

    async def three(item: int, page: int, sender: str):
        pass

    def defaults(a, b=1, c=2):
        pass

    for handler in (ok, three, defaults, paceline.concurrency(limit=1).wrap(three)):
        with pytest.raises(InputError, match=r"Depends\(paceline.fastapi.rate_limit"):
            limiters.throttle("api")(app.get("/")(handler))
        with pytest.raises(InputError, match="cannot decorate"):
            RateLimitMiddleware(handler, paceline.concurrency(limit=1))
    with pytest.raises(InputError, match=r"Depends\(paceline.fastapi.rate_limit"):
        app.get("/", dependencies=[Depends(limiters.throttle("api"))])(ok)
    with pytest.raises(TypeError, match="use_in_depends"):
        rate_limit(limiters, "api")(app.get("/")(ok))


def test_asgi_middleware_still_limits_the_whole_application(app, client):
    app.add_middleware(defined(Limit.per_hour(1)).throttle("api"))
    app.get("/")(ok)
    assert statuses(client, 2) == [200, 429]


async def test_a_handler_in_a_thread_keeps_its_slot_when_the_server_cancels_the_request(app):
    slots, has_begun, may_end = paceline.concurrency(limit=1), threading.Event(), threading.Event()

    @app.get("/", dependencies=[Depends(rate_limit(slots))])
    def route():
        has_begun.set()
        may_end.wait()

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        request = asyncio.create_task(client.get("http://localhost/"))
        await asyncio.to_thread(has_begun.wait)
        request.cancel()
        for _ in range(100):
            await asyncio.sleep(0)
        held = slots.statistics().running
        may_end.set()
        await asyncio.wait([request])
    assert (held, slots.statistics().running) == (1, 0)


def assert_does_not_start(app, message):
    with pytest.raises(InputError, match=message), TestClient(app):
        pass
    with pytest.raises(InputError, match=message):
        TestClient(app).get("/")


@pytest.fixture(params=["application", "router", "mount"])
def routes(request, app):
    """Adds a route in each kind of place."""

    def add(handler, **options):
        place = {"application": app, "router": APIRouter(), "mount": FastAPI()}[request.param]
        place.get("/", **options)(handler)
        if request.param == "router":
            app.include_router(place, prefix="/inner")
        elif request.param == "mount":
            app.mount("/inner", place)
        return handler

    return add


@pytest.mark.parametrize("adapter", [rate_limit, paceline.flask.rate_limit, lambda named, name: named.throttle(name)])
def test_a_limit_that_is_not_in_depends_stops_the_start(app, routes, adapter):
    limit = adapter(defined(Limit.per_hour(1)), "api")
    routes(lambda lease=limit: "ok")
    assert_does_not_start(app, 'parameter "lease" is not in Depends')


def test_so_does_one_in_the_annotation_of_a_dependency(app):
    def inner(lease: Annotated[Any, rate_limit(paceline.concurrency(limit=1))] = None):
        pass

    app.get("/", dependencies=[Depends(inner)])(ok)
    assert_does_not_start(app, "is not in Depends")


@pytest.mark.parametrize("method", ["attempt", "wait", "acquire"])
@pytest.mark.parametrize("form", [lambda ask: ask, lambda ask: partial(ask, 2)])
def test_a_limiters_method_in_depends_stops_the_start(app, routes, method, form):
    routes(ok, dependencies=[Depends(form(getattr(paceline.concurrency(limit=1), method)))])
    assert_does_not_start(app, f"limiter.{method}")


def test_a_limiter_is_no_dependency(app):
    wrong = Depends(paceline.concurrency(limit=1))
    with pytest.raises(AssertionError, match="callable"):
        app.get("/", dependencies=[wrong])(ok)
    with pytest.raises((AssertionError, TypeError), match="callable"):
        app.get("/")(lambda lease=wrong: "ok")


@pytest.mark.parametrize("new", [lambda limiter: limiter.wrap, paceline.flask.rate_limit, paceline.django.rate_limit])
def test_a_decorator_above_the_routes_stops_the_start(app, routes, new):
    @new(paceline.concurrency(limit=1))
    @routes
    def route():
        pass

    assert_does_not_start(app, "above the route's")


def test_a_wrapped_handler_may_also_have_a_free_route(app, client):
    def local():
        pass

    limiter = paceline.concurrency(limit=1)
    limiter.wrap(ok)
    app.get("/")(ok)
    app.get("/free")(local)
    app.get("/limited")(limiter.wrap(local))
    assert [client.get(path).status_code for path in ["/", "/free", "/limited"]] == [200] * 3


def test_middleware_that_include_router_drops_stops_the_start(app, client):
    limit = Middleware(defined(Limit.per_hour(1)).throttle("api"))
    route = Route("/", lambda _: PlainTextResponse("ok"), middleware=[limit])
    app.include_router(APIRouter(routes=[route]), prefix="/inner")
    assert_does_not_start(app, "drops its middleware")
    init_app(direct := FastAPI(routes=[route]))
    assert statuses(TestClient(direct, client=PEER), 2) == [200, 429]


@pytest.mark.parametrize(
    "route",
    [
        "@limiter.wrap\n@app.get('/')\ndef route(): ...",
        "app.get('/', dependencies=[Depends(concurrency(limit=1).attempt)])(lambda: 1)",
        "from paceline.fastapi import rate_limit\napp.get('/')(lambda lease=rate_limit(limiter): 1)",
        "limit = Middleware(RateLimitMiddleware, limiter)\n"
        "app.include_router(APIRouter(routes=[Route('/', print, middleware=[limit])]))",
    ],
)
def test_these_mistakes_stop_an_application_that_has_no_init_app(route):
    program = f"""
from paceline import concurrency
from paceline.http import RateLimitMiddleware
limiter = concurrency(limit=1)
from fastapi import APIRouter, Depends, FastAPI
from starlette.middleware import Middleware
from starlette.routing import Route
app = FastAPI()
{route}
app({{"type": "http"}}, None, None).send(None)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "the route / is not limited" in ran.stderr


async def test_the_server_is_told_that_the_start_has_failed(app):
    app.get("/", dependencies=[Depends(paceline.concurrency(limit=1).attempt)])(ok)
    events, sent = asyncio.Queue(), asyncio.Queue()
    events.put_nowait({"type": "lifespan.startup"})
    with pytest.raises(InputError):
        await app({"type": "lifespan"}, events.get, sent.put)
    assert sent.get_nowait()["type"] == "lifespan.startup.failed"


def test_a_reused_response_has_each_clients_own_headers(app, client):
    shared = PlainTextResponse("ok")
    app.get("/", dependencies=[limited(Limit.per_hour(3), user=lambda request: request.url.query)])(lambda: shared)
    assert [client.get(f"/?{user}").headers["x-ratelimit-remaining"] for user in "aab"] == ["2", "1", "2"]


def test_the_manuals_resolver_gives_each_user_the_limit_of_their_tier():
    page = (Path(__file__).parents[3] / "docs/python-servers.md").read_text()
    exec(re.search(r"### A limit for each tier.*?```python\n(.*?)```", page, re.DOTALL)[1], sample := {})
    sample["app"].get("/")(lambda: "ok")
    client = TestClient(sample["app"], client=PEER)
    responses = [client.get("/", headers={"x-api-key": key}) for key in ("key-1", "key-2", "wrong", "key-2")]
    assert [it.headers["x-ratelimit-remaining"] for it in responses] == ["59", "599", "9", "598"]


def test_user_of_finds_the_user_in_the_state_too(app, client):
    def sign_in(request: Request):
        request.state.user = {"id": 1, "max": 7}

    by_tier = limited(lambda request: Limit.per_hour((user_of(request) or {"max": 2})["max"]))
    app.get("/user", dependencies=[Depends(sign_in), by_tier])(lambda: "ok")
    app.get("/guest", dependencies=[by_tier])(lambda: "ok")
    assert [client.get(path).headers["x-ratelimit-limit"] for path in ("/user", "/guest")] == ["7", "2"]
    with pytest.raises(InputError, match="a Request or a WebSocket"):
        user_of({})
