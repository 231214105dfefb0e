"""The list of target sources. The first that finds cases in a target has it."""

from torchmatrix.targets import built_in, case_file, folder, function, notebook, script
from torchmatrix.targets.typed import Found, Target, TargetSource

SOURCES: tuple[TargetSource, ...] = (
    folder.find,
    notebook.find,
    function.find,
    case_file.find,
    script.find,
    built_in.find,
)


def resolve(target: Target) -> Found:
    for source in SOURCES:
        if found := source(target):
            return found
    raise built_in.unknown(target)
