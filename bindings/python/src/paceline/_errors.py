from __future__ import annotations

import reprlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._native import Lease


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


class LimitError(Exception):
    """Raised by `wait`, `run` and wrapped functions when the request is refused."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease)
        self.lease = lease
        self.reason = lease.reason
        self.retry_after = lease.retry_after
        self.retry_after_ms = lease.retry_after_ms

    def __str__(self) -> str:
        by = "" if self.lease.name is None else f' by "{self.lease.name}"'
        hint = "" if self.retry_after_ms is None else f"; retry in {self.retry_after_ms} ms"
        return f"the request was refused{by}: {self.reason}{hint}"


def bad_option(name: str, accepted: str, given: object) -> InputError:
    return InputError("invalid-option", f'"{name}" must be {accepted}; got {reprlib.repr(given)}', name)


def bad_argument(what: str, accepted: str, given: object, code: str = "invalid-request") -> InputError:
    return InputError(code, f"{what} must be {accepted}; got {reprlib.repr(given)}")
