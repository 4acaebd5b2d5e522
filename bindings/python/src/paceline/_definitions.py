"""A limiter's definition as the JSON text that the core reads. `json` is imported on first use, for a quick start."""

from collections.abc import Mapping
from datetime import timedelta, tzinfo
from numbers import Number
from typing import Any

from ._errors import InputError, bad_argument
from ._native import to_nanos

Definition = Mapping[str, Any] | str | bytes | bytearray
"""A limiter's definition as a dict, or as its JSON."""


def to_json(data: Definition) -> str:
    import json

    if not isinstance(data, Mapping | str | bytes | bytearray):
        raise bad_argument("a definition", "a dict, or JSON as a str or bytes", data, "invalid-option")
    try:
        if isinstance(data, bytes | bytearray):
            # Some editors on Windows save UTF-16.
            return data.decode(json.detect_encoding(data))
        text = data if isinstance(data, str) else json.dumps(data, default=_as_json, allow_nan=False)
        return text.encode().decode()
    except InputError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError("invalid-option", f"the definition is not JSON: {error}") from None


def _as_json(value: object) -> object:
    """The values that options take, and JSON has no type for."""
    from ._zones import name_of

    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, timedelta):
        return f"{to_nanos(value, 'a timedelta in a definition')}ns"
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, tzinfo) and (name := name_of(value)):
        return name
    raise bad_argument("a value in a definition", "one of JSON's, a timedelta or a ZoneInfo", value, "invalid-option")
