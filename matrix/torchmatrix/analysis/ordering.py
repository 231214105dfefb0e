"""Sorts names as people expect."""

import re


def natural_key(text: str) -> list[tuple[int, str]]:
    """Return a key that sorts 2.10 after 2.9, and n=1024 after n=256."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]{1,18})|([^0-9]+)", text)]
