"""One call's way through the limiter and its attempts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._clock import SECOND
from .._errors import InputError, LimitError, bad_argument, bad_option
from .._functions import check_callback
from .._limiter import Limiter
from .._native import Attempts, Ticket
from .._request import Request
from .._retry import RetryPolicy
from .._retry import retry as retry_policy
from .._signals import sleep
from .._verdict import Verdict
from ..http.meters import Measured, Meter
from .bodies import Body, library_of
from .servers import Destination, Servers, retry_after
from .styles import Blocking

BARE_HOLD = SECOND
"""How long a 429 holds callers if it names no time and is not retried."""


@dataclass(slots=True)
class _Call:
    sent: Any
    """The client's request."""
    request: Request
    measured: Measured | None
    to: Destination
    attempts: Attempts
    attempt: int = 1


class Throttle:
    def __init__(
        self,
        style: Blocking,
        limiter: Limiter,
        meter: Meter | None,
        *,
        request: Callable[..., Any] | None = None,
        on_response: Callable[..., Any] | None = None,
        retry: RetryPolicy | Mapping[str, Any] | bool = True,
        idempotent: bool | Callable[..., Any] | None = None,
        **sync_options: Any,
    ) -> None:
        if not isinstance(limiter, Limiter):
            raise bad_argument("the limiter", "a limiter, such as presets.openai() makes", limiter, "invalid-option")
        if not isinstance(meter, Meter | None):
            raise bad_option("meter", "a meter, such as meters.openai() makes", meter)
        if not isinstance(retry, RetryPolicy | Mapping | bool):
            raise bad_option("retry", 'a policy, a dict such as {"attempts": 3}, or False', retry)
        if unknown := sync_options.keys() - {"profile", "max_pause"}:
            known = "meter, transport, request, on_response, retry, idempotent, profile, max_pause"
            raise InputError("invalid-option", f"unknown option {min(unknown)!r}; the options are: {known}")
        if request is not None:
            check_callback(request, "request", "request", may_be_async=style.can_await)
        if on_response is not None:
            check_callback(on_response, "on_response", "response", "lease", may_be_async=style.can_await)
        if not isinstance(idempotent, bool | None):
            check_callback(idempotent, "idempotent", "request", may_be_async=style.can_await)
        if meter is not None:
            # A call that is repeated only costs again.
            idempotent, sync_options = idempotent is None or idempotent, {"profile": meter.profile, **sync_options}
        # A bad option must not wait for the first response to show.
        _native.parse_rate_headers((), sync_options, 0)
        self._style, self._limiter, self._meter = style, limiter, meter
        self._request, self._on_response, self._idempotent = request, on_response, idempotent
        self._is_github = sync_options.get("profile") == "github"
        self._servers = Servers(limiter, style, sync_options)
        self._retries = retry is not False
        usual = {"max_retry_after": sync_options.get("max_pause"), "clock": limiter.clock}
        given = retry if isinstance(retry, Mapping) else {}
        self._policy = retry if isinstance(retry, RetryPolicy) else retry_policy(**{**usual, **given})
        if request is None and meter is None:
            self._check_needs_no_request()

    async def send(self, transport: Any, sent: Any) -> Any:
        try:
            return await self._send(transport, sent)
        except LimitError as error:
            # A meter keeps an estimate within the limit, which the server may have lowered while the call waited.
            if self._meter is None or error.reason != "impossible":
                raise
        return await self._send(transport, sent)

    async def _send(self, transport: Any, sent: Any) -> Any:
        body = sent.content if _can_replay(sent) else None
        measured = self._meter.measure(sent.url.path, body, self._limiter) if self._meter else None
        request = Request(**measured.request) if measured else self._resource_cost(sent.url.path) or Request()
        if self._request is not None:
            request = _merge(request, await self._style.call(self._request, sent))
        runtime, to = self._policy._runtime, self._servers.destination(sent.url, request.key)
        call = _Call(sent, request, measured, to, self._policy._rules.begin(runtime.now()))
        while True:
            ticket = await self._servers.admit(to, request, call.attempts.time_left(runtime.now()))
            response, delay = await self._attempt(transport, call, ticket)
            if delay is None:
                return response
            await sleep(self._style.signal, runtime, delay)
            call.attempt += 1

    async def _attempt(self, transport: Any, call: _Call, ticket: Ticket) -> tuple[Any, int | None]:
        """The response, or else the wait before the next attempt."""
        try:
            if call.measured:
                call.measured.granted(ticket.lease())
            received = await self._style.send(transport, call.sent)
        except BaseException as error:
            if (delay := await self._after_error(error, call, ticket)) is None:
                raise
            return None, delay
        body = Body(received, ticket, self._style)
        try:
            response, delay = await self._after_response(received, body, call, ticket)
        except BaseException:
            body.outcome = "none"
            await body.close()
            raise
        if delay is not None:
            await body.close()
        return response, delay

    async def _after_error(self, error: BaseException, call: _Call, ticket: Ticket) -> int | None:
        library, lease = library_of(call.sent), ticket.lease()
        was_never_sent = isinstance(error, library.UnsupportedProtocol | library.PoolTimeout)
        is_network = isinstance(error, library.TransportError) and not was_never_sent
        (lease.refund if was_never_sent else lease.failure if is_network else lease.release)()
        await self._style.close(ticket)
        if not isinstance(error, Exception) or not is_network or not await self._may_repeat(call, "if-idempotent"):
            return None
        return self._policy._delay_after(error, call.attempt, call.attempts, (True, None))

    async def _after_response(self, received: Any, body: Body, call: _Call, ticket: Ticket) -> tuple[Any, int | None]:
        status, headers, lease = received.status_code, received.headers, ticket.lease()
        # A meter gives back the cost of a refused call, and the server's figures must come after that.
        if call.measured:
            body.watcher = call.measured.watch(status, headers.get("content-type", ""), lease)
        if body.watcher:
            body.decode()
        verdict = await self._follow(call.to, status, headers, body)
        body.outcome, response, delay = verdict.outcome, body.in_response(call.sent), None
        if self._on_response is not None:
            await self._style.call(self._on_response, response, lease)
        if status >= 400 and await self._may_repeat(call, verdict.repeat):
            error = library_of(call.sent).HTTPStatusError(f"status {status}", request=call.sent, response=response)
            usual = verdict.repeat != "no", verdict.wait / SECOND or None
            delay = self._policy._delay_after(error, call.attempt, call.attempts, usual)
        if verdict.outcome == "throttled" and not verdict.wait and not verdict.is_cached:
            await self._servers.follow(call.to, retry_after(BARE_HOLD if delay is None else delay))
        return response, delay

    async def _follow(self, to: Destination, status: int, headers: Any, body: Body) -> Verdict:
        needs_body = _native.needs_body(status)
        # A wait that the headers name holds others at once, however slow the body is.
        can_hold_now = not needs_body or self._servers.judge(headers, status=status).wait > 0
        verdict = await self._servers.follow(
            to, headers, status=status, body=None if can_hold_now else await body.start()
        )
        assert verdict is not None
        if needs_body and can_hold_now:
            return verdict._replace(repeat=self._servers.judge(headers, status=status, body=await body.start()).repeat)
        return verdict

    async def _may_repeat(self, call: _Call, repeat: str) -> bool:
        if not self._retries or not _can_replay(call.sent):
            return False
        if repeat == "yes":
            return True
        if self._idempotent is None:
            return _native.is_idempotent(call.sent.method, call.sent.headers.get("idempotency-key", ""))
        return bool(
            await self._style.call(self._idempotent, call.sent) if callable(self._idempotent) else self._idempotent
        )

    def _resource_cost(self, path: str) -> Request | None:
        """The cost of a call to this path, where the limiter's members stand for GitHub's quotas."""
        cost = _native.resource_cost(self._limiter, self._is_github, path)
        return None if cost is None else Request(dict(cost))

    def _check_needs_no_request(self) -> None:
        has_cost = self._resource_cost("") is not None
        for by, unit, _ in _native.member_labels(self._limiter):
            if by or not (has_cost or unit is None or unit.lower() == "requests"):
                need = f'key "{by}"' if by else f'cost in "{unit}"'
                raise InputError("invalid-option", f'"request" or a meter is required, to give each call\'s {need}')


def _can_replay(sent: Any) -> bool:
    """An iterator or a file is used up by the first attempt."""
    return isinstance(sent.stream, library_of(sent).ByteStream)


def _merge(usual: Request, given: object) -> Request:
    """Lays the user's request over the usual one. Named keys are joined, so that a tenant can stand beside a model."""
    if given is None:
        return usual
    if not isinstance(given, Request):
        raise bad_argument('what "request" returns', "a paceline.Request, or None", given)
    key = usual.key if given.key is None else given.key
    if isinstance(usual.key, Mapping) and isinstance(given.key, Mapping):
        key = {**usual.key, **given.key}
    return given._replace(cost=usual.cost if given.cost == 1 else given.cost, key=key)
