"""Telling clients apart by their addresses."""

from collections.abc import Callable, Iterable
from ipaddress import IPv4Address, IPv6Address
from typing import Any, NamedTuple, TypedDict

from .. import _native
from .._base import BaseLimiter
from .._errors import InputError, bad_argument, quoted
from .._request import Count
from ._asgi import Scope
from ._keys import restored, text_of

UNIX_SOCKET = "unix"
_FORWARDED_FOR = "x-forwarded-for"


class Framework(NamedTuple):
    """How to read the requests of one framework."""

    peer: Callable[[Any], str | None]
    """The connection's address, `UNIX_SOCKET`, "" if this one has none, or None if the server never tells."""
    header: Callable[[Any, str], str]
    """All lines of the header with this name in lower case, joined by commas."""
    user: Callable[[Any], Any]


def peer_of_scope(scope: Scope) -> str:
    (peer, _), (_, port) = scope.get("client") or ("", 0), scope.get("server") or ("", None)
    # A TCP connection that has closed has no client either, and must not pass for a trusted proxy's.
    return peer or (UNIX_SOCKET if port is None else "")


def header_of_scope(scope: Scope, name: str) -> str:
    wanted, lines = name.encode(), []
    for found, value in scope["headers"]:
        if found.lower() == wanted:
            lines.append(value)
    return b",".join(lines).decode("latin-1") if lines else ""


def _is_peer_forwarded(scope: Scope) -> bool:
    """No real connection has the port 0, or its own port in that header."""
    (peer, port), forwarded = scope.get("client") or ("", 0), header_of_scope(scope, _FORWARDED_FOR)
    return bool(peer) and (peer if port == 0 else f"{peer}:{port}") in forwarded.replace("]", "")


class ClientOptions(TypedDict, total=False):
    trust_proxy: int | str | Iterable[str]
    """How many proxies every request passes; or which: addresses, ranges, "loopback" and "private".

    False states that there is none. Without it, a forwarding header from a private address is an error.
    """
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
        self._has_no_proxy = given.get("trust_proxy") in (False, "0")
        header = str(given.get("proxy_header") or _FORWARDED_FOR).strip().lower()
        self._by_header = None if header == _FORWARDED_FOR else _native.ClientKeys({**given, "trust_proxy": 1})

    def address(self, request: Any, framework: Framework) -> str:
        # Searching a scope's list once for each forwarding header would cost more than the decision.
        is_scope = framework.header is header_of_scope
        names = b" ".join([field[0] for field in request["headers"]]).lower() if is_scope else None
        key = self._keys.find(framework.peer(request), framework.header, request, names)
        return self._unless_chosen_by_client(key, request) if is_scope else key

    def of(self, scope: Scope) -> str:
        return self._unless_chosen_by_client(self._keys.find(peer_of_scope(scope), header_of_scope, scope, None), scope)

    def _unless_chosen_by_client(self, key: str, scope: Scope) -> str:
        """uvicorn replaces the peer from X-Forwarded-For, also where the options say that no proxy writes that."""
        if not (self._has_no_proxy or self._by_header) or not _is_peer_forwarded(scope):
            return key
        peer = peer_of_scope(scope)
        if self._by_header and not self._has_no_proxy:
            is_past_peer = key != self._keys.find(peer, lambda *_: "", scope, None)
            if is_past_peer or key == self._by_header.find(peer, header_of_scope, scope, None):
                return key
        raise InputError(
            "invalid-option",
            "the server took the client's address from X-Forwarded-For, which trust_proxy or proxy_header says not to "
            "trust, so a client could choose its own: run uvicorn with --no-proxy-headers",
        )

    def attach(self, limiter: BaseLimiter, gives_keys: bool) -> None:
        """Has the limiter's own `reset` find a client by a bare id or address, unless some route gives it keys."""
        limiter._has_given_keys |= gives_keys
        limiter._client_keys = None if limiter._has_given_keys else self._keys_for_bare

    def _keys_for_bare(self, key: Any) -> list[str]:
        return self.keys_of({"key": key})(False, False) if key != "" else []

    def keys_of(self, who: dict[str, Any]) -> Callable[[bool, bool], list[str]]:
        """Checks what is known of a client. The result gives the keys under which a limit may count it."""
        if unknown := next((name for name in who if name not in ("user", "address", "key", "limit")), None):
            raise InputError("invalid-request", f"unknown argument {quoted(unknown)}; give user, address or key")
        if not isinstance(who.get("limit"), str | None):
            raise bad_argument('"limit"', "the name of a limit", who["limit"])
        known = (text_of(who.get("user"), '"user"'), str(who.get("address") or ""), text_of(who.get("key"), '"key"'))
        if not any(known):
            raise InputError("invalid-request", 'give the client\'s "user", "address" or "key"')
        self._keys.keys_of(known, True, True)
        return lambda *kinds: [restored(key) or key for key in self._keys.keys_of(known, *kinds)]
