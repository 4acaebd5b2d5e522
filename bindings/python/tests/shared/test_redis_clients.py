"""Each kind of redis-py client, and servers that fail, hang or refuse."""

import asyncio
import pickle
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from servers import free_port, until, valkey

import paceline
from paceline import InputError, StoreError, distributed
from paceline.redis import redis_store

either_client = pytest.mark.parametrize("module", [redis, redis.asyncio], ids=["blocking", "asyncio"])


def hourly(limit, **options):
    return paceline.sliding_log(limit=limit, per="1h", **options)


@asynccontextmanager
async def connect(module, port, kind="Redis", **options):
    """A client that never times out or retries by itself."""
    client = getattr(module, kind)(
        host="127.0.0.1", port=port, socket_timeout=None, retry=module.retry.Retry(NoBackoff(), 0), **options
    )
    try:
        yield client
    finally:
        client.close() if module is redis else await client.aclose()


async def until_async(condition):
    while not condition():
        await asyncio.sleep(0.002)


async def warm_up(limiter):
    """Has the store open all that it will."""
    for _ in range(5):
        await limiter.peek_async()
        await asyncio.sleep(0.005)


@either_client
@pytest.mark.parametrize("kind", ["Redis", "RedisCluster"])
@pytest.mark.parametrize("decode_responses", [False, True])
@pytest.mark.parametrize("protocol", [2, 3])
async def test_each_client_decides_exactly(port, cluster_ports, name, module, kind, decode_responses, protocol):
    port = port if kind == "Redis" else cluster_ports[0]
    async with connect(
        module, port, kind, decode_responses=decode_responses, protocol=protocol, encoding="latin-1"
    ) as client:
        limits = paceline.chain([hourly(3, by="user"), paceline.concurrency(limit=9, by="user")])
        limiter = distributed(limits, store=redis_store(client), name=name, timeout="60s", readable_keys=True)
        users = [f"ユーザー{at}" for at in range(20)]
        leases = await asyncio.gather(*(limiter.attempt_async(key=user) for user in users * 5))
        assert sum(map(bool, leases)) == 60
        await asyncio.gather(*(lease.refund_async() for lease in leases))
        assert [(await limiter.attempt_async(key=user)).remaining for user in users] == [2] * 20
        assert sorted(await limiter.keys_async()) == sorted(users)
        await limiter.idle()


def test_a_cluster_spreads_keys_over_its_nodes(cluster_ports, name):
    with redis.RedisCluster("127.0.0.1", cluster_ports[0]) as client:
        limiter = distributed(hourly(1, by="user"), store=redis_store(client, prefix="app"), name=name, timeout="60s")
        assert all(limiter.attempt(key=user) for user in range(100))
        for node in client.get_primaries():
            assert client.keys(f"app:*{name}*", target_nodes=node)


@either_client
async def test_a_slot_that_is_moving_goes_on_deciding(cluster_ports, name, module):
    with redis.RedisCluster("127.0.0.1", cluster_ports[0]) as admin:
        async with connect(module, cluster_ports[0], "RedisCluster") as client:
            limits = paceline.chain([hourly(3, by="user"), hourly(100)])
            limiter = distributed(limits, store=redis_store(client), name=name, timeout="60s")

            async def left_after(*users):
                return [[one.remaining for one in (await limiter.attempt_async(key=user)).limits] for user in users]

            assert await left_after("ann", "bob") == [[2, 99], [2, 98]]
            first, *_ = admin.keys(f"*{name}*", target_nodes="primaries")
            slot, home = admin.keyslot(first), admin.get_node_from_key(first)
            away = next(node for node in admin.get_primaries() if node != home)
            source, target = home.redis_connection, away.redis_connection

            def move(count):
                for key in source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, count):
                    source.execute_command("MIGRATE", "127.0.0.1", away.port, key, 0, 60_000)

            target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", admin.cluster_myid(home))
            source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", admin.cluster_myid(away))
            move(1)
            assert await left_after("ann", "bob", "cy") == [[1, 97], [1, 96], [2, 95]]
            move(1000)
            for node in (away, home):
                node.redis_connection.execute_command("CLUSTER", "SETSLOT", slot, "NODE", admin.cluster_myid(away))
            assert await left_after("ann", "cy") == [[0, 94], [1, 93]]


@either_client
async def test_over_tls_with_a_password_and_a_database(tmp_path, module):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    request += ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(request, check=True, capture_output=True)
    options = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    with valkey(tmp_path, *options, "--tls-auth-clients", "no", "--requirepass", "hunter2"):
        async with connect(module, port, ssl=True, ssl_ca_certs=str(certificate), password="hunter2", db=3) as client:
            limiter = distributed(hourly(50), store=redis_store(client), name="api", timeout="60s")
            for remaining in range(49, -1, -1):
                assert (limiter.attempt() if module is redis else await limiter.attempt_async()).remaining == remaining
                await asyncio.sleep(0.005)


