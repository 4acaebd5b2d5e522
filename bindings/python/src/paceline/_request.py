from collections.abc import Mapping
from datetime import timedelta, tzinfo
from typing import NamedTuple
from uuid import UUID

Duration = timedelta | str | float
"""A timedelta, text such as `"250ms"` or `"1.5m"`, or a number of seconds."""
Count = int | str
"""A whole number as an option. It may be text, as from an environment variable."""
Cost = int | Mapping[str, int]
"""A number of permits, or so many of each unit."""
Key = str | int | UUID | Mapping[str, str | int | UUID | None]
"""One key for every member that has `by`, or a key for each `by` name."""
TimeZone = str | tzinfo
"""An IANA name such as `"Europe/Berlin"`, a `ZoneInfo`, or `datetime.UTC`."""
Plan = Mapping[str, object]
"""Numbers by member name: a limit, or a dict of `limit`, `per`, `burst`, `time_zone` and `start_day`.

A limiter with one member also takes that dict alone.
"""


class Request(NamedTuple):
    """What a caller asks for. Every limiter takes one as its cost."""

    cost: Cost = 1
    key: Key | None = None
    priority: int = 0
    timeout: Duration | None = None
    plan: Plan | None = None


class OwnRequest(Request):
    """A request as a limiter of one's own is given it. It never has a plan."""

    __slots__ = ()

    timeout: float | None
    """The seconds that are left to wait."""
