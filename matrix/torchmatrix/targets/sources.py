"""The list of target sources. The first that finds cases in a target has it."""

from torchmatrix.targets import (
    asv_suite,
    built_in,
    case_file,
    folder,
    function,
    launcher,
    module,
    notebook,
    pytest_tests,
    script,
    statement,
)
from torchmatrix.targets.typed import Found, Target, TargetSource

SOURCES: tuple[TargetSource, ...] = (
    launcher.find,
    asv_suite.find,
    folder.find,
    notebook.find,
    pytest_tests.find,
    function.find,
    case_file.find,
    script.find,
    built_in.find,
)
# Those that are named by an option of their own.
OPTION_SOURCES = (module.find, statement.find)


def resolve(target: Target) -> Found:
    for source in SOURCES:
        if found := source(target):
            return found
    raise built_in.unknown(target)
