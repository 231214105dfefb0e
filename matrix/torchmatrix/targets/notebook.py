"""Target source: a Jupyter notebook, which runs as one script."""

from torchmatrix.errors import InputError
from torchmatrix.targets.script import program_case
from torchmatrix.targets.typed import Found, Target


def find(target: Target) -> Found:
    if not (target.is_file and target.path.suffix.lower() == ".ipynb"):
        return ()
    try:
        return [program_case(target, "notebook")]
    except RecursionError:
        raise InputError(f"{target.path} is nested too deeply to be read") from None
    except UnicodeDecodeError:
        raise InputError(f"{target.path} is not UTF-8; save it with that encoding") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{target.path} is not a Jupyter notebook of format 4: {error}") from None
