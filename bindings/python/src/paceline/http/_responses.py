from .. import _native
from .._clock import Clock
from .._errors import bad_option
from .._native import Lease
from .._runtime import Runtime


def rate_limit_headers(
    lease: Lease, *, legacy: bool = True, ietf: bool = False, clock: Clock | None = None
) -> dict[str, str]:
    """The response headers that tell a client where it stands, with `Retry-After` on a refusal.

    `legacy` is `X-RateLimit-Limit`, `-Remaining` and `-Reset`. `ietf` is `RateLimit-Policy` and `RateLimit`.
    """
    check_families(legacy, ietf)
    return dict(_native.rate_limit_headers(lease, bool(legacy), bool(ietf), Runtime.of(clock).wall()))


def check_families(legacy: object, ietf: object) -> None:
    """Text such as "false" would be true."""
    for name, flag in (("legacy", legacy), ("ietf", ietf)):
        if flag not in (True, False, None):
            raise bad_option(name, "a bool", flag)
