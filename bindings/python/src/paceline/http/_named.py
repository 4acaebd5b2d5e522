from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeVar, Unpack

from .._base import BaseLimiter
from .._errors import InputError, bad_argument, bad_option, quoted
from .._events import Event
from .._functions import check_callback
from .._listeners import Listeners
from .._native import Lease
from .._request import Count
from .._shared.limiter import DistributedOptions
from .._shared.store import Store
from .._signals import block_on
from ._asgi import App, Scope, Throttle
from ._clients import ClientKeys, ClientOptions, Framework
from ._controls import Usage, Who, peek_limiter, peek_named, reset_limiter, reset_named
from ._counter import Counter
from ._counts import AllCounts
from ._guard import Guard, plain_name
from ._limit import Limit
from ._named_route import NamedRoute, read_cost, read_limits
from ._responses import check_families, rate_limit_headers
from ._users import ASGI, UserFinder

Limits = Limit | Sequence[Limit | None] | None
Resolver = Callable[[Any], Limits | Awaitable[Limits]]
Cost = Count | Callable[[Any], Count | Awaitable[Count]]
Skip = Callable[[Any], bool | Awaitable[bool]]
T = TypeVar("T")


class NamedLimiters:
    """Limits that are defined once, by name, and attached to routes. `named_limiters` builds one."""

    def __init__(
        self,
        counts: AllCounts,
        user: UserFinder | None,
        clients: ClientKeys,
        headers: Callable[[Lease], dict[str, str]],
    ) -> None:
        """Private: use `named_limiters`."""
        self._counts = counts
        self._user = user
        self._clients = clients
        self._headers = headers
        self._resolvers: dict[str, Resolver] = {}
        self._listeners = Listeners()

    def define(self, name: str, resolver: Resolver | Limit | Sequence[Limit | None]) -> None:
        """Names a limit, a list of them, or a function, sync or async, from a request's scope to either or None."""
        if not isinstance(name, str):
            raise bad_option("name", "a str", name)
        if callable(resolver):
            check_callback(resolver, "resolver", "scope", may_be_async=True)
            self._resolvers[name.strip()] = resolver
        else:
            if (given := read_limits(resolver)).limits:
                self._counts.of(name.strip()).entry_for(given)
            self._resolvers[name.strip()] = lambda _: resolver

    def throttle(
        self, name: str, *, cost: Cost | None = None, skip: Skip | None = None, user: UserFinder | None = None
    ) -> Callable[[App], App]:
        """ASGI middleware for the limiter of this name, which may be spelled `"throttle:api"`."""
        return Throttle(Guard(self._find(name), self._route(name, ASGI, cost=cost, skip=skip, user=user).decide_async))

    def on(
        self, type: Literal["grant", "denial"], listener: Callable[[Event], object], *, key: bool = False
    ) -> Callable[[], None]:
        """Listens to every named limiter, as a limiter's `on` does. Returns a function that stops listening."""
        return self._listeners.add(("grant", "denial"), type, listener, key)

    def client_key(self, scope: Scope) -> str:
        """The key of the client's address, behind any trusted proxies."""
        return self._clients.of(scope)

    def peek(self, limiter: str | BaseLimiter, **who: Unpack[Who]) -> Usage:
        """Reads a client's counts in a named limiter, or any other that middleware keys. It charges nothing."""
        return block_on(self._control(limiter, who, peek_named, peek_limiter, True))

    async def peek_async(self, limiter: str | BaseLimiter, **who: Unpack[Who]) -> Usage:
        return await self._control(limiter, who, peek_named, peek_limiter, False)

    def reset(self, limiter: str | BaseLimiter, **who: Unpack[Who]) -> bool:
        """Forgets a client's counts, and returns whether there were any. It raises `StoreError` if the store fails."""
        return block_on(self._control(limiter, who, reset_named, reset_limiter, True))

    async def reset_async(self, limiter: str | BaseLimiter, **who: Unpack[Who]) -> bool:
        return await self._control(limiter, who, reset_named, reset_limiter, False)

    def _route(
        self,
        name: str,
        framework: Framework,
        *,
        cost: Cost | None = None,
        skip: Skip | None = None,
        user: UserFinder | None = None,
    ) -> NamedRoute:
        name = self._find(name)
        for option, function in (("cost", cost if callable(cost) else None), ("skip", skip), ("user", user)):
            if function is not None:
                check_callback(function, option, "request", may_be_async=True)
        return NamedRoute(
            # A later `define` replaces the resolver.
            lambda request: self._resolvers[name](request),
            self._counts.of(name),
            framework,
            user or self._user,
            self._clients,
            self._headers,
            cost if callable(cost) else read_cost(cost),
            skip,
            name,
            self._listeners,
        )

    def _find(self, name: str) -> str:
        name = plain_name(str(name))
        if name not in self._resolvers:
            known = ", ".join(self._resolvers) or "none"
            raise InputError("invalid-option", f"no limiter is named {quoted(name)}; those defined so far are: {known}")
        return name

    async def _control(
        self,
        limiter: str | BaseLimiter,
        who: Who,
        on_named: Callable[..., Awaitable[T]],
        on_limiter: Callable[..., Awaitable[T]],
        blocks: bool,
    ) -> T:
        keys_of = self._clients.keys_of(dict(who))
        if isinstance(limiter, str):
            return await on_named(self._counts.of(self._find(limiter)), keys_of, who.get("limit"), blocks)
        if not isinstance(limiter, BaseLimiter):
            raise bad_argument("the limiter", "a limiter, or the name of one", limiter)
        return await on_limiter(
            limiter, [*keys_of(True, True), *keys_of(False, limiter._has_given_keys)], who.get("limit"), blocks
        )


class NamedOptions(ClientOptions, DistributedOptions, total=False):
    store: Store
    """Keeps the counts, so that all processes share them."""
    name: str
    """Sets one application's counts in the store apart from another's; "http" by default."""


def named_limiters(
    *,
    counter: Counter | None = None,
    user: UserFinder | None = None,
    legacy: bool = True,
    ietf: bool = False,
    **options: Unpack[NamedOptions],
) -> NamedLimiters:
    """An empty set of named limiters, in memory or in a `store`.

    `user(scope)` gives the signed-in user's id, or None. `legacy` and `ietf` choose the response headers.
    """
    if user is not None:
        check_callback(user, "user", "scope", may_be_async=True)
    if not isinstance(counter, Counter | None):
        raise bad_option("counter", "what counter() returns without a store; to share the counts, give store=", counter)
    check_families(legacy, ietf)
    given: Any = dict(options)
    sharing: Any = {name: given.pop(name) for name in options if name not in ClientOptions.__optional_keys__}
    if sharing.keys() & NamedOptions.__optional_keys__:
        if counter is not None:
            raise InputError("invalid-option", 'give "counter" or "store", but not both', "counter")
        counts = AllCounts({}, {"store": None, "name": "http", **sharing})
    else:
        # Any that are left are unknown, which the core will say.
        given.update(sharing)
        counts = counter._named if counter else AllCounts({})
    headers = partial(rate_limit_headers, legacy=legacy, ietf=ietf, clock=counter.clock if counter else None)
    return NamedLimiters(counts, user, ClientKeys(given), headers)
