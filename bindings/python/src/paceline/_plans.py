"""Numbers that differ from one request or key to the next."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._clock import MILLISECOND, seconds
from ._request import Plan

_NUMBERS = {"limit": "limit", "per": "per", "burst": "burst", "timeZone": "time_zone", "startDay": "start_day"}


@dataclass(frozen=True, slots=True)
class Override:
    """A plan that is kept for one key."""

    key: str | None
    """None for members that have no `by`. A store gives its digest, unless its keys are readable."""
    by: str | None
    plan: Plan
    expires_in: float | None
    """Seconds until it ends, if it does."""
    expires_in_ms: int | None
    """The same in whole milliseconds, rounded up."""

    @classmethod
    def _of(cls, key: str | None, by: str | None, numbers: Mapping[str, object], left: int | None) -> Override:
        """The native class calls it, with the core's dotted names."""
        plan: dict[str, Any] = {}
        for path, value in numbers.items():
            member, _, number = path.rpartition(".")
            if number not in _NUMBERS:
                plan[path] = value
            else:
                (plan.setdefault(member, {}) if member else plan)[_NUMBERS[number]] = value
        return cls(key, by, plan, seconds(left), None if left is None else -(-left // MILLISECOND))
