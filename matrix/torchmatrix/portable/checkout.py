"""What the controller tells a worker about the folder in which a commit's column runs."""

from __future__ import annotations

from typing import TypedDict

# Variables
ROOT = "TORCHMATRIX_CHECKOUT"  # followed by a path of the working tree, it names the commit's file
LACKS = "TORCHMATRIX_PROJECT_LACKS"  # JSON: for a word in an error, the missing part of the project that explains it

CONTENTS = "torchmatrix-checkout.json"  # in the root


class Contents(TypedDict):
    """Names are relative to `top`, the top of the user's repository."""

    top: str
    commit: str  # empty for the working tree
    differing: list[str]  # between the compared commits, apart from the benchmarks
    shared: list[str]  # copied from the working tree for all columns
