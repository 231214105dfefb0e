"""Makes cases of what a worker has listed for a framework: pytest or asv."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.model.cases import Case
from torchmatrix.targets.syntax import LONGEST_SOURCE, read_bytes
from torchmatrix.targets.typed import Lister, Target


def framework_cases(
    target: Target, loader: str, args: tuple[str, ...], typed_as: Callable[[str], str], lister: Lister
) -> list[Case]:
    """Return the target's cases. `typed_as` gives the TARGET that selects a case in a given file."""
    rows = lister({"do": "list", "loader": loader, "typed": target.text, "args": args})
    if isinstance(rows, str):
        raise TorchmatrixError(f"the cases of {target.text} cannot be listed: {rows}")
    if not rows:
        raise InputError(f"{target.text} holds nothing to time")
    digests = {file: read_bytes(Path(file))[0] for file in {row["file"] for row in rows}}
    cases = [msgspec.convert({**row, "loader": loader, "args": args, "own_process": True}, Case) for row in rows]
    return [
        replace(case, digest=digests[case.file], source=case.source[:LONGEST_SOURCE], target=typed_as(case.file))
        for case in cases
    ]
