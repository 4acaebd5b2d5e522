"""Chains for the tiers of LLM providers. The figures vary by model and date, so check them against your account."""

from dataclasses import dataclass
from typing import Any, Unpack

from . import _native
from ._limiter import Limiter
from ._options import KeyedOptions
from ._request import Count, Duration
from ._runtime import Runtime

__all__ = ["Tier", "anthropic", "openai", "tiers"]


@dataclass(frozen=True, slots=True)
class Tier:
    """The published limits of one tier."""

    provider: str
    name: str
    models: str
    """The models that the figures were published for."""
    limits: dict[str, int]
    """The limit a minute of each unit."""
    source: str
    """The page that gave the figures."""
    date: str
    """The month of the figures, as `YYYY-MM`."""


def openai(
    *,
    tier: str | int | None = None,
    requests: Count | None = None,
    tokens: Count | None = None,
    per: Duration | None = None,
    **options: Unpack[KeyedOptions],
) -> Limiter:
    """Token buckets with the units `requests` and `tokens`, for the lowest tier by default."""
    return _build("openai", tier, requests=requests, tokens=tokens, per=per, **options)


def anthropic(
    *,
    tier: str | None = None,
    requests: Count | None = None,
    input_tokens: Count | None = None,
    output_tokens: Count | None = None,
    per: Duration | None = None,
    **options: Unpack[KeyedOptions],
) -> Limiter:
    """Token buckets with the units `requests`, `input_tokens` and `output_tokens`, for the lowest tier by default."""
    return _build(
        "anthropic", tier, requests=requests, input_tokens=input_tokens, output_tokens=output_tokens, per=per, **options
    )


def tiers() -> list[Tier]:
    """Every tier's figures, with their source and date."""
    return [
        Tier(provider, name, models, dict(limits), source, date)
        for provider, name, models, limits, source, date in _native.tiers()
    ]


def _build(provider: str, tier: str | int | None, **options: Any) -> Limiter:
    runtime = Runtime.of(options.pop("clock", None))
    name = None if tier is None else str(tier)
    return Limiter(runtime, runtime.preset(provider, name, options))