@either_client
async def test_a_server_that_loses_its_script_and_connections_goes_on_deciding(proxy, client, name, module):
    async with connect(module, proxy.port) as through_proxy:
        limiter = distributed(hourly(100), store=redis_store(through_proxy), name=name, timeout="60s")
        remaining = []
        for upset in [client.script_flush, proxy.cut] * 2:
            for _ in range(5):
                remaining.append((limiter.attempt() if module is redis else await limiter.attempt_async()).remaining)
                await asyncio.sleep(0.01)
            upset()
            if upset == proxy.cut:
                closed = through_proxy.connection_pool.disconnect()
                await closed if closed else None
                await asyncio.sleep(0.01)
        assert remaining == list(range(99, 79, -1))


@pytest.mark.parametrize("limit", [hourly(9), paceline.concurrency(limit=9)], ids=["rate", "slots"])
@pytest.mark.parametrize("warm_calls", [0, 20])
async def test_the_timeout_holds_for_a_socket_that_has_none(proxy, client, name, limit, warm_calls):
    async with connect(redis, proxy.port) as through_proxy:
        limiter = distributed(limit, store=redis_store(through_proxy), name=name, timeout="200ms")
        limiter.on("store-error", lambda _: None)
        for _ in range(warm_calls):
            limiter.peek()
        proxy.flowing.clear()
        lease = limiter.attempt()
        assert (lease.reason, lease.degraded, lease.error.code) == ("store-error", True, "store-timeout")
        assert limiter.resume() is False
        proxy.flowing.set()
        # The grant that came late is given back.
        until(lambda: (counts := limiter.statistics()).available == 9 and not counts.degraded)
        await limiter.idle()


@either_client
async def test_the_loop_runs_while_the_store_hangs(proxy, name, module):
    async with connect(module, proxy.port) as client:
        limiter = distributed(paceline.concurrency(limit=1), store=redis_store(client), name=name, timeout="60s")
        lease = await limiter.wait()
        proxy.flowing.clear()
        lease.release()
        calls = asyncio.gather(limiter.attempt_async(), limiter.statistics_async(), limiter.resume_async())
        await until_async(lambda: proxy.is_holding)
        assert not calls.done()
        proxy.flowing.set()
        async with (await calls)[0] as lease:
            assert lease


@either_client
async def test_an_awaited_call_times_out(proxy, name, module):
    async with connect(module, proxy.port) as client:
        limiter = distributed(hourly(1), store=redis_store(client), name=name, timeout="50ms", on_error="allow")
        limiter.on("store-error", lambda _: None)
        proxy.flowing.clear()
        lease = await limiter.attempt_async()
        assert (lease.granted, lease.error.code) == (True, "store-timeout")
        proxy.flowing.set()
        await asyncio.sleep(0.05)


@either_client
async def test_a_stall_of_the_loop_is_not_the_stores_timeout(port, name, module):
    async with connect(module, port) as client:
        limiter = distributed(hourly(9), store=redis_store(client), name=name, timeout="300ms")
        for _ in range(2):
            attempt = asyncio.create_task(limiter.attempt_async())
            await asyncio.sleep(0)
            time.sleep(0.5)
            assert (await attempt).error is None


@either_client
async def test_a_grant_that_comes_after_its_task_was_cancelled_is_refunded(proxy, name, module):
    async with connect(module, proxy.port) as client:
        limiter = distributed(paceline.concurrency(limit=1), store=redis_store(client), name=name, timeout="60s")
        await warm_up(limiter)
        proxy.flowing.clear()
        task = asyncio.create_task(limiter.wait())
        await until_async(lambda: proxy.is_holding)
        task.cancel()
        await asyncio.wait([task])
        proxy.flowing.set()
        await limiter.idle()
        assert await limiter.peek_async()


@either_client
@pytest.mark.parametrize(
    ("on_error", "granted"), [("deny", [False] * 3), ("allow", [True] * 3), ("local", [True, True, False])]
)
async def test_on_error_answers_and_the_first_failure_is_logged(proxy, name, caplog, module, on_error, granted):
    proxy.is_down = True
    async with connect(module, proxy.port) as client:
        limiter = distributed(hourly(2), store=redis_store(client), name=name, on_error=on_error, timeout="60s")
        leases = [await limiter.attempt_async() for _ in range(3)]
        assert [lease.granted for lease in leases] == granted
        assert {lease.error.code for lease in leases} == {"store-failed"}
        assert (await limiter.statistics_async()).degraded
        await until_async(lambda: caplog.records)
        [record] = caplog.records
        assert name in record.getMessage() and "store-failed" in record.getMessage()


