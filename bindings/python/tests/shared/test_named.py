"""Named limiters give the same answers in memory and on every store, blocking and awaited."""

import pytest

import paceline
from paceline import InputError
from paceline.http import Limit, RateLimitMiddleware, ResponseStart, named_limiters
from paceline.http._clients import UNIX_SOCKET, Framework

# A request is a dict, which brings its own limits.
DICTS = Framework(
    lambda request: request.get("peer", "192.0.2.1"),
    lambda request, name: request.get(name, ""),
    lambda request: request.get("user"),
)
HOURLY = Limit.per_hour(6)


class Service:
    def __init__(self, route=None, **options):
        self.limiters = named_limiters(ietf=True, **options)
        self.limiters.define("api", lambda request: request["limits"])
        self.route = self.limiters._route("api", DICTS, **(route or {}))

    def send(self, limits, status=200, **request):
        decision = self.route.decide({"limits": limits, **request})
        if decision:
            decision.review(ResponseStart(status, {}))
        return decision

    def passed(self, count, limits, **request):
        decisions = [self.send(limits(n) if callable(limits) else limits, **request) for n in range(count)]
        return sum(decision is None or decision.lease.granted for decision in decisions)

    def used(self, **who):
        return {usage.name: usage.used for usage in self.limiters.peek("api", **who).limits}


@pytest.fixture(params=["memory", "store"])
def options(request, new_store, name):
    return {} if request.param == "memory" else {"store": new_store(), "name": name, "timeout": "60s"}


@pytest.mark.parametrize(
    ("extra", "steady"),
    [
        (Limit.per_hour(100).by("writes"), HOURLY),
        (Limit.per_hour(100).by("writes"), HOURLY.by("u")),
        (Limit.per_hour(5), HOURLY),
        (Limit.per_day(100).name("daily"), HOURLY),
    ],
)
def test_a_limit_keeps_its_count_while_another_comes_and_goes(options, extra, steady):
    assert Service(**options).passed(20, lambda n: [extra if n % 2 else None, steady]) == 6


def test_a_cost_is_charged_and_settled_on_the_limits_that_have_one(options):
    service = Service(**options)
    limits = [Limit.per_hour(9).name("calls"), Limit.per_hour(100).name("tokens").cost(40)]
    service.send(limits, user=1).lease.settle(7)
    service.send(limits, user=1).lease.settle({"Tokens": 50})
    assert service.used(user=1) == {"calls": 2, "tokens": 57}
    assert service.passed(2, limits, user=1) == 1
    refusal = service.send(limits, user=1)
    assert (refusal.lease.name, refusal.lease.reason, refusal.status) == ("tokens", "limited", 429)
    assert refusal.headers["RateLimit-Policy"] == '"calls";q=9;w=3600, "tokens";q=100;w=3600'
    service.send(Limit.per_day(9), user=2).lease.settle(4)
    assert service.used(user=2)["api"] == 4
    with pytest.raises(InputError, match='no limit is named "bytes"'):
        service.send(limits, user=3).lease.settle({"bytes": 1})


def test_a_route_gives_a_cost_and_skips_requests(options):
    service = Service({"cost": lambda _: 2, "skip": lambda request: "user" in request}, **options)
    assert [service.passed(9, HOURLY), service.passed(9, HOURLY, user="admin")] == [3, 9]


def test_a_success_clears_its_own_limit_only(options):
    service = Service(**options)
    limits = [Limit.per_hour(3).by("ann").clear_when(lambda response: response.status < 400), Limit.per_day(7)]
    passed = [service.passed(2, limits, status=401), service.passed(1, limits), service.passed(9, limits, status=401)]
    assert (passed, service.used(address="192.0.2.1")["api-1d"]) == ([2, 1, 3], 6)


