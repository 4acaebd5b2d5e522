from __future__ import annotations

import re
import reprlib
from datetime import timedelta
from numbers import Number
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._native import Lease

# `scheme://…`, `user:password@host` or `host,password=…`. The core and the npm package have the same rule.
_CONNECTION_STRING = re.compile(r"://|^[^:]*:.*@|(password|pwd|token)=", re.IGNORECASE | re.DOTALL)


class InputError(ValueError):
    """A bad option, request or snapshot. The limiter is unharmed."""

    code: str
    """`invalid-option`, `invalid-request` or `invalid-snapshot`."""
    option: str | None
    """The option at fault, such as `keys.when_full`, if the error is about one."""

    def __init__(self, code: str, message: str, option: str | None = None) -> None:
        super().__init__(code, message, option)
        self.code = code
        self.option = option

    def __str__(self) -> str:
        return str(self.args[1])


class ClosedError(RuntimeError):
    """The limiter was used after `close()`."""

    code = "closed"

    def __str__(self) -> str:
        return "the limiter is closed"


class StoreError(Exception):
    """Why a store gave no answer. It never holds a key, a command or a connection string."""

    code: str
    """`store-timeout`, `store-failed`, `store-overloaded`, `store-unusable`, `store-damaged` or `store-newer`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class LimitError(Exception):
    """Raised by `wait`, `run` and wrapped functions when the request is refused."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease)
        self.lease = lease
        self.reason = lease.reason
        self.retry_after = lease.retry_after
        self.retry_after_ms = lease.retry_after_ms

    def __str__(self) -> str:
        by = "" if self.lease.name is None else f" by {quoted(self.lease.name)}"
        hint = "" if self.retry_after_ms is None else f"; retry in {self.retry_after_ms} ms"
        return f"the request was refused{by}: {self.reason}{hint}"


def quoted(name: str) -> str:
    return "a URL or connection string" if _CONNECTION_STRING.search(name) else f'"{name}"'


def _describe(given: object) -> str:
    """The `repr` of a client, a dict or bytes may hold a password or a key, so only their type is named."""
    if given is None or isinstance(given, Number | timedelta | type):
        return reprlib.repr(given)
    return f"a value of type {type(given).__name__}"


def bad_option(name: str, accepted: str, given: object) -> InputError:
    shown = _describe(given)
    if isinstance(given, str):
        shown = quoted(given) if _CONNECTION_STRING.search(given) else reprlib.repr(given)
    return InputError("invalid-option", f"{quoted(name)} must be {accepted}; got {shown}", name)


def bad_argument(what: str, accepted: str, given: object, code: str = "invalid-request") -> InputError:
    """Text is not quoted: among the arguments of a call, it is likely to be a misplaced key."""
    return InputError(code, f"{what} must be {accepted}; got {_describe(given)}")
