"""The stored form of keys with lone surrogates, the same as in JavaScript: see docs/reference/keys.md."""

import re

# From a surrogate to the private-use code point that stands for it.
_OFFSET = 0x10F800 - 0xD800


def escape(key: str) -> str:
    def halves(found: re.Match[str]) -> str:
        units = found[0].encode("utf-16-be", "surrogatepass")
        return "".join(chr(int.from_bytes(units[at : at + 2]) + _OFFSET) for at in range(0, len(units), 2))

    return re.sub("[\ud800-\udfff\U0010f800-\U0010ffff]", halves, key)


def unescape(key: str) -> str:
    def whole(found: re.Match[str]) -> str:
        halves = "".join(chr(ord(half) - _OFFSET) for half in found[0])
        return halves.encode("utf-16-be", "surrogatepass").decode("utf-16-be", "surrogatepass")

    return re.sub("[\U0010fbfe\U0010fbff][\U0010fc00-\U0010ffff]|[\U0010f800-\U0010ffff]", whole, key)
