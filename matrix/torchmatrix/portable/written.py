"""What a process tells of the files that its program wrote. It is compared and dropped, and never stored."""

from __future__ import annotations

from typing import Any, TypedDict


class Contents(TypedDict, total=False):
    digest: str  # of its bytes. A file without one was not read
    texts: list[tuple[str, str]]  # each plain value with its name, or each line without one
    tensors: dict[str, Any]  # by name: the sums, norm, shape, dtype, NaNs and infinities of a sketch
    is_partial: bool  # it holds more than these
    is_log: bool  # its latest entries may still be on their way
    is_ordered: bool  # the program started no other thread or process
    file: str  # this and the next are the user's line that wrote it
    line: int
    at_s: float