@pytest.mark.parametrize(
    ("request_", "who"),
    [
        ({"user": 42}, {"user": "42"}),
        ({"user": "7"}, {"key": 7}),
        ({"peer": "2001:db8::1"}, {"address": "2001:DB8::2"}),
    ],
)
async def test_peek_and_reset_go_by_the_user_the_address_or_the_key(options, request_, who):
    service = Service(**options)
    # On a store, a process that has served no request finds them too.
    admin = (Service(**options) if options else service).limiters
    for limits in (Limit.per_hour(2), HOURLY):
        await service.route.decide_async({"limits": limits, **request_})
    usage = await admin.peek_async("api", **who)
    assert (usage.name, usage.used, usage.remaining) == ("api", 2, 4)
    assert [await admin.reset_async("api", **who), await admin.reset_async("api", **who)] == [True, False]
    assert (await service.route.decide_async({"limits": HOURLY, **request_})).lease.remaining == 5


async def test_any_other_limiter_is_reset_by_the_id_that_the_application_knows(options):
    async def nothing(*_):
        pass

    limiter = paceline.fixed_window(limit=2, per="1h", align="first-hit", by="client")
    limiter = paceline.distributed(limiter, **options) if options else limiter
    app, limiters = RateLimitMiddleware(nothing, limiter, user=lambda _: 42), named_limiters()
    for is_direct in (False, True):
        await app({"type": "http", "headers": []}, None, None)
        assert (await limiters.peek_async(limiter, user=42)).remaining == 1
        if not is_direct:
            assert await limiters.reset_async(limiter, user=42)
        elif options:
            assert await limiter.reset_async(key="42")
        else:
            limiter.reset(key=42)
        assert (await limiters.peek_async(limiter, user=42)).used == 0


def test_limits_with_different_names_never_share_a_count(options):
    service = Service(**options)
    limits = [HOURLY.name("reads"), HOURLY.name("writes"), HOURLY.by(7).name("team"), HOURLY.by(7).name("job"), HOURLY]
    assert [service.passed(7, limit) for limit in limits] == [6] * 5


def test_a_lone_limit_is_settled_by_the_name_in_its_headers(options):
    service, daily = Service(**options), Limit.per_day(5000).cost(1000)
    service.send(daily, user=1).lease.settle({"api": 7})
    service.send([daily, None], user=1).lease.settle({"api-1d": 20})
    assert service.limiters.peek("api", user=1).used == 27
    with pytest.raises(InputError, match=r'those known are: "api"$'):
        service.send(daily, user=1).lease.settle({"chat": 7})


def test_the_only_limit_of_a_list_has_one_name_in_every_process_and_a_mistyped_name_is_an_error(options):
    service = Service(**options)
    admin = (Service(**options) if options else service).limiters
    service.passed(6, [HOURLY, None], user=1)
    assert admin.peek("api", user=1).name == "api-1h"
    for control in (admin.peek, admin.reset):
        with pytest.raises(InputError, match=r'no limit is named "api-1m".*: "api-1h"$'):
            control("api", user=1, limit="api-1m")
    assert (admin.reset("api", user=1, limit="api-1h"), service.passed(1, [HOURLY, None], user=1)) == (True, 1)


def test_a_list_of_32_with_gaps_can_differ_in_key_and_cost(options):
    limits = [None] * 16 + [Limit(100, f"{at}h").by(at).cost(at) for at in range(25, 41)]
    assert Service(**options).passed(3, limits) == 2


def test_a_count_of_release_0_1_is_honoured_and_none_is_written_unless_there_is_one(new_store, name):
    options = {"store": new_store(), "timeout": "60s"}
    window = paceline.fixed_window(limit=6, per="1h", align="first-hit", by="client", unit="limit0")
    former = paceline.distributed(paceline.chain([window]), name=f"{name}:api:3600000", **options)
    service = Service(name=name, **options)
    assert (service.passed(9, HOURLY, user=1), former.keys()) == (6, [])
    assert former.attempt({"limit0": 4}, key="user:2")
    assert [service.passed(9, HOURLY, user=2), service.passed(9, HOURLY.name("new"), user=2)] == [2, 6]


