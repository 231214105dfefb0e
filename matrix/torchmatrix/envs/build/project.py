"""Makes the user's project importable in one environment, without changing either."""

import filecmp
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.atomic import draft_of, write_atomically
from torchmatrix.envs.build.builder import append_to_log
from torchmatrix.envs.cache.downloads import uv_program
from torchmatrix.envs.project import git
from torchmatrix.envs.project.checkout import Checkout, TargetFiles
from torchmatrix.envs.project.manifest import Locate, ProjectFiles, read_toml
from torchmatrix.errors import BuildError
from torchmatrix.model import units
from torchmatrix.model.columns import Environment, Project
from torchmatrix.portable import checkout, names
from torchmatrix.privacy import scrub
from torchmatrix.resources import cache_folder

_NOT_SOURCE = {"build", "dist", "reports", "node_modules", "target", "__pycache__"}
_LARGEST_SOURCE_BYTES = 20_000_000


class _Files(NamedTuple):
    """Where a column has the user's files."""

    root: str = ""  # of its checkout, which leads every path; nothing where no commits are compared
    locate: Locate = Path
    unfetched: tuple[str, ...] = ()  # submodules


class ProjectPaths:
    def __init__(self, targets: TargetFiles, tell: Callable[[str], None]) -> None:
        self._targets, self._tell, self._tell_once = targets, tell, functools.cache(tell)
        self._files_of = functools.cache(self._check_out)  # so that a column keeps its files for the whole run

    def added_to(self, environment: Environment, project: Project, installer: dict[str, str], log: Path) -> Environment:
        """Return the environment with the project on its path. Python alone is imported where it lies."""
        place = self._files_of(project)
        variables = {names.WORKING: project.folder, names.COPY: place.root + project.folder}
        variables |= {checkout.ROOT: place.root} if place.root else {}
        lacks = {"": _of_submodules(place.unfetched)} if place.unfetched else {}
        paths: list[str] = []
        for folder in map(Path, (project.folder, *project.needs)):
            files = ProjectFiles(place.locate(folder))
            roots = [place.root + str(folder / root.relative_to(files.folder)) for root in files.roots]
            if files.is_compiled:
                version = {"SETUPTOOLS_SCM_PRETEND_VERSION": _tagged_version(folder, project.commit)}
                paths += [_built(files, environment, installer, version, log, self._tell), *roots]
                variables |= {names.BUILT: paths[0]} if str(folder) == project.folder else {}
            else:
                paths += [*roots, *([_metadata(files)] if files.name else [])]
                if files.version_file and not (folder / files.version_file).exists():
                    lacks[Path(files.version_file).stem] = _of_version_file(files.version_file)
        return replace(environment, paths=tuple(paths), variables=variables | {checkout.LACKS: json.dumps(lacks)})

    def _check_out(self, project: Project) -> _Files:
        if not (project.commit or project.compared):
            return _Files()
        made = Checkout(project, self._targets)
        if not project.commit:
            return _Files(str(made.make()))
        if shared := made.shared_differing:
            listed = units.listed(shared)
            self._tell_once(
                f"Benchmarks come from the working tree, so the commits' changes to these are not timed: {listed}."
            )
        if made.tree.unfetched:
            self._tell_once(_of_submodules(made.tree.unfetched))
        return _Files(str(made.make()), made.tree.locate, tuple(made.tree.unfetched))


def _of_submodules(paths: Sequence[str]) -> str:
    return (
        f"The submodule {', '.join(paths)} is left out, as its commit is not on this machine; "
        "run `git submodule update --init --recursive`, and `git fetch` in it."
    )


def _of_version_file(path: str) -> str:
    return f"{path} is written by setuptools-scm, and is not there yet; build or install the project once."


def _tagged_version(folder: Path, commit: str) -> str:
    """Return a version for setuptools-scm, which finds no repository around the copy that is built."""
    found = re.search(r"\d+(\.\d+)*", git.latest_tag(folder, commit))
    return found[0] if found else "0"


