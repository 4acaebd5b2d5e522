from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from ._base import BaseLimiter
from ._composite import Composite, shared_runtime
from ._errors import bad_option
from ._limiter import Limiter
from ._options import ChainOptions
from ._own import LimiterRecord, StandIn, check_record
from ._runtime import SYSTEM_RUNTIME, Runtime


def chain(members: Iterable[BaseLimiter | LimiterRecord], **options: Unpack[ChainOptions]) -> Limiter:
    """A limiter that grants only what every member grants.

    Built-in members and partitions are charged all together or not at all. Limiters of one's own are asked in
    order once those are ready, and handed back if a later one refuses.
    """
    if not isinstance(members, Iterable):
        raise bad_option("members", "a list of limiters", members)
    listed: list[Any] = list(members)
    for member in listed:
        check_record(member)
    shared = shared_runtime(listed, options.pop("clock", None))
    runtime = shared or SYSTEM_RUNTIME
    parts = [StandIn.of(member, runtime) for member in listed]
    built = Chain(runtime, runtime.chain([part._id for part in parts], options), listed, options, shared is not None)
    built._set_parts(parts)
    return built


class Chain(Composite):
    def __init__(
        self, runtime: Runtime, id: int, members: list[Any], options: Mapping[str, object], has_clock: bool
    ) -> None:
        super().__init__(runtime, id, options, has_clock=has_clock)
        self._members = members
        self._link(members)

    def _build_in(self, runtime: Runtime) -> int:
        parts = [StandIn.of(member, runtime) for member in self._members]
        self._set_parts(parts)
        return runtime.chain([part._id for part in parts], self._options)
