"""The offsets that a `needs-zone` error asks for, from Python's own zone data."""

from bisect import bisect_left
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo, available_timezones

DAY = 86_400


def offsets(name: str, since: int, until: int) -> list[SimpleNamespace] | None:
    spelling = next((known for known in available_timezones() if known.lower() == name.lower()), None)
    if spelling is None:
        return None
    zone = ZoneInfo(spelling)

    def offset_at(second: int) -> int:
        offset = datetime.fromtimestamp(second, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    found = [SimpleNamespace(since=since, seconds=offset_at(since))]
    # No zone changes its offset twice in a day.
    for day in range(since, until, DAY):
        if offset_at(day + DAY) != found[-1].seconds:
            change = day + bisect_left(range(day, day + DAY), True, key=lambda at: offset_at(at) != found[-1].seconds)
            found.append(SimpleNamespace(since=change, seconds=offset_at(change)))
    return found
