"""Applies each server's pauses and quotas to the calls that go to it.

The core's `Origins` decides whether the limiter follows them, or a second limiter that is keyed by origin.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .. import _native
from .._clock import SECOND
from .._errors import ClosedError
from .._functions import log_failure
from .._headers import Headers
from .._limiter import Limiter
from .._native import Ticket, to_nanos
from .._request import Key, Request
from .._shared.limiter import SharedLimiter
from .._verdict import Verdict
from .shared_origins import PAUSE_SLACK, SharedOrigins
from .styles import Blocking

SHARED_HOLD = SECOND
"""A shorter hold does little harm to other origins, and is not worth the calls to the store."""

# All transports on one limiter share what they hear.
_heard: WeakKeyDictionary[Limiter, tuple[_native.Origins, Limiter, SharedOrigins | None]] = WeakKeyDictionary()


class Destination(NamedTuple):
    names: tuple[str, str, list[str]]
    """Its origin, its path, and the text of each of `keys`."""
    keys: list[Key | None]
    """The parts of its key, which are held apart."""
    unread_key: Key | None
    """A key that no built-in member reads. A response then binds all keys, but a custom member is told this one."""


def retry_after(nanos: int) -> dict[str, str]:
    return {"retry-after": f"{nanos / SECOND:.9f}"}


def _text_of(part: Key | None) -> str:
    text = ",".join(map(str, *part.items())) if isinstance(part, Mapping) else "" if part is None else str(part)
    return text.encode(errors="backslashreplace").decode()


def _reads(limiter: Limiter, part: Key) -> bool:
    return any(by and (not isinstance(part, Mapping) or by in part) for by, _, _ in _native.member_labels(limiter))


class Servers:
    def __init__(self, limiter: Limiter, style: Blocking, options: Mapping[str, Any]) -> None:
        self._limiter, self._style, self._options = limiter, style, options
        by_origin = Limiter(limiter._runtime, _native.build_origin_limiter(limiter))
        fresh = _native.Origins(), by_origin, SharedOrigins(limiter) if limiter._stores else None
        self._origins, self._origin_limiter, self._shared = _heard.setdefault(limiter, fresh)

    def destination(self, url: Any, key: Key | None) -> Destination:
        reads_keys = any(by or is_partitioned for by, _, is_partitioned in _native.member_labels(self._limiter))
        named = [{name: part} for name, part in key.items() if part is not None] if isinstance(key, Mapping) else []
        keys: list[Any] = (named or [key]) if reads_keys else [None]
        # Processes in JavaScript spell these the same.
        texts = [_text_of(part) for part in keys]
        origin = f"{url.scheme}://{url.netloc.decode('ascii')}"
        return Destination((origin, url.path, texts), keys, None if reads_keys else key)

    async def admit(self, to: Destination, request: Request, time_left: int | None) -> Ticket:
        """Waits for the server and for the limiter. Raises `LimitError` if either refuses."""
        now = self._limiter._runtime.now
        limits = [time_left, None if request.timeout is None else to_nanos(request.timeout, "timeout")]
        deadline = min((now() + limit for limit in limits if limit is not None), default=None)

        def timeout() -> str | None:
            return None if deadline is None else f"{max(deadline - now(), 0)}ns"

        for part, origin_key, pause in self._origins.enter(to.names, now()):
            await self._take_back(to.keys[part], request, origin_key, pause)
        (origin, _, scopes), shared = to.names, self._shared
        if shared and any(shared.is_due(origin, scope) for scope in scopes):
            await self._find_others(shared, to, request)
        while True:
            origin_keys, pauses = self._origins.held_keys(to.names, now())
            for origin_key in origin_keys:
                await self._style.close(
                    await self._style.admit(self._origin_limiter, Request(1, origin_key, request.priority, timeout()))
                )
            ticket = await self._style.admit(self._limiter, request._replace(timeout=timeout()))
            # The server may have spoken while the call waited for the limiter.
            if shared and any(scope in shared.mixed or shared.is_held(origin, scope) for scope in scopes):
                await self._read_holds(shared, to)
            held_now, pauses_now = self._origins.held_keys(to.names, now())
            if all(
                self._origin_limiter.attempt(key=origin_key)
                for origin_key in held_now
                if pauses_now != pauses or origin_key not in origin_keys
            ):
                return ticket
            ticket.lease().refund()
            await self._style.close(ticket)

    async def follow(self, to: Destination, headers: Mapping[str, str], **response: Any) -> Verdict | None:
        """Has whatever holds calls to this server follow a response. With its status, there is a verdict."""
        response["attempt"] = self._origins.attempt(to.names, self._limiter._runtime.now())
        # GitHub's other quotas hold only their own calls.
        is_for_all = headers.get("x-ratelimit-resource", "core") == "core" or "retry-after" in headers
        shared = self._shared
        if (
            not shared
            or not is_for_all
            or (wait := self.judge(headers, **{"status": 429, **response}).wait) < SHARED_HOLD
        ):
            return await self._follow(to, headers, response)
        await self._find_others(shared, to)
        verdict = await self._follow(to, headers, response)
        for scope in to.names[2]:
            await shared.hold(self._style, to.names[0], scope, wait)
        return verdict

    async def _find_others(self, shared: SharedOrigins, to: Destination, request: Request | None = None) -> None:
        """Where other processes call other origins, this one is held apart. A request lifts the limiter's hold."""
        origin, _, scopes = to.names
        for key, scope in zip(to.keys, scopes, strict=True):
            await shared.enter(self._style, origin, scope)
            if scope in shared.mixed:
                # As a call to a second origin would. What was held is read from the store after each grant.
                for each in (origin, "another"):
                    self._origins.enter((each, "", [scope]), self._limiter._runtime.now())
                if request is not None and (pause := await shared.hold_of(self._style, "limiter", scope)):
                    await self._take_back(key, request, None, pause)

    async def _read_holds(self, shared: SharedOrigins, to: Destination) -> None:
        """Applies the holds that this origin has asked of any process."""
        origin, path, scopes = to.names
        # A grant during a hold may mean that a process with another origin has lifted it.
        if not shared.mixed.issuperset(scopes):
            await self._find_others(shared, to)
        for key, scope in zip(to.keys, scopes, strict=True):
            if scope in shared.mixed and (wait := await shared.new_hold_of(self._style, origin, scope)):
                await self._follow(to._replace(names=(origin, path, [scope]), keys=[key]), retry_after(wait), {})

    async def _follow(self, to: Destination, headers: Headers, response: Mapping[str, Any]) -> Verdict | None:
        runtime, options = self._limiter._runtime, {**self._options, **response}
        verdict, parts, origin_keys = self._origins.hear(to.names, headers, options, runtime.now(), runtime.wall())
        for origin_key in origin_keys:
            self._origin_limiter.sync(headers, key=origin_key, **options)
        if keys := [to.keys[part] for part in parts]:
            named = {name: part for key in keys if isinstance(key, Mapping) for name, part in key.items()}
            await self._tell(
                "sync", named or (to.unread_key if keys[0] is None else keys[0]), headers, revocable=True, **options
            )
        return None if verdict is None else Verdict(*verdict)

    def judge(self, headers: Headers, **response: Any) -> Verdict:
        """What a response means, with nobody told of it."""
        return Verdict(*_native.judge(headers, {**self._options, **response}, self._limiter._runtime.wall()))

    async def _take_back(self, key: Key | None, request: Request, origin_key: str | None, pause: int) -> None:
        """The limiter knows best what is left of the pause: a probe or `resume` may have ended it."""
        peeked = await self._style.ask(self._limiter, "peek", request._replace(timeout=None))
        left = round((peeked.retry_after or 0) * SECOND) if peeked.reason == "paused" else 0
        if origin_key is not None:
            self._origin_limiter.sync(retry_after(min(pause, left)), key=origin_key, **self._options)
        # A longer pause is someone else's.
        if left <= (pause and pause + PAUSE_SLACK):
            # A chain's `resume` does not reach the store, which its `sync` has paused.
            for part in self._limiter._parts:
                if isinstance(part, SharedLimiter) and (key is None or _reads(part, key)):
                    await self._style.ask(part, "resume", **({} if key is None else {"key": key}))
            await self._tell("resume", key)

    async def _tell(self, method: str, key: Key | None, *arguments: object, **options: object) -> None:
        """The limiter may have closed, or dropped the key, while the call was out. The response is still good."""
        try:
            await self._style.ask(self._limiter, method, *arguments, **options, **({} if key is None else {"key": key}))
        except ClosedError:
            pass
        except Exception:
            log_failure("following a response's headers failed")
