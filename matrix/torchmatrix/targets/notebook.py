"""Target source: a Jupyter notebook, which runs as one script."""

from torchmatrix.errors import InputError
from torchmatrix.targets.script import program_case
from torchmatrix.targets.typed import Found, Target


def find(target: Target) -> Found:
    if not (target.is_file and target.path.suffix == ".ipynb"):
        return ()
    try:
        return [program_case(target, "notebook")]
    except (ValueError, TypeError) as error:
        raise InputError(f"{target.path} is not a Jupyter notebook of format 4: {error}") from None
