from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Unpack

from .._errors import InputError, bad_argument, bad_option, quoted
from .._functions import check_callback
from .._native import Lease
from .._shared.limiter import DistributedOptions
from .._shared.store import Store
from ._asgi import App, Message, Receive, Scope, Send, read_start, refuse, resolved, with_headers
from ._clients import ClientKeys, ClientOptions
from ._counter import Counter
from ._counts import Counts
from ._limit import Limit
from ._responses import check_families, rate_limit_headers
from ._users import UserFinder, signed_in_user, user_or_address

Limits = Limit | Sequence[Limit] | None
Resolver = Callable[[Scope], Limits | Awaitable[Limits]]


class NamedLimiters:
    """Limits that are defined once, by name, and attached to routes. `named_limiters` builds one."""

    def __init__(
        self, counts: Counts, user: UserFinder, clients: ClientKeys, headers: Callable[[Lease], dict[str, str]]
    ) -> None:
        """Private: use `named_limiters`."""
        self._counts = counts
        self._user = user
        self._clients = clients
        self._headers = headers
        self._resolvers: dict[str, Resolver] = {}

    def define(self, name: str, resolver: Resolver | Limit | Sequence[Limit]) -> None:
        """Names a limit, a list of them, or a function, sync or async, from a request's scope to either or None."""
        if not isinstance(name, str):
            raise bad_option("name", "a str", name)
        if callable(resolver):
            check_callback(resolver, "resolver", "scope", may_be_async=True)
            self._resolvers[name.strip()] = resolver
        else:
            limits = _as_list(resolver)
            self._resolvers[name.strip()] = lambda _: limits

    def throttle(self, name: str) -> Callable[[App], App]:
        """ASGI middleware for the limiter of this name, which may be spelled `"throttle:api"`."""
        name = str(name).strip().removeprefix("throttle:").strip()
        if name not in self._resolvers:
            known = ", ".join(self._resolvers) or "none"
            raise InputError("invalid-option", f"no limiter is named {quoted(name)}; those defined so far are: {known}")

        def middleware(app: App) -> App:
            return partial(self._guard, name, app)

        return middleware

    def client_key(self, scope: Scope) -> str:
        """The key of the client's address, behind any trusted proxies."""
        return self._clients.of(scope)

    async def _guard(self, name: str, app: App, scope: Scope, receive: Receive, send: Send) -> None:
        is_request = scope["type"] in ("http", "websocket")
        limits = _as_list(await resolved(self._resolvers[name](scope))) if is_request else []
        if not limits:
            return await app(scope, receive, send)

        client = await self._client(scope) if any(not limit._key for limit in limits) else ""
        lease, windows = await self._counts.charge(name, limits, client)
        if not lease:
            if lease.reason == "store-error":
                return await refuse(scope, send, self._headers(lease), 503)
            if respond := limits[lease._decisive]._respond:
                response: App = await resolved(respond(scope, lease))
                return await response(scope, receive, send)
            return await refuse(scope, send, self._headers(lease))

        headers = self._headers(lease)
        rules = {at: limit._refund_rule for at, limit in enumerate(limits) if limit._refund_rule}

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                message, earned = with_headers(message, headers), []
                while rules:
                    at, rule = rules.popitem()
                    is_refunded: bool = await resolved(rule(read_start(message)))
                    earned += [at] if is_refunded else []
                if len(earned) == len(limits):
                    await lease.refund_async()
                elif earned:
                    await lease.settle_async({windows[at].unit: 0 for at in earned})
            await send(message)

        await app(scope, receive, send_counted)

    async def _client(self, scope: Scope) -> str:
        return await user_or_address(scope, self._user, self._clients)


def _as_list(limits: object) -> list[Limit]:
    found: list[Any] = [] if limits is None else list(limits) if isinstance(limits, list | tuple) else [limits]
    if not all(isinstance(limit, Limit) for limit in found):
        raise bad_argument("a named limiter's answer", "a Limit, a list of them or None", limits, "invalid-option")
    return found


class NamedOptions(ClientOptions, DistributedOptions, total=False):
    store: Store
    """Keeps the counts, so that all processes share them."""
    name: str
    """Sets one application's counts in the store apart from another's; "http" by default."""


def named_limiters(
    *,
    counter: Counter | None = None,
    user: UserFinder = signed_in_user,
    legacy: bool = True,
    ietf: bool = False,
    **options: Unpack[NamedOptions],
) -> NamedLimiters:
    """An empty set of named limiters, in memory or in a `store`.

    `user(scope)` gives the signed-in user's id, or None. `legacy` and `ietf` choose the response headers.
    """
    check_callback(user, "user", "scope", may_be_async=True)
    if not isinstance(counter, Counter | None):
        raise bad_option("counter", "what counter() returns without a store; to share the counts, give store=", counter)
    check_families(legacy, ietf)
    given: Any = dict(options)
    sharing: Any = {name: given.pop(name) for name in options if name not in ClientOptions.__optional_keys__}
    if sharing.keys() & NamedOptions.__optional_keys__:
        if counter is not None:
            raise InputError("invalid-option", 'give "counter" or "store", but not both', "counter")
        counts = Counts({}, {"store": None, "name": "http", **sharing})
    else:
        # Any that are left are unknown, which the core will say.
        given.update(sharing)
        counts = counter._named if counter else Counts({})
    headers = partial(rate_limit_headers, legacy=legacy, ietf=ietf, clock=counter.clock if counter else None)
    return NamedLimiters(counts, user, ClientKeys(given), headers)
