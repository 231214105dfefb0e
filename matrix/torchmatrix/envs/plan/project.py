"""Finds the user's project among what they asked for, and what it needs in a column."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchmatrix.envs import git
from torchmatrix.envs.manifest import ProjectFiles
from torchmatrix.envs.plan import extras
from torchmatrix.errors import InputError
from torchmatrix.model.columns import Project

WORKING_TREE = "."


class ProjectWanted(NamedTuple):
    folder: Path
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def at(self, ref: str) -> tuple[Project, list[str]]:
        """Return the project at a ref, and all its dependencies there, torch's own among them."""
        commit = "" if ref == WORKING_TREE else git.resolve(self.folder, ref)
        files = ProjectFiles(git.exported(self.folder, commit) if commit else self.folder)
        needs = extras.read_lines(files.requirements(self.extras, self.groups), files.folder / "pyproject.toml")
        return Project(folder=str(self.folder), commit=commit), needs


def with_project(
    packages: Sequence[str], named: str | None, own_extras: Sequence[str], groups: Sequence[str]
) -> tuple[list[str], ProjectWanted | None]:
    """Split packages into real ones and the project, which may also be named as `.` or `.[extra]` among them."""
    local = [found for package in packages if (found := extras.LOCAL_PROJECT.fullmatch(package.strip()))]
    folders = {Path(os.path.expanduser(each)).resolve() for each in [*filter(None, [named]), *(m[1] for m in local)]}
    rest = [package for package in packages if not extras.LOCAL_PROJECT.fullmatch(package.strip())]
    if len(folders) > 1:
        raise InputError(
            f"a run has one project, not {' and '.join(map(str, sorted(folders)))}; build a wheel of the other"
        )
    if not folders:
        if own_extras or groups:
            raise InputError("--extra and --group belong to a project; name it with --project")
        return rest, None
    (folder,) = folders
    if not folder.is_dir():
        raise InputError(f"the project {folder} is no folder")
    asked = [*own_extras, *(name for found in local for name in re.findall(r"[\w.-]+", found[2] or ""))]
    return rest, ProjectWanted(folder, tuple(asked), tuple(groups))
