from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Unpack

from .._errors import InputError, bad_argument, bad_option, quoted
from .._functions import check_callback
from .._native import key_text
from ._asgi import App, Message, Receive, Scope, Send, read_start, refuse, resolved, with_headers
from ._clients import ClientKeys, ClientOptions
from ._counter import Budget, Counter, CounterKey
from ._counter import counter as new_counter
from ._limit import Limit
from ._responses import check_families, rate_limit_headers

Limits = Limit | Sequence[Limit] | None
Resolver = Callable[[Scope], Limits | Awaitable[Limits]]
UserFinder = Callable[[Scope], CounterKey | Awaitable[CounterKey | None] | None]


def _signed_in_user(scope: Scope) -> CounterKey | None:
    """The user of Starlette's `AuthenticationMiddleware`. A display name will not do, as it need not be unique."""
    user = scope.get("user")
    if _attribute(user, "is_authenticated"):
        for name in ("identity", "username"):
            if (found := _attribute(user, name)) not in (None, ""):
                return f"{name}:{key_text(found, f'without user=, the {name} of a user')}"
    return None


def _attribute(user: object, name: str) -> object:
    try:
        return getattr(user, name, None)
    except NotImplementedError:  # Starlette's `BaseUser` raises this for what a subclass leaves out.
        return None


class NamedLimiters:
    """Limits that are defined once, by name, and attached to routes. `named_limiters` builds one."""

    def __init__(self, counter: Counter, user: UserFinder, clients: ClientKeys, legacy: bool, ietf: bool) -> None:
        """Private: use `named_limiters`."""
        self._counter = counter
        self._user = user
        self._clients = clients
        self._headers = partial(rate_limit_headers, legacy=legacy, ietf=ietf, clock=counter.clock)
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

        budgets = await self._budgets(name, limits, scope)
        lease, decisive, grant = self._counter._charge(budgets, name)
        if not lease:
            if respond := limits[decisive]._respond:
                response: App = await resolved(respond(scope, lease))
                return await response(scope, receive, send)
            return await refuse(scope, send, self._headers(lease))

        headers = self._headers(lease)
        rules = {budget.key: limit._refund_rule for limit, budget in zip(limits, budgets, strict=True)}

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = with_headers(message, headers)
                while rules:
                    key, rule = rules.popitem()
                    is_refunded = await resolved(rule(read_start(message))) if rule else False
                    if is_refunded:
                        self._counter._refund(key, grant)
            await send(message)

        await app(scope, receive, send_counted)

    async def _budgets(self, name: str, limits: list[Limit], scope: Scope) -> list[Budget]:
        """Each limit and each kind of key has counts of its own, so that no text can pose as another's key."""
        default = ""
        if any(limit._key is None for limit in limits):
            user = await resolved(self._user(scope))
            default = f"ip:{self.client_key(scope)}" if user is None else f"user:{key_text(user, 'the user')}"
        budgets: list[Budget] = []
        for limit in limits:
            twins = sum(earlier.window == limit._window for earlier in budgets)
            counts = f"{len(name)}:{name}:{limit._window}:{twins}"
            whose = default if limit._key is None else f"by:{limit._key}"
            budgets.append(Budget(f"{counts}:{whose}", limit._max, limit._window))
        return budgets


def _as_list(limits: object) -> list[Limit]:
    found: list[Any] = [] if limits is None else list(limits) if isinstance(limits, list | tuple) else [limits]
    if not all(isinstance(limit, Limit) for limit in found):
        raise bad_argument("a named limiter's answer", "a Limit, a list of them or None", limits, "invalid-option")
    return found


def named_limiters(
    *,
    counter: Counter | None = None,
    user: UserFinder = _signed_in_user,
    legacy: bool = True,
    ietf: bool = False,
    **options: Unpack[ClientOptions],
) -> NamedLimiters:
    """An empty set of named limiters, on a new counter by default.

    `user(scope)` gives the signed-in user's id, or None. `legacy` and `ietf` choose the response headers.
    """
    check_callback(user, "user", "scope", may_be_async=True)
    if not isinstance(counter, Counter | None):
        raise bad_option("counter", "what counter() returns", counter)
    check_families(legacy, ietf)
    return NamedLimiters(counter or new_counter(), user, ClientKeys(options), legacy, ietf)