def _metadata(files: ProjectFiles) -> str:
    """Return a folder from which `importlib.metadata` learns the project's version."""
    text = f"Metadata-Version: 2.1\nName: {files.name}\nVersion: {files.version}\n"
    folder = cache_folder() / "projects" / hashlib.sha256(text.encode()).hexdigest()[:20]
    name = "".join(letter if letter.isalnum() else "_" for letter in files.name)
    (info := folder / f"{name}-0.dist-info").mkdir(parents=True, exist_ok=True)
    write_atomically(info / "METADATA", text.encode())
    return str(folder)


def _built(
    files: ProjectFiles,
    environment: Environment,
    installer: dict[str, str],
    of_build: dict[str, str],
    log: Path,
    tell: Callable[[str], None],
) -> str:
    """Return where the project is installed for this environment, building a copy of it if it has changed."""
    sources = sorted(_sources(files.folder))
    digest = hashlib.sha256(environment.python.encode())
    for source in sources:
        digest.update(os.fsencode(source) + (files.folder / source).read_bytes())
    target = cache_folder() / "projects" / digest.hexdigest()[:20]
    if not target.is_dir():
        tell(f"Building {files.name or 'the project'}...")
        with draft_of(target) as built:
            for source in sources:
                (copy := built.parent / "source" / source).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(files.folder / source, copy)
            _install(built, environment, installer, of_build, log)
            _drop_unchanged(built, files.roots)
    return str(target)


def _install(
    built: Path, environment: Environment, installer: dict[str, str], of_build: dict[str, str], log: Path
) -> None:
    """Build against the column's own torch, with the project's other build tools beside it."""
    scratch = built.parent
    listed = read_toml(toml).get("build-system", {}) if (toml := scratch / "source/pyproject.toml").is_file() else {}
    tools = [each for each in listed.get("requires", ["setuptools", "wheel"]) if not each.lower().startswith("torch")]
    (scratch / "uv.toml").touch()
    install = [uv_program(), "pip", "install", "--python", environment.python, "--target"]
    path = os.pathsep.join([str(scratch / "tools/bin"), os.path.dirname(environment.python), installer.get("PATH", "")])
    variables = installer | {"PYTHONPATH": str(scratch / "tools"), "PATH": path}
    commands = [
        ([*install, "tools", "--", "ninja", "wheel", *tools], variables),
        ([*install, built.name, "--no-deps", "--no-build-isolation", "./source"], of_build | variables),
    ]
    for command, given in commands:
        done = subprocess.run(command, cwd=scratch, env=given, capture_output=True, text=True, errors="replace")
        append_to_log(log, output := scrub(done.stdout + done.stderr))
        if done.returncode:
            errors = [line.strip() for line in output.splitlines() if "error" in line.lower()] or ["it stopped early"]
            raise BuildError(f"the project does not build: {errors[min(1, len(errors) - 1)][:300]}")


def _drop_unchanged(built: Path, roots: Sequence[Path]) -> None:
    """Remove the packages that the build only copied, such as the tests, so that they are imported where they lie."""
    for top in built.iterdir():
        files = [file.relative_to(built) for file in (top, *top.rglob("*")) if file.is_file() and file.suffix != ".pyc"]
        is_copy = (all(_is_copy(built / file, root / file) for file in files) for root in roots)
        if any(is_copy):
            shutil.rmtree(top) if top.is_dir() else top.unlink()


def _is_copy(built: Path, source: Path) -> bool:
    return source.is_file() and filecmp.cmp(built, source, shallow=False)


def _sources(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        is_wanted = (f for f in folders if f[0] != "." and f not in _NOT_SOURCE and not f.endswith(".egg-info"))
        folders[:] = [name for name in is_wanted if not Path(parent, name, "pyvenv.cfg").exists()]
        paths = (Path(parent, name) for name in files if not name.endswith((".so", ".o", ".pyc")))
        yield from (p.relative_to(folder) for p in paths if p.is_file() and p.stat().st_size < _LARGEST_SOURCE_BYTES)
