"""Joins what the columns list of one suite. A test may exist in only some of them."""

import os
from collections.abc import Sequence

from torchmatrix.portable.messages import ListedCase
from torchmatrix.portable.names import TEST


def has_tests(listing: Sequence[ListedCase]) -> bool:
    return any(row.get("kind") == TEST for row in listing)


def joined(listings: Sequence[list[ListedCase]]) -> list[ListedCase]:
    """A file that cannot be collected is a case itself, unless another column can tell which tests it holds."""
    first, *later = listings
    if not later:
        return first
    rows = {(row["file"], row["function"]): row for row in first}
    for row in (row for listing in later for row in listing):
        if row["kind"] == TEST or (row["file"], "") in rows:
            rows.setdefault((row["file"], row["function"]), row)
    return [row for (file, name), row in rows.items() if name or not any(_can_collect(each, file) for each in listings)]


def _can_collect(listing: Sequence[ListedCase], file: str) -> bool:
    inside = [row for row in listing if row["file"].startswith(file.removesuffix("conftest.py") or os.sep)]
    return bool(inside) and all(row["function"] or row["file"] != file for row in inside)
