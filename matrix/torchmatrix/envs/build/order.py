"""Spells a recipe out for the packaged noxfile: what to create, install and check."""

import dataclasses
import json
import os
from pathlib import Path
from typing import TypedDict

from msgspec.structs import replace
from packaging.requirements import Requirement

from torchmatrix.envs import pythons
from torchmatrix.envs.cache.downloads import uv_program
from torchmatrix.envs.cache.layout import Cache, Entry
from torchmatrix.envs.index import conda
from torchmatrix.envs.index.settings import BEST_OF_ALL, Indexes, local_path, login_variables, without_login
from torchmatrix.envs.plan.extras import name_of
from torchmatrix.envs.plan.needs import BASIC, COMPANIONS
from torchmatrix.model.columns import OwnIndex, Recipe

ANSWER = "probe.json"
_CONDA_CUDA = "12.9"
# These link against torch or its BLAS, so in a conda environment they come from conda too.
_FROM_CONDA = ("numpy", "setuptools", *COMPANIONS)
# These would point the installer at another environment, or change what it installs.
_DROPPED = frozenset(
    {
        *("VIRTUAL_ENV", "CONDA_PREFIX", "FORCE_COLOR", "UV", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_PROJECT"),
        *("UV_WORKING_DIR", "UV_TORCH_BACKEND", "UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_REQUIRE_HASHES"),
        *("UV_NO_CACHE", "UV_COMPILE_BYTECODE", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
        *("UV_EXCLUDE_NEWER", "UV_EXCLUDE_NEWER_PACKAGE", "UV_RESOLUTION", "UV_PRERELEASE", "UV_NO_SOURCES"),
    }
)


class Order(TypedDict):
    folder: str
    backend: str
    python: str
    venv_params: list[str]
    uv: str
    install: list[str]
    install_closed: list[str]  # afterwards, with these variables in place of those that name the user's indexes
    closed_variables: dict[str, str]
    probe: list[str]


def write_order(entry: Entry, recipe: Recipe, indexes: Indexes) -> Order:
    """Return the order for a recipe, and write the files that it names into the entry's folder."""
    (entry.folder / "uv.toml").touch()  # ends uv's search for a project's settings above the cache
    is_conda = recipe.source == "conda"
    companions = [name for name in map(name_of, recipe.requirements) if name in COMPANIONS]
    by_conda = [each for each in recipe.requirements if is_conda and _is_for_conda(each)]
    by_uv = [each for each in recipe.requirements if each not in by_conda]
    if not is_conda:
        by_uv.insert(0, _torch_requirement(recipe))
    wanted = _tied_to_indexes(entry, recipe, by_uv)
    install, closed = [*_uv_options(entry, recipe, indexes), *wanted], list[str]()
    if by_uv and recipe.pip and recipe.pip.is_closed:
        # As with `pip install torch` and then `pip install -r`: a private place seldom has every release of torch.
        closed = install if _searched(recipe) or "--no-index" in install else ["--no-index", *install]
        by_uv = [each for each in by_uv if name_of(each) == "torch" or name_of(each) in BASIC]
        options = _uv_options(entry, replace(recipe, locked=False), indexes)
        install = [*options, *_tied_to_indexes(entry, recipe, by_uv, folder="first")]
    uv_params = ["--no-project", f"--directory={entry.folder}"]
    return Order(
        folder=str(entry.folder),
        backend="micromamba" if is_conda else "uv",
        python=recipe.python if is_conda else pythons.find(recipe.python) or recipe.python,
        venv_params=_conda_arguments(recipe, by_conda, indexes) if is_conda else uv_params,
        uv=uv_program(),
        install=install if by_uv else [],
        install_closed=closed,
        closed_variables=_only_own_indexes(recipe),
        # -I keeps PYTHONPATH and the user's site-packages out, and PYTHONDONTWRITEBYTECODE with them.
        probe=[
            "-I",
            "-X",
            f"pycache_prefix={entry.bytecode}",
            str(Path(__file__).with_name("probe.py")),
            ANSWER,
            *companions,
        ],
    )


def installer_variables(
    cache: Cache, recipe: Recipe | None, indexes: Indexes, torch_index: str | None
) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _DROPPED and not name.startswith("NOX")}
    if recipe and recipe.variant == "cuda" and not os.path.exists("/dev/nvidiactl"):
        kept.setdefault("CONDA_OVERRIDE_CUDA", _CONDA_CUDA)  # a login node has no driver for conda to find
    ours = {"UV_CACHE_DIR": str(cache.uv), "UV_LINK_MODE": "hardlink", "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
    ours |= conda.variables(cache.conda) if recipe and recipe.variant else {}
    for index in recipe.indexes if recipe else ():
        ours |= login_variables(index.name, index.url)
    if recipe and (pip := recipe.pip):
        indexes = dataclasses.replace(
            indexes, links=(*pip.links, *indexes.links), trusted=(*pip.trusted, *indexes.trusted)
        )
    return kept | indexes.for_uv(torch_index, _searched(recipe) if recipe else ()) | ours


def _searched(recipe: Recipe) -> list[str]:
    """Return the recipe's indexes that serve any package, as uv's variables name them."""
    return [f"{each.name}={without_login(each.url)}" for each in recipe.indexes if not each.package]


def _only_own_indexes(recipe: Recipe) -> dict[str, str]:
    *first, last = _searched(recipe) or [""]
    variables = {"UV_INDEX": " ".join(first), "UV_DEFAULT_INDEX": last, "UV_INDEX_STRATEGY": BEST_OF_ALL}
    return variables | {"UV_NO_CONFIG": "1", "UV_CONFIG_FILE": ""}


def _tied_to_indexes(entry: Entry, recipe: Recipe, requirements: list[str], folder: str = "") -> list[str]:
    """Return the arguments that take some packages from one index each, and from no other: torch's from its channel.

    uv ties a package to an index only in a project file. Any other requirement may hold a login, and stays out of it.
    """
    origins = {index.package: index for index in recipe.indexes if index.package}
    if recipe.source in ("pytorch", "nightly"):
        origins |= dict.fromkeys(("torch", *COMPANIONS), OwnIndex(name="torchmatrix-torch", url=recipe.origin))
    tied = [each for each in requirements if name_of(each) in origins and not Requirement(each).url]
    if not tied:
        return ["--", *requirements]
    origins = {name: origins[name] for name in map(name_of, tied)}
    lines = ["[project]", 'name = "column"', 'version = "0"', f"dependencies = {json.dumps(tied)}"]
    for name, url in {index.name: without_login(index.url) for index in origins.values()}.items():
        lines += ["[[tool.uv.index]]", f"name = {json.dumps(name)}", f"url = {json.dumps(url)}", "explicit = true"]
        lines += ['format = "flat"'] if (path := local_path(url)) and any(path.glob("*.whl")) else []
    lines += ["[tool.uv.sources]", *(f"{name} = {{ index = {json.dumps(i.name)} }}" for name, i in origins.items())]
    (entry.folder / folder).mkdir(exist_ok=True)
    (entry.folder / folder / "pyproject.toml").write_text("\n".join(lines))
    return [
        f"--requirements={Path(folder, 'pyproject.toml')}",
        "--",
        *(each for each in requirements if each not in tied),
    ]


def _torch_requirement(recipe: Recipe) -> str:
    if recipe.source == "wheel":
        return f"torch @ {Path(recipe.origin).expanduser().as_uri()}"
    # With ==, 2.4.0+cpu on any index would count as 2.4.0, and be preferred.
    return f"torch==={recipe.torch}"


def _uv_options(entry: Entry, recipe: Recipe, indexes: Indexes) -> list[str]:
    options = ["--no-index"] if indexes.no_index and recipe.source not in ("pytorch", "nightly") else []
    if recipe.locked:
        options.append("--no-deps")
    if recipe.source == "wheel":
        options.append("--refresh-package=torch")  # uv knows a file by its path and time, and we by its contents
    # An override would untie its package from its index.
    tied = {index.package for index in recipe.indexes}
    if overrides := [each for each in recipe.overrides if name_of(each) not in tied or Requirement(each).marker]:
        (entry.folder / "overrides.txt").write_text("\n".join(overrides))
        options.append("--overrides=overrides.txt")
    if recipe.source == "conda":
        (entry.folder / "excludes.txt").write_text("torch")
        options.append("--excludes=excludes.txt")
    return options


def _is_for_conda(requirement: str) -> bool:
    parsed = Requirement(requirement)
    return name_of(requirement) in _FROM_CONDA and not (parsed.url or parsed.marker)


def _conda_arguments(recipe: Recipe, requirements: list[str], indexes: Indexes) -> list[str]:
    specs = [name_of(each) + _conda_versions(Requirement(each)) for each in requirements]
    offline = ["--offline"] if indexes.offline else []
    return [*conda.ONLY_CHANNEL, *offline, f"pytorch=={recipe.torch}={recipe.variant}*", *specs]


def _conda_versions(requirement: Requirement) -> str:
    """Spell a requirement's versions for conda.

    conda writes a prefix without ==, and its builds' own suffixes are not part of a version.
    """
    clauses = sorted(str(clause).partition("+")[0] for clause in requirement.specifier)
    return " " + ",".join(c.removeprefix("==") if c.endswith("*") else c for c in clauses) if clauses else ""
