import asyncio
from types import SimpleNamespace

import httpx
import pytest
from starlette.applications import Starlette
from starlette.authentication import AuthCredentials, AuthenticationBackend, BaseUser, SimpleUser
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

import paceline
from paceline import InputError
from paceline.http import Limit, RateLimitMiddleware, counter, ip_key, named_limiters, rate_limit_headers


async def answer(request):
    await asyncio.sleep(0)
    return Response(status_code=int(request.query_params.get("status", 200)))


def app_with(*middleware):
    return Starlette(routes=[Route("/", answer)], middleware=[Middleware(one) for one in middleware])


def throttled(clock, resolver, **options):
    limiters = named_limiters(counter=counter(clock=clock), **options)
    limiters.define("api", resolver)
    return limiters.throttle("throttle:api")


async def get(app, query="", peer="192.0.2.1", headers=None):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as client:
        return await client.get(f"http://localhost/?{query}", headers=headers)


async def statuses(app, times, **request):
    return [(await get(app, **request)).status_code for _ in range(times)]


def test_the_counter(clock):
    hits = counter(clock=clock)
    assert [hits.hit("k", "10s"), hits.hit("k", hits=2), hits.attempts("k"), hits.remaining("k", 5)] == [1, 3, 3, 2]
    clock.advance(0.5)
    assert (hits.too_many_attempts("k", 3), hits.available_in("k")) == (True, 10)
    assert [hits.attempt("k", 5, lambda result=result: result) for result in ("ran", None, "ran")] == [
        "ran",
        True,
        False,
    ]
    hits.clear("k")
    assert (hits.attempts("k"), hits.available_in("k")) == (0, 0)


async def test_a_refusal_is_a_429_with_headers_and_limits_are_charged_together(clock):
    app = app_with(throttled(clock, [Limit.per_second(1), Limit.per_minute(2)], ietf=True))
    first, second = await get(app), await get(app)
    assert (first.headers["x-ratelimit-limit"], first.headers["x-ratelimit-remaining"]) == ("1", "0")
    assert "w=60" in first.headers["ratelimit-policy"]
    assert (second.status_code, second.headers["retry-after"], second.text) == (429, "1", "Too Many Requests")
    clock.advance(1)
    assert await statuses(app, 1) == [200]
    refusal = await get(app)
    assert (refusal.headers["retry-after"], refusal.headers["x-ratelimit-reset"]) == ("59", "60")


async def test_the_key_is_the_user_or_else_the_address(clock):
    class ByHeader(AuthenticationBackend):
        async def authenticate(self, connection):
            return (AuthCredentials(), SimpleUser(name)) if (name := connection.headers.get("user")) else None

    app = app_with(lambda app: AuthenticationMiddleware(app, ByHeader()), throttled(clock, Limit.per_hour(1)))
    assert await statuses(app, 2) == [200, 429]
    assert await statuses(app, 1, peer="::ffff:192.0.2.1") == [429]
    assert await statuses(app, 2, headers={"user": "192.0.2.1"}) == [200, 429]
    assert await statuses(app, 1, headers={"user": "192.0.2.1"}, peer="192.0.2.2") == [429]
    assert ip_key("2001:DB8:0:1::1") == ip_key("2001:db8:0:ff::2") != ip_key("2001:db8:0:1::1", ipv6_prefix=64)


async def test_text_in_one_limits_key_cannot_spend_anothers(clock):
    def by_login_and_address(scope):
        return [Limit.per_minute(1).by(scope["query_string"].decode()), Limit.per_minute(1).by(scope["client"][0])]

    app = app_with(throttled(clock, by_login_and_address))
    assert await statuses(app, 1, query="192.0.2.2") == [200]
    assert await statuses(app, 2, query="ann", peer="192.0.2.2") == [200, 429]


async def test_forwarding_headers_count_only_from_trusted_proxies(clock):
    app = app_with(throttled(clock, Limit.per_day(1), trust_proxy=["10.0.0.0/8", "loopback"]))

    async def status(peer, *lines):
        return (await get(app, peer=peer, headers=[("X-Forwarded-For", line) for line in lines])).status_code

    assert [await status("192.0.2.1", "198.51.100.1"), await status("192.0.2.1", "198.51.100.2")] == [200, 429]
    assert [await status("10.0.0.1", "198.51.100.1"), await status("10.0.0.1", "198.51.100.2")] == [200, 200]
    assert await status("10.0.0.1", "203.0.113.9", "198.51.100.1, 10.0.0.2") == 429


