"""Time zones, from `zoneinfo`. The native class imports this when it first meets one."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from ._errors import InputError

_SECOND = timedelta(seconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def name_of(zone: object) -> str | None:
    if zone is UTC:
        return "UTC"
    return zone.key if isinstance(zone, ZoneInfo) else None


def offsets_of(name: str) -> Callable[[int], int | None]:
    """A function from a Unix second to the zone's offset from UTC in seconds, or to None if there is no such zone."""
    key = _keys().get(name.strip().lower())
    if key is None:
        return lambda _: None
    zone = ZoneInfo(key)
    return lambda second: ((_EPOCH + second * _SECOND).astimezone(zone).utcoffset() or timedelta()) // _SECOND


@cache
def _keys() -> dict[str, str]:
    """`ZoneInfo` takes any file's path, in the letter case of its file system, so only listed names reach it."""
    # That one is whichever zone the machine is set to.
    keys = available_timezones() - {"localtime"}
    if not keys:
        raise InputError("invalid-option", "this system has no time zones: pip install tzdata", "time_zone")
    return {key.lower(): key for key in keys}
