from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypedDict, Unpack, get_args

from ._base import BaseLimiter
from ._decorated import check_fastapi_apps
from ._definitions import Definition, to_json
from ._errors import ClosedError, InputError, StoreError, bad_argument
from ._events import Event, EventType, KeyFields, RequestFields, event_detail
from ._listeners import Listeners
from ._options import KeysOptions, QueueOptions
from ._request import Count, Duration, TimeZone
from ._runtime import Runtime


class Changes(TypedDict, total=False):
    """The numbers that `reconfigure` can change. Which of them a limiter has depends on its policy."""

    limit: Count
    per: Duration
    burst: Count
    time_zone: TimeZone
    start_day: Count
    block_for: Duration
    enforce: bool
    segments: Count
    expire_after: Duration
    requests: Count
    tokens: Count
    input_tokens: Count
    output_tokens: Count
    min: Count
    max: Count
    failures: Count
    cooldown: Duration
    queue: QueueOptions
    keys: KeysOptions


def refuse_key(changes: Mapping[str, object]) -> None:
    """Even `key=None`, which as an option would be left out, and so change every key."""
    if "key" in changes:
        message = "reconfigure changes the numbers of every key; for one key, use override(plan, key=...)"
        raise InputError("invalid-option", message, "key")


class Limiter(BaseLimiter):
    """A limit, or a chain of them. Functions such as `token_bucket` and `chain` build one."""

    def __init__(self, runtime: Runtime, id: int, parts: Iterable[Limiter] = ()) -> None:
        """Private: use a factory, such as `token_bucket`."""
        self.name: str | None = self._name()
        self._listeners = Listeners()
        self._set_parts(parts)
        check_fastapi_apps()

    def __repr__(self) -> str:
        limits = "closed" if self._is_closed else f"limits={self._limits()}"
        return f"<{type(self).__name__} name={self.name!r}, {limits}>"

    def reconfigure(self, **changes: Unpack[Changes]) -> None:
        """Changes the given numbers, for every key. What is spent stays spent, and waiters keep their places."""
        self._change(changes)

    def definition(self) -> dict[str, Any]:
        """Its options as they now are, in the JSON that every language reads."""
        import json

        definition: dict[str, Any] = json.loads(self._definition())
        return definition

    def update(self, data: Definition) -> None:
        """Applies a whole definition, or nothing. Members that it still has keep their usage and waiters."""
        self._update(to_json(data))
        self.name, members = self._name(), set(self._member_ids())
        open_parts = [part for part in self._parts if not part._is_closed]
        self._parts = {part: None for part in open_parts if members.issuperset(part._member_ids())}
        self._serve()

    def member(self, name: str) -> Limiter | None:
        """The member with this name, or else with this unit."""
        if not isinstance(name, str):
            raise bad_argument("a member's name", "a str", name)
        id = self._member(name)
        parts = [part for part in self._parts if isinstance(part, Limiter) and not part._is_closed]
        if id is None:
            return next((part for part in parts if part.name == name), None)
        found = Limiter(self._runtime, id)
        for part in (self, *parts):
            if not part._parts and part._member_ids() == [found._member_id]:
                return part
        self._parts[found] = None
        return found

    def restore(self, snapshot: bytes | bytearray | memoryview) -> None:
        """Replaces usage and pauses with a snapshot's, less the time that has passed."""
        if not isinstance(snapshot, bytes | bytearray | memoryview):
            raise bad_argument("a snapshot", "bytes", snapshot, "invalid-snapshot")
        self._restore(bytes(snapshot))

    def on(self, type: EventType, listener: Callable[[Event], object], *, key: bool = False) -> Callable[[], None]:
        """Listens for an event, on whichever thread causes it. Returns a function that stops listening.

        With `key=True` this listener, and no other, gets the key of each request.
        """
        if type == "store-error" and not self._stores:
            raise InputError("invalid-request", 'only a shared limiter, or a chain that has one, has "store-error"')
        remove = self._listeners.add(get_args(EventType), type, listener, key)
        for link in self._stores:
            link.audience.add(self)
        self._update_watch()

        def stop() -> None:
            remove()
            with suppress(ClosedError):
                self._update_watch()

        return stop

    def _change(self, changes: Mapping[str, object]) -> None:
        refuse_key(changes)
        self._reconfigure(changes)

    def _set_parts(self, parts: Iterable[Limiter]) -> None:
        self._parts = dict.fromkeys(inner for part in parts for inner in (part, *part._parts))
        self._stores = tuple(dict.fromkeys(link for part in self._parts for link in part._stores))

    def _update_watch(self) -> None:
        self._runtime.watched[self._id] = self
        self._watch(bool(self._listeners.types - {"store-error"}), self._listeners.want_keys)

    def _emit(self, kind: EventType, value: int, request: RequestFields, keys: KeyFields) -> None:
        if kind in self._listeners.types:
            self._listeners.tell(
                Event(kind, self.name, **event_detail(kind, value, request)), keys[0], dict(keys[1]) or None
            )

    def _report(self, error: StoreError) -> bool:
        return self._listeners.tell(Event("store-error", self.name, error=error))
