"""Users' text on its way into a format that would otherwise obey it."""

import re

# Control characters, and those that reorder or break a line unseen. Lone surrogates cannot be encoded at all.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def printable(text: str) -> str:
    """Keep newlines and tabs, drop a traceback's colours, and spell out every other control character."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], plain)


def one_line(text: str) -> str:
    return re.sub(r"\s*[\n\t]\s*", " ", printable(text).strip("\n"))