async def test_an_async_resolver_an_exemption_and_a_custom_response(clock):
    async def resolve(scope):
        limit = Limit.per_minute(1).by("all").response(lambda scope, lease: JSONResponse(lease.retry_after, 503))
        return None if scope["query_string"] == b"admin" else limit

    app = app_with(throttled(clock, resolve))
    assert await statuses(app, 1, peer="192.0.2.9") == [200]
    refusal = await get(app)
    assert (refusal.status_code, refusal.json(), "retry-after" in refusal.headers) == (503, 60, False)
    assert await statuses(app, 2, query="admin") == [200, 200]


async def test_counting_only_failures_holds_against_parallel_guesses(clock):
    app = app_with(throttled(clock, Limit.per_minute(3).refund_when(lambda response: response.status < 400)))
    assert await statuses(app, 5) == [200] * 5
    guesses = await asyncio.gather(*(get(app, "status=401") for _ in range(20)))
    assert sorted(guess.status_code for guess in guesses) == [401] * 3 + [429] * 17


@pytest.mark.parametrize("limits", [(2, 9), (9, 2)])
async def test_of_nested_limits_the_tighter_writes_the_headers(clock, limits):
    response = await get(app_with(*(throttled(clock, Limit.per_minute(most)) for most in limits)))
    assert response.headers.get_list("x-ratelimit-limit") == ["2"]


async def test_lifespan_passes_and_a_websocket_is_refused(clock):
    seen = []

    async def app(scope, receive, send):
        seen.append(scope["type"])

    async def send(message):
        seen.append(message["type"])

    for kind in ["lifespan", "lifespan", "websocket", "websocket"]:
        await throttled(clock, Limit.per_minute(0))(app)({"type": kind, "headers": []}, None, send)
    assert seen == ["lifespan", "lifespan", "websocket.close", "websocket.close"]


def test_an_unknown_name_and_a_bad_limit_are_errors():
    limiters = named_limiters()
    limiters.define("api", Limit.per_minute(1))
    with pytest.raises(InputError, match=r'"apy".*api'):
        limiters.throttle("apy")
    with pytest.raises(InputError, match="a Limit"):
        limiters.define("uploads", 60)


async def test_any_limiter_guards_an_app_and_hears_of_its_outcomes(clock):
    slots = paceline.concurrency(limit=1, by="client", clock=clock)
    limiter = paceline.chain([slots, paceline.circuit_breaker(failures=2, clock=clock)])
    app = app_with(lambda app: RateLimitMiddleware(app, limiter))
    together = await asyncio.gather(get(app), get(app), get(app, peer="192.0.2.2"))
    assert [response.status_code for response in together] == [200, 429, 200]
    assert await statuses(app, 3, query="status=500") == [500, 500, 429]
    assert slots.statistics().running == 0


def test_headers_for_any_lease(clock):
    lease = paceline.token_bucket(limit=2, per="10s", name="a\r\nb: c", clock=clock).attempt()
    headers = httpx.Headers(rate_limit_headers(lease, legacy=False, ietf=True, clock=clock))
    assert sorted(headers) == ["ratelimit", "ratelimit-policy"]
    assert headers["ratelimit"].isprintable()
    assert httpx.Headers(rate_limit_headers(paceline.refused(retry_after=1.2))) == {"retry-after": "2"}


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [*[(name, [200, 200, 429]) for name in ("identity", "username", "id")], ("display_name", [200, 429, 200])],
)
async def test_a_user_is_known_by_identity_or_username_or_else_by_address(clock, attribute, expected):
    class ByHeader(AuthenticationBackend):
        async def authenticate(self, connection):
            user = type("User", (BaseUser,), {"is_authenticated": True, attribute: connection.headers["user"]})
            return AuthCredentials(), user()

    app = app_with(lambda app: AuthenticationMiddleware(app, ByHeader()), throttled(clock, Limit.per_hour(1)))
    visits = [("ann", "192.0.2.1"), ("bob", "192.0.2.1"), ("ann", "192.0.2.2")]
    assert [(await get(app, peer=peer, headers={"user": user})).status_code for user, peer in visits] == expected


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: Limit(2, 0), "above zero"),
        (lambda: Limit(2, "36525d 1ns"), "100 years"),
        (lambda: Limit(2, 1).response(Response()), r"function of \(scope, lease\)"),
        (lambda: Limit(2, 1).refund_when(lambda: True), r"function of \(response\)"),
        (lambda: RateLimitMiddleware(None, paceline.concurrency(limit=1), response=Response()), '"response"'),
        (lambda: RateLimitMiddleware(None, paceline.concurrency(limit=1), request=paceline.Request()), '"request"'),
        (lambda: named_limiters(user=lambda: 1), '"user"'),
        (lambda: named_limiters(counter=counter), '"counter"'),
        (lambda: named_limiters().define("api", lambda: None), "resolver"),
    ],
)
def test_what_would_fail_on_a_request_is_refused_at_once(build, named):
    with pytest.raises(InputError, match=named):
        build()