@either_client
async def test_a_waiter_outlasts_an_outage_and_listeners_hear_of_it(proxy, name, caplog, module):
    proxy.is_down = True
    async with connect(module, proxy.port) as client:
        both = paceline.chain([distributed(hourly(2, by="user"), store=redis_store(client), name=name), hourly(2)])
        events = []
        both.on("store-error", events.append)
        waiter = asyncio.create_task(both.wait(key="ann"))
        await until_async(lambda: events)
        with pytest.raises(StoreError, match="the store failed"):
            await both.member(name).keys_async()
        refusal = pickle.loads(pickle.dumps(await both.attempt_async(key="bob")))
        proxy.is_down = False
        assert not (await waiter).degraded
        assert (events[0].type, events[0].error.code, refusal.error.code) == ("store-error", *["store-failed"] * 2)
        assert not caplog.records


async def test_a_listener_can_block_on_the_store_that_hangs(proxy, name):
    async with connect(redis, proxy.port) as client:
        limiter, seen = distributed(hourly(1), store=redis_store(client), name=name, timeout="40ms"), []
        stop = limiter.on("store-error", lambda _: (stop(), seen.append(limiter.statistics().degraded)))
        proxy.flowing.clear()
        assert limiter.attempt().degraded
        until(lambda: seen == [True])


@either_client
async def test_no_error_holds_a_key_or_a_password(tmp_path, caplog, module):
    users = ["--requirepass", "hunter2", "--user", "narrow", "on", ">hunter2", "~other:*", "+@all"]
    with valkey(tmp_path, *users) as port:
        for options in [{}, {"password": "hunter3"}, {"username": "narrow", "password": "hunter2"}]:
            async with connect(module, port, **options) as client:
                limiter = distributed(hourly(1, by="user"), store=redis_store(client), name="api", readable_keys=True)
                # No retry can help, so even a call that waits is refused.
                error = (await limiter.acquire(key="ann@example.com")).error
                assert (error.code, error.__cause__, error.__context__) == ("store-unusable", None, None)
                assert not any(secret in f"{error!r} {caplog.text}" for secret in ("ann@", "hunter"))


async def test_a_blocking_call_on_an_asyncio_client_is_a_clear_error(port, name):
    async with connect(redis.asyncio, port) as client:
        limiter = distributed(paceline.concurrency(limit=1), store=redis_store(client), name=name, timeout="60s")
        calls = [limiter.attempt, limiter.peek, limiter.wait_blocking, limiter.statistics, limiter.reset]
        for call in [*calls, limiter.idle_blocking, limiter.wrap(lambda: None), paceline.chain([limiter]).attempt]:
            with pytest.raises(RuntimeError, match="cannot serve a blocking call"):
                call()
            with pytest.raises(RuntimeError, match="cannot serve a blocking call"):
                await asyncio.to_thread(call)
        lease = await limiter.attempt_async()
        assert lease
        await asyncio.to_thread(lease.release)
        assert await asyncio.to_thread(asyncio.run, limiter.peek_async())


def test_a_small_pool_is_not_starved(port, name):
    pool = redis.BlockingConnectionPool(host="127.0.0.1", port=port, max_connections=1, timeout=60)
    with redis.Redis.from_pool(pool) as client, ThreadPoolExecutor(16) as threads:
        limiter = distributed(hourly(100), store=redis_store(client), name=name, timeout="60s")
        assert sum(threads.map(lambda _: client.ping() and limiter.attempt().granted, range(300))) == 100


def test_clients_that_cannot_be_driven_are_refused(client, cluster_ports):
    strategy = redis.cluster.LoadBalancingStrategy.ROUND_ROBIN
    with redis.RedisCluster("127.0.0.1", cluster_ports[0], load_balancing_strategy=strategy) as replicas:
        for given, message in [
            ("redis://u:secret@host", "must be a Redis or a RedisCluster .* of type str"),
            (redis.Redis, "must be a Redis"),
            (client.connection_pool, "must be a Redis"),
            (client.pipeline(), "pipeline"),
            (replicas.pipeline(), "pipeline"),
            (redis.asyncio.Redis(host="127.0.0.1", port=cluster_ports[0]).pipeline(), "pipeline"),
            (replicas, "replicas"),
            (redis.Sentinel([]).slave_for("main"), "replicas"),
        ]:
            with pytest.raises(InputError, match=message):
                redis_store(given)


def test_bad_options_and_definitions_are_refused(client):
    for options in [{"prefix": "{a}"}, {"prefix": 1}, {"shards": 0}, {"shards": 2**40}, {"clock": 1}]:
        with pytest.raises(InputError, match=next(iter(options))):
            redis_store(client, **options)
    limiter = distributed(paceline.token_bucket(limit=1, per="30d"), store=redis_store(client), name="slow")
    with pytest.raises(InputError, match="in Redis"):
        limiter.reconfigure(burst=100_000)
