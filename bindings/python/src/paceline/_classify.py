"""The default classifier. It knows the shapes in which HTTP clients and SDKs report a response."""

from contextlib import suppress
from datetime import timedelta

from ._clock import Clock
from ._errors import ClosedError, InputError, LimitError
from ._headers import parse_rate_headers


def is_worth_retrying(error: Exception) -> bool:
    if isinstance(flag := getattr(error, "retryable", None), bool):
        return flag
    if isinstance(error, LimitError):
        return error.reason != "circuit-open" and error.retry_after is not None
    if isinstance(error, InputError | ClosedError):
        return False
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status <= 599:
                return status in (408, 429) or (status >= 500 and status not in (501, 505))
    return True


def retry_after_of(error: Exception, clock: Clock) -> float | None:
    """The seconds that an error asks for. A delay of 0 would make a busy loop, so the backoff stands in for it."""
    asked = getattr(error, "retry_after", None)
    if isinstance(asked, timedelta):
        asked = asked.total_seconds()
    if isinstance(asked, int | float) and not isinstance(asked, bool) and asked > 0:
        return asked
    for holder in (error, getattr(error, "response", None)):
        if headers := getattr(holder, "headers", None):
            # An attribute of that name need not be HTTP's.
            with suppress(InputError):
                return parse_rate_headers(headers, clock=clock).wait or None
    return None
