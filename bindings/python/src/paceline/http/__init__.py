"""HTTP: reading a server's rate headers, and guarding one's own ASGI or WSGI application."""

from .._headers import Quota, RateHeaders, parse_rate_headers, parse_retry_after
from . import meters
from ._clients import ClientOptions, ip_key
from ._controls import LimitUsage, Usage
from ._counter import Counter, counter
from ._guard import lease_of
from ._limit import Limit
from ._limiter_route import LimitOptions
from ._middleware import RateLimitMiddleware, WSGIRateLimitMiddleware
from ._named import NamedLimiters, named_limiters
from ._responses import ResponseStart, rate_limit_headers
from ._shared_counter import SharedCounter

__all__ = [
    "ClientOptions",
    "Counter",
    "Limit",
    "LimitOptions",
    "LimitUsage",
    "NamedLimiters",
    "Quota",
    "RateHeaders",
    "RateLimitMiddleware",
    "ResponseStart",
    "SharedCounter",
    "Usage",
    "WSGIRateLimitMiddleware",
    "counter",
    "ip_key",
    "lease_of",
    "meters",
    "named_limiters",
    "parse_rate_headers",
    "parse_retry_after",
    "rate_limit_headers",
]
