"""The messages of the task `tests`, which runs a suite's ordinary tests in one session of pytest's.

Each turn gets one `Step`: one before each file is collected, one with the order, and then one for each test.
"""

from __future__ import annotations

from typing import Any, TypedDict

# Which calls of modules are kept: the outermost, also those inside them, or all with their inputs off by a rounding
OUTERMOST, NESTED, DISTURBED = "outermost", "nested", "disturbed"


class TestsOrder(TypedDict):
    target: str  # the file or folder that pytest is given
    wanted: list[tuple[str, str]]  # each test's file and its name there, which is empty for the file itself
    attempt: int  # each has other random numbers
    modules: str  # empty where their calls are not watched
    is_narrow: bool  # files that hold no wanted test are not imported
    avoided: list[str]  # nor are these files and folders


class ModuleCall(TypedDict, total=False):
    key: str  # the same for the same call in another process
    kind: str  # the module's class
    name: str  # from the outermost module's `named_modules()`
    file: str
    line: int
    given: str  # a digest of its inputs and weights
    drew: bool
    leaves: list[Any]  # of its output


class Ran(TypedDict, total=False):
    """What became of one test. Unless it passed, it has the fields of `Failure` or of `Skipped`."""

    skip: str
    error: str
    place: Any
    seconds: float
    warned: list[Any]  # each one's category, text, file and line
    calls: list[ModuleCall]
    of_calls: int  # that were outermost
    lacks: dict[str, dict[str, str]]  # the process's gaps


class Step(TypedDict, total=False):
    collects: str  # the file or folder that the next turn imports
    order: list[tuple[int, Any]]  # the tests to come: each one's place in `wanted`, and in its file
    ran: list[tuple[int, Ran]]
    done: bool
