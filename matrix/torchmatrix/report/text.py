"""Users' text on its way into a format that would otherwise obey it."""

import re

# Control characters, and those that reorder or break a line unseen. Lone surrogates cannot be encoded at all.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def printable(text: str) -> str:
    """Keeps newlines and tabs, drops a traceback's colours, and spells out every other control character."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], plain)


def one_line(text: str) -> str:
    return re.sub(r"\s*[\n\t]\s*", " ", printable(text).strip("\n"))


def natural_key(text: str) -> list[tuple[int, str]]:
    """Sorts 2.10 after 2.9, and n=1024 after n=256."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]{1,18})|([^0-9]+)", text)]
