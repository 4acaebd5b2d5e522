from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypedDict, Unpack, cast

from .._base import BaseLimiter
from .._errors import InputError, bad_argument, bad_option
from .._headers import Headers, SyncOptions
from .._limiter import Changes, Limiter, refuse_key
from .._native import Call, Control
from .._plans import Override
from .._request import Count, Duration, Key, Plan, Request
from .._runtime import Runtime
from .._statistics import Standing, Statistics
from .link import Link
from .process import watch_process
from .replies import block_until_heard, heard
from .store import Store


class BatchOptions(TypedDict, total=False):
    size: Count
    """The most permits that one call takes; 100 by default."""
    keep: Duration
    """How long they may be granted here; 250 ms by default."""


class StoreOptions(TypedDict, total=False):
    timeout: Duration | None
    """How long the store has to answer one call; one second by default."""
    on_error: Literal["wait", "deny", "allow", "local"] | None
    """What to answer when it fails. By default calls that wait go on waiting, and the others are refused."""
    readable_keys: bool | None
    """Has the store hold each key's text, and not its digest. All processes must agree on it."""


class DistributedOptions(StoreOptions, total=False):
    local_share: float | None
    """With `on_error="local"`, the part of each limit that this process's own copy has."""
    remember_denials: Duration | bool | None
    """How long a key that a rate limit has refused is refused without asking; one second by default."""
    batch: BatchOptions | bool | None
    """Has a busy key take many permits in one call, and grant them here."""


class _ForKey(TypedDict, total=False):
    key: Key


class _Target(_ForKey, total=False):
    member: str


class _SyncTarget(SyncOptions, _Target, total=False):
    pass


@dataclass(frozen=True, slots=True)
class SharedStatistics(Statistics):
    """`available` is the store's, and the counts are this process's. `keys` and `evicted` are 0."""

    degraded: bool = False
    """Whether the store failed, so that `on_error` gave `available`."""


def distributed(limiter: Limiter, *, store: Store, name: str, **options: Unpack[DistributedOptions]) -> SharedLimiter:
    """The same limiter with its usage in a store, shared by all processes that give the same name.

    Only the definition of `limiter` is used. Its own usage stays as it is.
    """
    if not isinstance(limiter, Limiter):
        raise bad_argument("the limiter to share", "a built-in limiter, or a chain of those", limiter, "invalid-option")
    check_store(store, name)
    given: dict[str, object] = {**options, "name": name}
    if isinstance(batch := given.get("batch"), dict) and all(value is None for value in batch.values()):
        given["batch"] = True
    runtime = limiter._runtime
    return SharedLimiter(runtime, runtime.distributed(limiter._id, given, store._shards), store)


def check_store(store: object, name: object) -> None:
    if not isinstance(store, Store):
        raise bad_option("store", "a store, such as redis_store(client) makes", store)
    if not isinstance(name, str):
        raise bad_option("name", "text of 1 to 256 characters", name)


class _InStore(Control):
    """What a shared limiter and each of its members can do. Control calls return whether the store confirmed."""

    _link: Link

    def adjust(self, delta: int, **target: Unpack[_Target]) -> int | None:  # type: ignore[override]
        """Gives or takes permits. Returns how many it could give, or the negative `delta`; None if unconfirmed."""
        return _given_in(self._ask(Control.adjust, delta, **target))

    async def adjust_async(self, delta: int, **target: Unpack[_Target]) -> int | None:
        return _given_in(await self._ask_async(Control.adjust, delta, **target))

    def pause(self, duration: Duration, **target: Unpack[_Target]) -> bool:  # type: ignore[override]
        """Holds everyone, or one key, in every process. A pause never shortens another."""
        return _is_confirmed(self._ask(Control.pause, duration, **target))

    async def pause_async(self, duration: Duration, **target: Unpack[_Target]) -> bool:
        return _is_confirmed(await self._ask_async(Control.pause, duration, **target))

    def resume(self, **target: Unpack[_Target]) -> bool:  # type: ignore[override]
        """Ends the pause of everyone, or of one key."""
        return _is_confirmed(self._ask(Control.resume, **target))

    async def resume_async(self, **target: Unpack[_Target]) -> bool:
        return _is_confirmed(await self._ask_async(Control.resume, **target))

    def reset(self, **target: Unpack[_Target]) -> bool:  # type: ignore[override]
        """Forgets the usage of one key, or all usage and pauses. Overrides stay."""
        return _is_confirmed(self._ask(type(self)._reset, **target))

    async def reset_async(self, **target: Unpack[_Target]) -> bool:
        return _is_confirmed(await self._ask_async(type(self)._reset, **target))

    def _reset(self, **target: Any) -> list[Any]:
        """A member has no keys of middleware."""
        reset: Any = BaseLimiter._reset if isinstance(self, BaseLimiter) else Control.reset
        return cast(list[Any], reset(self, **target))

    def sync(self, headers: Headers, **options: Unpack[_SyncTarget]) -> bool:  # type: ignore[override]
        """Follows a response's rate headers: drains to what remains, and pauses if told to. It only tightens."""
        return _is_confirmed(self._ask(Control.sync, headers, **options))

    async def sync_async(self, headers: Headers, **options: Unpack[_SyncTarget]) -> bool:
        return _is_confirmed(await self._ask_async(Control.sync, headers, **options))

    def reconfigure(self, **changes: Unpack[Changes]) -> None:
        """Changes this process's definition. What is spent stays spent."""
        refuse_key(changes)
        self._link.store._check(self._runtime, self._id, changes)
        self._reconfigure(changes)
        self._link.follow_definition(self._runtime)

    def _ask(self, method: Any, /, *args: object, **options: object) -> Sequence[Call]:
        """On a shared limiter, the native methods return the calls that they have sent."""
        self._link.check_can_block()
        block_until_heard(calls := cast(list[Call], method(self, *args, **options)))
        return calls

    async def _ask_async(self, method: Any, /, *args: object, **options: object) -> Sequence[Call]:
        await heard(calls := cast(list[Call], method(self, *args, **options)))
        return calls


