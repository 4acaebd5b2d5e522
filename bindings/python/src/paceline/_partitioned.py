from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Unpack
from uuid import UUID

from ._composite import Composite, shared_runtime
from ._errors import bad_argument
from ._functions import check_callback
from ._limiter import Limiter
from ._native import key_text
from ._options import ChainOptions, KeysOptions
from ._own import LimiterRecord, StandIn, check_record
from ._request import OwnRequest
from ._runtime import Runtime

Factory = Callable[[str], Limiter | LimiterRecord]
By = Callable[[OwnRequest], str | int | UUID]


def partitioned(
    *, create: Factory, by: str | By | None = None, keys: KeysOptions | None = None, **options: Unpack[ChainOptions]
) -> Partitioned:
    """Gives each partition of the requests a limiter of its own, built on first use and dropped once fresh.

    `by` says which named key, or what function of a request, gives the partition; by default, the one key.
    `keys` caps the partitions. Without a `clock`, it takes that of its partitions or its chain.
    """
    check_callback(create, "create", "partition")
    clock = options.pop("clock", None)
    given: dict[str, object] = {**options, "keys": keys}
    if callable(by):
        check_callback(by, "by", "request")
        given["by_function"] = True
    else:
        given["by"] = by
    runtime = Runtime.of(clock)
    return Partitioned(runtime, runtime.partitioned(given), given, create, by, clock is not None)


class Partitioned(Composite):
    """A limiter for each partition. `partitioned` builds one."""

    def __init__(
        self, runtime: Runtime, id: int, options: Mapping[str, object], create: Factory, by: Any, has_clock: bool
    ) -> None:
        """Private: use `partitioned`."""
        super().__init__(runtime, id, options, has_clock=has_clock)
        self._create, self._by = create, by
        # The partitions from before it took on a clock, which `create` is not asked for again.
        self._carried: dict[str, Any] = {}
        self._attach(runtime, self._member_id)

    def get(self, partition: str | int | UUID) -> Limiter | None:
        """A partition's limiter, if it exists."""
        id = self._partition(key_text(partition))
        return None if id is None else self._partitions.get(id)

    def delete(self, partition: str | int | UUID) -> bool:
        """Forgets a partition, and abandons its waiters. Returns whether it existed."""
        key = key_text(partition)
        return self._delete_partition(key) | (self._carried.pop(key, None) is not None)

    def _build_in(self, runtime: Runtime) -> int:
        # Building these again would forget what their members of one's own have granted.
        for key in self.keys():
            if (built := self.get(key)) is not None:
                self._carried[key_text(key)] = built._record if isinstance(built, StandIn) else built
        return runtime.partitioned(self._options)

    def _attach(self, runtime: Runtime, member_id: int) -> None:
        # What the factory built, by partition id. The native class adds to it, and the runtime takes away.
        self._partitions: dict[int, Limiter] = {}
        runtime.hosts[member_id] = self

    # The native class calls the rest.

    def _key_of(self, request: OwnRequest) -> str:
        return key_text(self._by(request), 'what "by" returns')

    def _build(self, partition: str) -> Limiter:
        built = self._carried.get(key_text(partition))
        if built is None:
            built = self._create(partition)
        if not hasattr(built, "attempt"):
            raise bad_argument('what "create" returns', "a limiter", built, "invalid-option")
        check_record(built)
        if shared_runtime([self, built]) is None:
            self._link([built])
        return StandIn.of(built, self._runtime)
