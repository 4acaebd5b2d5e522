"""Telling clients apart by their addresses."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address
from typing import Any, TypedDict

from .. import _native
from .._errors import bad_argument
from .._request import Count
from ._asgi import Scope


class ClientOptions(TypedDict, total=False):
    trust_proxy: int | str | Iterable[str]
    """How many proxies every request passes; or which: addresses, ranges, "loopback" and "private"."""
    proxy_header: str
    """The header that they write: "x-forwarded-for" by default, "forwarded", or one with a bare address."""
    ipv6_prefix: Count
    """The length of the IPv6 networks that count as one client; 56 by default."""


def ip_key(address: str | IPv4Address | IPv6Address | None, *, ipv6_prefix: Count | None = None) -> str:
    """The key of an address in any spelling: an IPv4 address itself, the network of an IPv6 one, or "unknown"."""
    if not isinstance(address, str | IPv4Address | IPv6Address | None):
        # Such as a (host, port) pair. Every client would be "unknown", and share one limit.
        raise bad_argument("the address", "a str, an IPv4Address, an IPv6Address or None", address)
    return _native.ip_key(str(address), {"ipv6_prefix": ipv6_prefix})


class ClientKeys:
    """Finds the client behind trusted proxies."""

    def __init__(self, options: ClientOptions) -> None:
        given: dict[str, Any] = dict(options)
        proxies = given.get("trust_proxy")
        if isinstance(proxies, Iterable) and not isinstance(proxies, str):
            given["trust_proxy"] = ",".join(map(str, proxies)) or None
        self._keys = _native.ClientKeys(given)
        self._header = self._keys.header

    def of(self, scope: Scope) -> str:
        peer, _ = scope.get("client") or ("", 0)
        lines = [value for name, value in scope["headers"] if name.lower() == self._header] if self._header else []
        return self._keys.key(peer, b",".join(lines))
