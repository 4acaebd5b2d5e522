"""The lists that a named limiter has had, kept in its store so that any process can find a client's counts."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._chain import chain
from .._errors import StoreError
from .._factories import fixed_window
from .._native import NamedList
from .._shared.limiter import distributed
from .._statistics import MAX_COUNT
from ._calls import call
from ._lists import Window


class Directory:
    def __init__(self, limiter: str, sharing: Mapping[str, Any]) -> None:
        window: Any = {"per": f"{NamedList.DIRECTORY_MS}ms", "align": "first-hit"}
        # The second member counts the records, so that the store is searched only when there are new ones.
        members = [fixed_window(limit=1, by="list", **window), fixed_window(limit=MAX_COUNT, **window)]
        self._limiter = distributed(
            chain(members, name=limiter),
            store=sharing["store"],
            name=NamedList.directory_name(sharing["name"], limiter),
            timeout=sharing.get("timeout"),
            on_error="deny",
            readable_keys=True,
            remember_denials=False,
        )
        # Requests report the same failures.
        self._limiter.on("store-error", lambda _: None)
        self._known: tuple[int, Sequence[str]] = (0, ())

    async def enter(self, records: Sequence[str], blocks: bool) -> int | None:
        """Enters a list. Gives for how many milliseconds the store has known it, or None if it failed."""
        leases = [await call(self._limiter, "attempt", blocks, key=record) for record in records]
        if any(lease.degraded for lease in leases):
            return None
        left_ms: int = max(lease.limits[0].reset_ms for lease in leases)
        return NamedList.DIRECTORY_MS - left_ms

    async def apply_pauses(self, windows: Sequence[Window], blocks: bool) -> bool:
        """Applies to a new list's windows the pauses that the command has noted here. Gives whether there were any."""
        if not (await call(self._limiter, "peek", blocks, key="paused")).retry_after:
            return False
        try:
            notes = [note for note in await call(self._limiter, "keys", blocks) if note.startswith("paused ")]
        except StoreError:
            return False
        for note in notes:
            _, kind, key = note.split(" ", 2)
            left = (await call(self._limiter, "peek", blocks, key=note)).retry_after
            for layout, owner, place in windows:
                if left and place == 0 and layout.is_keyed == (kind == "key"):
                    await call(owner, "pause", blocks, left, key=key)
        return True

    async def records(self, blocks: bool) -> Sequence[str]:
        lease = await call(self._limiter, "peek", blocks, 0, key="none")
        if lease.error:
            raise lease.error
        if (count := lease.limits[1].used) != self._known[0]:
            self._known = (count, await call(self._limiter, "keys", blocks))
        return self._known[1]
