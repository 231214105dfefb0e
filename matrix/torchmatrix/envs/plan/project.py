"""Finds the user's project among what they asked for, and what it needs in a column."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from torchmatrix.envs.plan import extras
from torchmatrix.envs.plan.pip_options import OptionLine, with_options
from torchmatrix.envs.project import git
from torchmatrix.envs.project.manifest import Locate, ProjectFiles
from torchmatrix.envs.project.origins import Needs
from torchmatrix.errors import InputError
from torchmatrix.model.columns import Project

WORKING_TREE = "."


class ProjectWanted(NamedTuple):
    folder: Path
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def at(self, ref: str, refs: Sequence[str], python: str | None) -> tuple[Project, Needs]:
        """Return the project at one of the compared refs, and all its dependencies there, torch's own among them."""
        commits = {each: "" if each == WORKING_TREE else git.resolve(self.folder, each) for each in (ref, *refs)}
        commit, locate = commits[ref], self.locator(commits[ref])
        needs, options = Needs([], [], {}), list[OptionLine]()
        self._gather(needs, options, python, locate, set())
        places = with_options([], options)
        project = Project(
            folder=str(self.folder),
            commit=commit,
            compared=tuple(sorted(set(commits.values()) - {commit})),
            needs=tuple(str(folder) for folder, _ in needs.folders.values() if folder != self.folder),
        )
        return project, needs._replace(indexes=[*needs.indexes, *places.indexes], pip=places.pip)

    def locator(self, commit: str) -> Locate:
        if not commit:
            return Path
        tree = git.Tree(git.top_of(self.folder), commit)
        if tree.locate(self.folder) == self.folder:
            raise InputError(f"--vary git: commit {commit[:10]} has no folder {self.folder.relative_to(tree.top)}")
        return tree.locate

    def _gather(
        self, needs: Needs, options: list[OptionLine], python: str | None, locate: Locate, seen: set["ProjectWanted"]
    ) -> None:
        """Add its dependencies, and those of the ones that are given by path."""
        seen.add(self)
        files = ProjectFiles(locate(self.folder))
        listed = files.requirements(self.extras, self.groups)
        listed = extras.read_lines(listed, files.folder / "pyproject.toml", options)
        listed = [each for each in listed if not extras.LOCAL_PROJECT.fullmatch(each)]
        own = files.origins(self.extras, self.groups, self.folder, locate).apply(listed, python, locate)
        needs.requirements.extend(own.requirements)
        needs.indexes.extend(own.indexes)
        needs.folders.update(own.folders)
        for name, (folder, asked) in own.folders.items():
            if canonicalize_name(ProjectFiles(locate(folder)).name or name) != name:
                raise InputError(f"{self.folder} takes {name} from {folder}, where another project lies")
            if (other := ProjectWanted(folder, tuple(sorted(asked)))) not in seen:
                other._gather(needs, options, python, locate, seen)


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