class SharedMember:
    """One limit of a shared limiter. It cannot be asked alone."""

    def __init__(self, runtime: Runtime, id: int, link: Link) -> None:
        """Private: use `member`."""
        member = _InStore(runtime, id)
        member._link = link
        self.adjust, self.adjust_async = member.adjust, member.adjust_async
        self.pause, self.pause_async = member.pause, member.pause_async
        self.resume, self.resume_async = member.resume, member.resume_async
        self.reset, self.reset_async = member.reset, member.reset_async
        self.sync, self.sync_async = member.sync, member.sync_async
        self.reconfigure = member.reconfigure


class SharedLimiter(_InStore, Limiter):  # type: ignore[misc]
    """A limiter whose usage is in a store. `distributed` builds one.

    A call that goes to the store blocks, and has an `_async` form to await.
    """

    name: str

    def __init__(self, runtime: Runtime, id: int, store: Store) -> None:
        """Private: use `distributed`."""
        store._check(runtime, id, {})
        self._link = Link(runtime, store)
        self._link.serve_limiter(runtime, id)
        super().__init__(runtime, id)
        self._stores = (self._link,)
        watch_process()

    def override(self, plan: Plan, *, expire_after: Duration | None = None, **key: Unpack[_ForKey]) -> bool:  # type: ignore[override]
        """Gives a key numbers that win over any request's plan, in every process."""
        return _is_confirmed(self._ask(Control.override, plan, expire_after=expire_after, **key))

    async def override_async(self, plan: Plan, *, expire_after: Duration | None = None, **key: Unpack[_ForKey]) -> bool:
        return _is_confirmed(await self._ask_async(Control.override, plan, expire_after=expire_after, **key))

    def clear_override(self, **key: Unpack[_ForKey]) -> bool:  # type: ignore[override]
        """Ends a key's override."""
        return _is_confirmed(self._ask(Control.clear_override, **key))

    async def clear_override_async(self, **key: Unpack[_ForKey]) -> bool:
        return _is_confirmed(await self._ask_async(Control.clear_override, **key))

    def overrides(self) -> list[Override]:
        """The overrides that are in force. It searches the store, and may raise `StoreError`."""
        return _overrides_in(self._ask(Control.overrides))

    async def overrides_async(self) -> list[Override]:
        return _overrides_in(await self._ask_async(Control.overrides))

    def statistics(
        self, request: Request | None = None, *, key: Key | None = None, plan: Plan | None = None
    ) -> SharedStatistics:
        """This process's counts, with what the store has available for `key`."""
        request = self._request_for(request, key, plan)
        return self._with_counts(request, self._ask(Control._ask_for_available, request))

    async def statistics_async(
        self, request: Request | None = None, *, key: Key | None = None, plan: Plan | None = None
    ) -> SharedStatistics:
        request = self._request_for(request, key, plan)
        return self._with_counts(request, await self._ask_async(Control._ask_for_available, request))

    async def _standings_of(self, key: str | None, blocks: bool) -> list[Standing]:
        asked = (Control._ask_for_available, Request(key=key))
        calls = self._ask(*asked) if blocks else await self._ask_async(*asked)
        return next(call for call in _answered(calls) if call.kind == "statistics").standings

    def keys(self) -> list[str]:
        """The live keys, as digests unless they are readable. It searches the store, and may raise `StoreError`."""
        return _keys_in(self._ask(Control._ask_for_keys))

    async def keys_async(self) -> list[str]:
        return _keys_in(await self._ask_async(Control._ask_for_keys))

    def member(self, name: str) -> SharedMember | None:  # type: ignore[override]
        """The member with this name, or else with this unit."""
        if not isinstance(name, str):
            raise bad_argument("a member's name", "a str", name)
        id = self._member(name)
        return None if id is None else SharedMember(self._runtime, id, self._link)

    def snapshot(self) -> NoReturn:
        raise InputError("invalid-request", "a shared limiter has no snapshots: its usage is in the store")

    def restore(self, snapshot: object) -> NoReturn:
        self.snapshot()

    def _update(self, json: str) -> None:
        self._link.store._check(self._runtime, self._id, json)
        super()._update(json)
        self._link.follow_definition(self._runtime)

    def _name(self) -> str:
        return self._link.name

    def _with_counts(self, request: Request, calls: Sequence[Call]) -> SharedStatistics:
        call = next(call for call in calls if call.kind == "statistics")
        _, queued, succeeded, failed, waiting, running, *_ = self._statistics(request, self._ids())
        degraded = call.error is not None
        return SharedStatistics(call.available, queued, succeeded, failed, waiting, running, degraded=degraded)


def _is_confirmed(calls: Sequence[Call]) -> bool:
    errors = [error for call in calls if (error := call.error)]
    for error in errors:
        if error.code == "unknown-member":
            raise InputError("invalid-request", str(error))
    return not errors


def _given_in(calls: Sequence[Call]) -> int | None:
    return next((call.given for call in calls if call.kind == "adjust"), None) if _is_confirmed(calls) else None


def _keys_in(calls: Sequence[Call]) -> list[str]:
    return [key for call in _answered(calls) for key in call.keys]


def _overrides_in(calls: Sequence[Call]) -> list[Override]:
    return [override for call in _answered(calls) for override in call.overrides]


def _answered(calls: Sequence[Call]) -> Sequence[Call]:
    for call in calls:
        if error := call.error:
            raise error
    return calls