@pytest.mark.parametrize("has_local_count", [False, True])
async def test_peek_and_reset_reach_the_shared_members_of_a_chain(new_store, name, has_local_count):
    def window(name):
        return paceline.fixed_window(name=name, limit=2, per="1h", align="first-hit", by="client")

    async def passes():
        return bool(await limiter.attempt_async(key="user:42"))

    shared = paceline.distributed(window("shared"), store=new_store(), name=name, timeout="60s")
    other = window("local") if has_local_count else paceline.circuit_breaker()
    limiter, limiters = paceline.chain([paceline.chain([shared]), other]), named_limiters()
    assert [await passes(), await passes(), await passes()] == [True, True, False]
    usage = await limiters.peek_async(limiter, user=42)
    assert (usage.name, usage.used, usage.remaining) == ("shared", 2, 0)
    assert [await limiters.reset_async(limiter, user=42), await passes()] == [True, True]
    assert await limiters.reset_async(limiter, user=42, limit="shared")
    assert (await limiters.peek_async(limiter, user=42)).used == has_local_count
    with pytest.raises(InputError, match='those known are: "shared"'):
        await limiters.peek_async(limiter, user=42, limit="sharde")


@pytest.mark.parametrize("is_nested", [False, True])
async def test_peek_reads_each_member_of_a_chain_by_the_plan_that_its_key_remembers(options, is_nested):
    def limits(*_):
        rate = paceline.token_bucket(name="rate", limit=3, per="10d", by="user")
        quota = paceline.fixed_window(name="quota", limit=50, per="1h", align="first-hit", by="user")
        return paceline.chain([rate, quota])

    limiter, limiters = paceline.distributed(limits(), **options) if options else limits(), named_limiters()
    if is_nested:
        limiter = paceline.chain([limiter]) if options else paceline.partitioned(create=limits)
    assert await limiter.attempt_async(key="user:free")
    assert await limiter.attempt_async(5, key="user:pro", plan={"rate": 10, "quota": {"limit": 90, "per": "1d"}})
    for pro in (await limiters.peek_async(limiter, user="pro"), await limiters.peek_async(limiter, user="pro")):
        assert [(it.used, it.remaining) for it in pro.limits] == [(5, 5), (5, 85)]
        assert pro.limits[1].reset_ms > 3_600_000
    assert [it.remaining for it in (await limiters.peek_async(limiter, user="free")).limits] == [2, 49]


def test_a_client_with_no_count_has_the_first_maximum_that_the_limit_had(options):
    service = Service(**options)
    service.send(Limit.per_hour(20), user="free")
    for _ in range(2):
        service.send(Limit.per_hour(600), user="pro")
        assert service.limiters.peek("api", user="pro").remaining == 599
        service.limiters.reset("api", user="pro")
        usage = service.limiters.peek("api", user="pro")
        assert (usage.used, usage.remaining) == (0, 20)


def test_an_empty_key_or_user_is_none():
    service = Service()
    for at, empty in enumerate(["", b"", None]):
        peers = [f"192.0.{at}.{n}" for n in (1, 2, 2)]
        assert [service.passed(1, Limit.per_hour(1).by(empty), user=empty, peer=peer) for peer in peers] == [1, 1, 0]


def test_a_private_peer_that_forwards_is_an_error_until_trust_is_stated():
    def passed(peer, **options):
        service = Service(**options)
        clients = ["203.0.113.1:4001", "203.0.113.1:4002", "203.0.113.2:4001"]
        return [service.passed(1, Limit.per_hour(1), peer=peer, **{"x-forwarded-for": client}) for client in clients]

    for peer in ("127.0.0.1", UNIX_SOCKET):
        with pytest.raises(InputError, match='set "trust_proxy"'):
            passed(peer)
        assert [passed(peer, trust_proxy="loopback"), passed(peer, trust_proxy=False)] == [[1, 0, 1], [1, 0, 0]]


def test_mistakes_name_their_cause():
    async def later(_):
        return HOURLY

    service = Service()
    for who, message in [({}, "give the client's"), ({"id": 1}, '"id"'), ({"address": "here"}, "an IP address")]:
        with pytest.raises(InputError, match=message):
            service.limiters.reset("api", **who)
    service.limiters.define("api", later)
    with pytest.raises(InputError, match="must not be async"):
        service.send(None)