async def test_the_longest_window_works(clock):
    assert await statuses(app_with(throttled(clock, Limit(1, "36525d"))), 2) == [200, 429]


@pytest.mark.parametrize(("has_begun", "state"), [(False, "open"), (True, "closed")])
async def test_a_request_that_is_cancelled_before_its_response_has_failed(clock, has_begun, state):
    async def app(scope, receive, send):
        if has_begun:
            await send({"type": "http.response.start", "status": 200})
        await asyncio.Event().wait()

    breaker = paceline.circuit_breaker(failures=1, clock=clock)
    task = asyncio.create_task(get(RateLimitMiddleware(app, breaker)))
    await clock.advance_async(1)
    task.cancel()
    await asyncio.wait([task])
    assert breaker.circuit() == state


def test_what_has_no_limit_sends_no_rate_headers(clock):
    def headers(limiter):
        with limiter.attempt() as lease:
            return httpx.Headers(rate_limit_headers(lease, ietf=True, clock=clock))

    own = SimpleNamespace(attempt=lambda _: paceline.granted(), acquire=print, statistics=print, replenish=print)
    breaker = paceline.circuit_breaker(failures=1, cooldown=10, clock=clock)
    both = paceline.chain([breaker, paceline.token_bucket(limit=5, per="1m", clock=clock)])
    assert headers(breaker) == headers(paceline.chain([own])) == {}
    assert (headers(both)["x-ratelimit-limit"], headers(both)["ratelimit-policy"].count("q=")) == ("5", 1)
    breaker.attempt().failure()
    assert headers(breaker) == {"retry-after": "10"}
    assert "x-ratelimit-limit" not in headers(both)


def guarded(limiter, request):
    return RateLimitMiddleware(app_with(), limiter, request=lambda scope: request)


@pytest.mark.parametrize("wrong", [42, "ann", False, {"tokens": 1}, (1, "ann")])
async def test_the_middleware_takes_only_a_request(clock, wrong):
    limiter = paceline.token_bucket(limit=100, per="1h", clock=clock)
    with pytest.raises(InputError, match=r"paceline\.Request"):
        await get(guarded(limiter, wrong))
    assert limiter.statistics().available == 100


async def test_a_request_with_a_timeout_waits_its_turn(clock):
    app = guarded(paceline.leaky_bucket(limit=1, per="2s", clock=clock), paceline.Request(timeout="3s"))
    calls = [asyncio.create_task(get(app)) for _ in range(3)]
    await clock.advance_async(1)
    assert [call.done() for call in calls[:2]] == [True, False]
    await clock.advance_async(2)
    assert [call.result().status_code for call in calls] == [200, 200, 429]


def test_no_header_states_the_definitions_window_for_a_plan_that_has_another(clock):
    limiter = paceline.fixed_window(name="rate", limit=1, per="1m", by="user", clock=clock)

    def policy(plan):
        lease = limiter.attempt(key="u1", plan={"rate": plan})
        return httpx.Headers(rate_limit_headers(lease, ietf=True, clock=clock))["RateLimit-Policy"]

    assert policy(5) == '"rate";q=5;w=60'
    assert policy({"limit": 50, "per": "1h"}) == '"rate";q=50'


@pytest.mark.parametrize("options", [{"trust_proxy": False}, {"trust_proxy": "loopback", "proxy_header": "X-Real-IP"}])
@pytest.mark.parametrize("chosen", ["198.51.100.1", "198.51.100.1:81", "[2001:db8::1]:81"])
async def test_an_address_that_uvicorn_took_from_an_untrusted_header_is_an_error(clock, options, chosen):
    app = ProxyHeadersMiddleware(app_with(throttled(clock, Limit.per_hour(9), **options)))
    real = {"x-real-ip": "192.0.2.1"}
    assert (await get(app, peer="127.0.0.1", headers=real)).status_code == 200
    with pytest.raises(paceline.InputError, match="--no-proxy-headers"):
        await get(app, peer="127.0.0.1", headers={**real, "x-forwarded-for": chosen})
    if options["trust_proxy"]:
        assert (await get(app, peer="127.0.0.1", headers={**real, "x-forwarded-for": "192.0.2.1"})).status_code == 200


async def test_an_unnamed_limit_keeps_its_count_when_one_of_the_same_window_before_it_is_missing(clock):
    email, team = Limit.per_hour(9).by("e"), Limit.per_hour(2).by("t")
    lists = iter([[email, team], [None, team], [email.by(None), team], [email, team]])
    app = app_with(throttled(clock, lambda _: next(lists)))
    assert [(await get(app)).status_code for _ in range(4)] == [200, 200, 429, 429]
