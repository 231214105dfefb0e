"""What a target source is given, and what it gives back."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torchmatrix.config.settings import Settings
from torchmatrix.model.cases import Case
from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.targets.syntax import SourceFile

# Has a worker list a file's cases. Where none can, it gives the reason.
Lister = Callable[[Task], list[ListedCase] | str]


class Target:
    """One TARGET as the user typed it."""

    def __init__(self, text: str, settings: Settings) -> None:
        self.text, self.settings = text, settings
        self.name, _, self.wanted = (text, "", "") if os.path.exists(text) else text.partition("::")
        self.path = Path(self.name).expanduser()
        self.is_folder = self.name != "" and os.path.isdir(self.path)
        self.is_file = self.name != "" and os.path.exists(self.path) and not self.is_folder

    @cached_property
    def python(self) -> SourceFile:
        """The file, parsed once for all the sources that look at it."""
        return SourceFile(self.path, self.name)


class Unlisted(NamedTuple):
    """A file whose cases are known only once a worker has imported it."""

    path: Path
    digest: str
    cases: Callable[[Lister], list[Case]]
    needs: tuple[str, ...] = ()  # packages, in every environment
    benchmarks: tuple[Path, ...] = ()  # the files and folders that define its cases, if that is more than `path`


Found = Sequence[Case | Unlisted]
# Returns the target's cases, or nothing if it is of another kind. Raises InputError for a bad one of its own kind.
TargetSource = Callable[[Target], Found]
