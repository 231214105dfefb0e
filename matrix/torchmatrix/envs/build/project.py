"""Makes the user's project importable in one environment, without changing either."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.atomic import write_atomically
from torchmatrix.envs import git
from torchmatrix.envs.build.builder import append_to_log
from torchmatrix.envs.cache.downloads import uv_program
from torchmatrix.envs.manifest import ProjectFiles, read_toml
from torchmatrix.errors import BuildError
from torchmatrix.model.columns import Environment, Project
from torchmatrix.portable import names
from torchmatrix.privacy import scrub
from torchmatrix.resources import cache_folder

_NOT_SOURCE = {"build", "dist", "reports", "node_modules", "target", "__pycache__"}
_LARGEST_SOURCE_BYTES = 20_000_000


def with_project(
    environment: Environment, project: Project, installer: dict[str, str], log: Path, tell: Callable[[str], None]
) -> Environment:
    """Return the environment with the project on its path. Python alone is imported where it lies."""
    files = ProjectFiles(git.exported(Path(project.folder), project.commit) if project.commit else Path(project.folder))
    variables = {names.WORKING: project.folder, names.COPY: str(files.folder)}
    if not files.is_compiled:
        paths = [*map(str, files.roots), *([_metadata(files)] if files.name else [])]
        return replace(environment, paths=tuple(paths), variables=variables)
    built = _built(files, environment, installer, log, tell)
    return replace(environment, paths=(built,), variables=variables | {names.BUILT: built})


def _metadata(files: ProjectFiles) -> str:
    """Return a folder from which `importlib.metadata` learns the project's version."""
    text = f"Metadata-Version: 2.1\nName: {files.name}\nVersion: {files.version}\n"
    folder = cache_folder() / "projects" / hashlib.sha256(text.encode()).hexdigest()[:20]
    name = "".join(letter if letter.isalnum() else "_" for letter in files.name)
    (info := folder / f"{name}-0.dist-info").mkdir(parents=True, exist_ok=True)
    write_atomically(info / "METADATA", text.encode())
    return str(folder)


def _built(
    files: ProjectFiles, environment: Environment, installer: dict[str, str], log: Path, tell: Callable[[str], None]
) -> str:
    """Return where the project is installed for this environment, building a copy of it if it has changed."""
    sources = sorted(_sources(files.folder))
    digest = hashlib.sha256(environment.python.encode())
    for source in sources:
        digest.update(os.fsencode(source) + (files.folder / source).read_bytes())
    target = cache_folder() / "projects" / digest.hexdigest()[:20]
    if not target.is_dir():
        tell(f"Building {files.name or 'the project'}...")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as draft:
            for source in sources:
                Path(draft, "source", source).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(files.folder / source, Path(draft, "source", source))
            _install(Path(draft), environment, installer, log)
            if not target.is_dir():
                Path(draft, "built").rename(target)
    return str(target)


def _install(draft: Path, environment: Environment, installer: dict[str, str], log: Path) -> None:
    """Build against the column's own torch, with the project's other build tools beside it."""
    listed = read_toml(toml).get("build-system", {}) if (toml := draft / "source/pyproject.toml").is_file() else {}
    tools = [each for each in listed.get("requires", ["setuptools", "wheel"]) if not each.lower().startswith("torch")]
    (draft / "uv.toml").touch()
    install = [uv_program(), "pip", "install", "--python", environment.python, "--target"]
    path = os.pathsep.join([str(draft / "tools/bin"), os.path.dirname(environment.python), installer.get("PATH", "")])
    variables = installer | {"PYTHONPATH": str(draft / "tools"), "PATH": path}
    commands = [
        [*install, "tools", "--", "ninja", "wheel", *tools],
        [*install, "built", "--no-deps", "--no-build-isolation", "./source"],
    ]
    for command in commands:
        done = subprocess.run(command, cwd=draft, env=variables, capture_output=True, text=True, errors="replace")
        append_to_log(log, output := scrub(done.stdout + done.stderr))
        if done.returncode:
            errors = [line.strip() for line in output.splitlines() if "error" in line.lower()] or ["it stopped early"]
            raise BuildError(f"the project does not build: {errors[min(1, len(errors) - 1)][:300]}")


def _sources(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        is_wanted = (f for f in folders if f[0] != "." and f not in _NOT_SOURCE and not f.endswith(".egg-info"))
        folders[:] = [name for name in is_wanted if not Path(parent, name, "pyvenv.cfg").exists()]
        paths = (Path(parent, name) for name in files if not name.endswith((".so", ".o", ".pyc")))
        yield from (p.relative_to(folder) for p in paths if p.is_file() and p.stat().st_size < _LARGEST_SOURCE_BYTES)
