from __future__ import annotations

from collections.abc import Awaitable, Callable
from copy import copy

from .._errors import bad_option
from .._functions import check_callback
from .._native import Lease, key_text, to_count, to_nanos
from .._request import Count, Duration
from ._asgi import App, ResponseStart, Scope
from ._counter import MAX_WINDOW, CounterKey

Responder = Callable[[Scope, Lease], App | Awaitable[App]]
RefundRule = Callable[[ResponseStart], bool | Awaitable[bool]]


class Limit:
    """So many requests in a window, which opens at the first of them. Each method returns a new limit."""

    def __init__(self, max: Count, per: Duration) -> None:
        self._max = to_count(max, "max", is_option=True)
        self._window = to_nanos(per, "per", is_option=True)
        if not 0 < self._window <= MAX_WINDOW:
            raise bad_option("per", "a duration above zero and up to 100 years", per)
        self._key: str | None = None
        self._has_by = False
        self._respond: Responder | None = None
        self._refund_rule: RefundRule | None = None

    @classmethod
    def per_second(cls, max: Count) -> Limit:
        return cls(max, 1)

    @classmethod
    def per_minute(cls, max: Count) -> Limit:
        return cls(max, 60)

    @classmethod
    def per_hour(cls, max: Count) -> Limit:
        return cls(max, 3600)

    @classmethod
    def per_day(cls, max: Count) -> Limit:
        return cls(max, 86_400)

    def by(self, key: CounterKey | None) -> Limit:
        """Counts under this key. With none, the key is the signed-in user, or else the client's address."""
        limit = copy(self)
        limit._key, limit._has_by = None if key is None else key_text(key), True
        return limit

    def response(self, handler: Responder) -> Limit:
        """Replaces the 429 with `handler(scope, lease)`: any ASGI application, such as a Starlette response."""
        check_callback(handler, "handler", "scope", "lease", may_be_async=True)
        limit = copy(self)
        limit._respond = handler
        return limit

    def refund_when(self, rule: RefundRule) -> Limit:
        """Gives the hit back if `rule(response)` is true. It is charged first, so parallel requests gain nothing."""
        check_callback(rule, "rule", "response", may_be_async=True)
        limit = copy(self)
        limit._refund_rule = rule
        return limit
