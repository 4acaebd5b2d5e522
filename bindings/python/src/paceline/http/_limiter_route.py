"""What a limiter that is not a named one makes of a request, whatever the framework."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from .._base import BaseLimiter
from .._errors import bad_argument, bad_option
from .._functions import check_callback
from .._native import Lease, check_plan, to_count
from .._request import Cost, Key, Plan, Request
from .._signals import block_on
from ._calls import call, result_of
from ._clients import ClientKeys, ClientOptions, Framework
from ._keys import KeyValue, given_key
from ._limit import RefundRule, Responder
from ._responses import ResponseStart, check_families, rate_limit_headers
from ._users import UserFinder, find_key

T = TypeVar("T")
Reader = Callable[[Any], T | Awaitable[T]]


class LimitOptions(ClientOptions, total=False):
    """Each function gets the framework's request. A named limiter takes only `cost`, `skip` and `user`."""

    cost: Cost | Reader[Cost] | None
    skip: Reader[object] | None
    """Lets a request by, uncounted."""
    user: UserFinder | Any
    """Gives the signed-in user's id, or None. In FastAPI it may be a `Depends`."""
    key: Reader[KeyValue | Mapping[str, KeyValue | None] | None] | None
    """For one that is missing or empty, the key is `user:ID`, or else `ip:ADDRESS`."""
    plan: Plan | Reader[Plan | None] | None
    request: Reader[Request | None] | None
    """Gives the whole request, or None to let it by. One with a `timeout` waits up to that long for its turn."""
    response: Responder | None
    """`response(request, lease)` replaces the 429."""
    refund_when: RefundRule | None
    legacy: bool
    ietf: bool


# The parameters of each option that can be a function.
CALLBACKS = {
    **dict.fromkeys(("cost", "skip", "user", "key", "plan", "request"), ("request",)),
    "response": ("request", "lease"),
    "refund_when": ("response",),
}


@dataclass(slots=True)
class _Decision:
    lease: Lease
    headers: dict[str, str]
    status: int = 429
    respond: Responder | None = None
    refund_rule: RefundRule | None = None

    @property
    def needs_review(self) -> bool:
        return self.refund_rule is not None

    def review(self, response: ResponseStart) -> None:
        block_on(self.review_async(response, True))

    async def review_async(self, response: ResponseStart, blocks: bool = False) -> None:
        rule, self.refund_rule = self.refund_rule, None
        if rule and await result_of(rule(response), blocks):
            # `refund` would also free the slot, while the body has yet to be sent.
            await call(self.lease, "settle", blocks, 0)


class LimiterRoute:
    def __init__(self, limiter: BaseLimiter, framework: Framework, options: LimitOptions, by_address: bool) -> None:
        """With `by_address`, the default key is the bare address."""
        given: dict[str, Any] = dict(options)
        self._cost, self._skip, self._user, self._key, self._plan, self._request, self._respond, self._refund_rule = (
            given.pop(name, None) for name in CALLBACKS
        )
        self._families = {"legacy": given.pop("legacy", True), "ietf": given.pop("ietf", False)}
        self._limiter, self._framework, self._by_address = limiter, framework, by_address
        # Any that are left and unknown, the core will name.
        self._clients = ClientKeys(cast(ClientOptions, given))
        self._clients.attach(limiter, gives_keys=bool(self._key or self._request))
        check_families(**self._families)
        _check(limiter, options)

    async def decide_async(self, request: Any, blocks: bool) -> _Decision | None:
        if self._skip and await result_of(self._skip(request), blocks):
            return None
        asked = await (result_of(self._request(request), blocks) if self._request else self._read(request, blocks))
        if asked is None:
            return None
        if not isinstance(asked, Request):
            # A key such as 42 would pass for a cost.
            raise bad_argument('what "request" returns', "a paceline.Request, or None", asked)
        limiter = self._limiter
        if asked.timeout is not None:
            lease = limiter.acquire_blocking(asked) if blocks else await limiter.acquire(asked)
        else:
            lease = limiter.attempt(asked) if blocks or not limiter._stores else await limiter.attempt_async(asked)
        if lease.reason == "store-error":
            return _Decision(lease, {}, 503)
        headers = rate_limit_headers(lease, clock=limiter.clock, **self._families)
        if lease:
            return _Decision(lease, headers, refund_rule=self._refund_rule)
        return _Decision(lease, headers, respond=self._respond)

    async def _read(self, request: Any, blocks: bool) -> Request:
        cost = await result_of(self._cost(request), blocks) if callable(self._cost) else self._cost
        plan = await result_of(self._plan(request), blocks) if callable(self._plan) else self._plan
        key = await self._key_of(request, blocks) if self._limiter._reads_keys else None
        return Request(1 if cost is None else cost, key, plan=plan)

    async def _key_of(self, request: Any, blocks: bool) -> Key:
        if self._by_address:
            return self._clients.address(request, self._framework)
        given = await result_of(self._key(request), blocks) if self._key else None
        if isinstance(given, Mapping):
            return {by: given_key(key) or await self._client(request, blocks) for by, key in given.items()}
        return given_key(given) or await self._client(request, blocks)

    def _client(self, request: Any, blocks: bool) -> Awaitable[str]:
        return find_key(request, self._framework, self._user, self._clients, blocks)


def check_callbacks(options: Mapping[str, object], may_be_async: bool) -> None:
    for name, parameters in CALLBACKS.items():
        value = options.get(name)
        if callable(value) or (value is not None and name not in ("cost", "plan")):
            check_callback(value, name, *parameters, may_be_async=may_be_async)


def _check(limiter: BaseLimiter, options: Mapping[str, Any]) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"cost", "user", "key", "plan"}:
        if "request" in given:
            raise bad_option(name, 'left out with "request", which gives the whole request', given[name])
        if name in ("user", "key") and not limiter._reads_keys:
            raise bad_option(name, 'left out if the limiter has no "by"', given[name])
    if "plan" in given and not callable(given["plan"]):
        check_plan(given["plan"])
    if not callable(cost := given.get("cost", 1)):
        for count in cost.values() if isinstance(cost, Mapping) else [cost]:
            to_count(count, "cost", is_option=True)
