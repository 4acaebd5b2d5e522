from uuid import uuid4

import pytest
import redis
from servers import Proxy, valkey, valkey_cluster

import paceline
from paceline.redis import redis_store
from paceline.sqlite import sqlite_store


@pytest.fixture(scope="session")
def port(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey")) as port:
        yield port


@pytest.fixture(scope="session")
def cluster_ports(tmp_path_factory):
    with valkey_cluster(tmp_path_factory.mktemp("cluster")) as ports:
        yield ports


@pytest.fixture
def client(port):
    with redis.Redis("127.0.0.1", port) as client:
        yield client


@pytest.fixture
def proxy(port):
    proxy = Proxy(port)
    yield proxy
    proxy.close()


@pytest.fixture
def clock():
    return paceline.ManualClock(start="20000d")


@pytest.fixture
def name():
    return uuid4().hex


@pytest.fixture(params=["redis", "sqlite"])
def new_store(request, client, tmp_path):
    """Each store that it makes stands for another process."""
    if request.param == "redis":
        return lambda **options: redis_store(client, **options)
    return lambda **options: sqlite_store(tmp_path / "limits.db", **options)


@pytest.fixture
def share(new_store, name):
    def share(limiter, **options):
        store = new_store(clock=limiter.clock if isinstance(limiter.clock, paceline.ManualClock) else None)
        return paceline.distributed(limiter, **{"store": store, "name": name, "timeout": "60s", **options})

    return share


@pytest.fixture(params=["redis", "sqlite"])
def store_source(request, port, tmp_path):
    """The start of a program that has a `store`."""
    if request.param == "redis":
        return f"import redis, paceline.redis; store = paceline.redis.redis_store(redis.Redis('127.0.0.1', {port}))"
    return f"import paceline.sqlite; store = paceline.sqlite.sqlite_store({str(tmp_path / 'limits.db')!r})"
