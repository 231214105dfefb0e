"""Crosses builds with axes into columns, and gives each its recipe."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.version import Version

from torchmatrix.config.settings import Sources
from torchmatrix.envs import pythons
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.plan import extras, needs, pip_options
from torchmatrix.envs.plan.axes import Setting
from torchmatrix.envs.plan.locks import Lock
from torchmatrix.envs.plan.project import WORKING_TREE, ProjectWanted
from torchmatrix.envs.plan.resolver import Build
from torchmatrix.envs.plan.specs import check_count
from torchmatrix.envs.project.origins import Needs
from torchmatrix.errors import InputError
from torchmatrix.model.columns import Column, Recipe


@dataclass(frozen=True)
class _Base:
    """What a build's columns get unless an axis says otherwise."""

    python: str
    packages: tuple[str, ...]
    numpy: str | None


class Planner:
    def __init__(
        self,
        cache: Cache,
        sources: Sources,
        tell: Callable[[str], None],
        project: ProjectWanted | None,
        programs: Sequence[Path],
        requirements_files: Sequence[Path],
    ) -> None:
        self._cache = cache
        self._tell = functools.cache(tell)  # columns share most of what there is to say
        self._project, self._programs = project, programs
        self._places = extras.places_in(requirements_files)
        self._python = pythons.parse_python(sources.python) if sources.python else None
        self._packages = extras.checked(sources.packages)

    def columns(self, builds: Sequence[Build], axes: Sequence[Sequence[Setting]], threads: int | None) -> list[Column]:
        check_count(len(builds) * math.prod(map(len, axes)))
        bases = self._bases(builds, python_varies=any(axis[0].kind == "python" for axis in axes))
        refs = [setting.value for axis in axes for setting in axis if setting.kind == "git"]
        columns = [
            self._own_code(_column(build, base, settings, threads), settings, refs)
            for build, base in zip(builds, bases, strict=True)
            for settings in itertools.product(*axes)
        ]
        existing = dict.fromkeys(build.label for build in builds if build.interpreter and self._packages_of(build))
        if existing:
            self._tell(f"Nothing is installed into {', '.join(existing)}: the extra packages must be there already.")
        return numbered(columns)

    def _own_code(self, column: Column, settings: Sequence[Setting], refs: Sequence[str]) -> Column:
        """Return the column with the user's project, at its commit, and with the packages of its lock."""
        values = {setting.kind: setting.value for setting in settings}
        project = self._project or (ProjectWanted(Path.cwd()) if "git" in values else None)
        python = column.recipe.python if column.recipe else None
        column = replace(column, recipe=_with_origins(column.recipe, self._places)) if column.recipe else column
        if project:
            copy, wanted = project.at(values.get("git", WORKING_TREE), refs, python)
            if copy.commit and self._programs:  # whose own lists of packages are the commit's too
                scripts = filter(Path.is_file, map(project.locator(copy.commit), map(Path.resolve, self._programs)))
                listed = [
                    each for file in scripts if file.suffix != ".ipynb" for each in extras.inline_requirements(file)
                ]
                column = self._with(column, Needs(listed, [], {}), "the program", pins=True) if listed else column
            column = replace(self._with(column, wanted, "the project"), project=copy)
        if "lock" in values:
            if column.recipe is None:
                raise InputError(f"--vary lock needs a release to install into, and {column.spec} is an interpreter.")
            column = self._with(column, lock_of(values["lock"], project).needs(python), values["lock"], pins=True)
        return column

    def _with(self, column: Column, stated: Needs, whose: str, pins: bool = False) -> Column:
        """Add requirements to a column. Its own torch wins over theirs, and `pins` win over what else it asks for."""
        if (recipe := column.recipe) is None:
            return column
        wanted = [each for each in stated.requirements if not extras.LOCAL_PROJECT.fullmatch(each)]
        wanted = [each for each in wanted if extras.name_of(each) not in stated.folders]
        asked = [Requirement(each) for each in wanted if extras.name_of(each) == "torch"]
        differs = [each for each in asked if not each.specifier.contains(recipe.torch, prereleases=True)]
        for each in differs[:1] if len(differs) == len(asked) else ():
            self._tell(f"{whose[0].upper()}{whose[1:]} asks for {each}; a column's own torch is used instead.")
        # Pins of torchvision and the like hold only beside the torch that they were made for.
        added = [
            extras.name_of(each) if extras.name_of(each) in needs.COMPANIONS and (differs or not pins) else each
            for each in extras.without_torch(wanted)
        ]
        forced_names = set(map(extras.name_of, recipe.overrides))
        added = [each for each in added if extras.name_of(each) not in forced_names]
        replaced = set(map(extras.name_of, added)) if pins else set()
        kept = [each for each in recipe.requirements if extras.name_of(each) not in replaced]
        ours = needs.requirements_for(recipe.torch, recipe.python, ())
        requirements = needs.requirements_for(
            recipe.torch, recipe.python, [*(e for e in kept if e not in ours), *added]
        )
        return replace(column, recipe=_with_origins(replace(recipe, requirements=requirements), stated))

    def can_build(self, build: Build, axes: Sequence[Sequence[Setting]]) -> bool:
        """Return whether it has a wheel for the Python that the user asked for, if any."""
        asked = next((axis[0].value for axis in axes if axis[0].kind == "python"), self._asked_python(build))
        return not (asked and build.release) or asked in build.release.pythons

    def _packages_of(self, build: Build) -> tuple[str, ...]:
        own = extras.checked(build.named.packages) if build.named else ()
        names = set(map(extras.name_of, own))
        return (*(package for package in self._packages if extras.name_of(package) not in names), *own)

    def _asked_python(self, build: Build) -> str | None:
        return pythons.parse_python(build.named.python) if build.named and build.named.python else self._python

    def _bases(self, builds: Sequence[Build], *, python_varies: bool) -> list[_Base | None]:
        managed = {place: build.release for place, build in enumerate(builds) if build.release}
        if not managed:
            return [None] * len(builds)
        # Releases follow an existing interpreter in the run, so that torch is the only difference.
        existing = next((build.interpreter for build in builds if build.interpreter), None)
        their_python, numpy = pythons.describe(existing) if existing else (None, None)
        if numpy and not _all_take(numpy, [release.version for release in managed.values()]):
            numpy = None
        packages = {place: self._packages_of(builds[place]) for place in managed}
        chosen = {place: python for place in managed if (python := self._asked_python(builds[place]))}
        offers = {
            place: needs.usable_pythons(release.version, release.pythons, packages[place])
            for place, release in managed.items()
            if place not in chosen
        }
        free = pythons.choose(list(offers.values()), self._preferred(their_python, builds))
        if len(set(free)) > 1 and not python_varies:
            mixed = ", ".join(f"{builds[place].label} on {python}" for place, python in zip(offers, free, strict=True))
            self._tell(f"No one Python has wheels for all of these, so Python differs too: {mixed}.")
        chosen.update(zip(offers, free, strict=True))
        bases = {
            place: _Base(python, packages[place], numpy if python == their_python and not python_varies else None)
            for place, python in chosen.items()
        }
        return [bases.get(place) for place in range(len(builds))]

    def _preferred(self, their_python: str | None, builds: Sequence[Build]) -> list[str]:
        """Return the Pythons known to be here: an existing column's, ours, then those of ready environments."""
        versions = {build.release.version for build in builds if build.release}
        built = Counter(
            ready.recipe.python for _, ready in self._cache.ready_entries() if ready.recipe.torch in versions
        )
        theirs = [their_python] if their_python in pythons.KNOWN and their_python and pythons.find(their_python) else []
        return [*theirs, pythons.RUNNING, *(python for python, _ in built.most_common())]


def lock_of(typed: str, project: ProjectWanted | None) -> Lock:
    return Lock(Path(typed).expanduser(), *((project.extras, project.groups) if project else ()))


def _with_origins(recipe: Recipe, stated: Needs) -> Recipe:
    """Return the recipe with these indexes, and with the packages that lie in folders barred from every index."""
    pip = pip_options.merged([*stated.pip, *filter(None, [recipe.pip])])
    searched = [each for each in stated.indexes if not each.package]
    searched = searched if pip and pip.is_closed else extras.beyond_settings(searched)
    tied = {each.package: each for each in (*recipe.indexes, *stated.indexes) if each.package}
    indexes = dict.fromkeys([*searched, *(each for each in recipe.indexes if not each.package), *sorted(tied.values())])
    # Another package may ask for one of them. An override that never applies is uv's way to drop that.
    barred = stated.folders.keys() - set(map(extras.name_of, (*recipe.overrides, *recipe.requirements)))
    overrides = sorted([*recipe.overrides, *(f'{name}; sys_platform == "never"' for name in barred)])
    return replace(recipe, indexes=tuple(indexes), overrides=tuple(overrides), pip=pip)


def forced(column: Column, requirement: str) -> Column:
    """Return the column with one package's version forced, whatever else asks for it."""
    name = extras.name_of(requirement)
    if column.recipe is None:
        raise InputError(f"Cannot change {name} in {column.id}: nothing is installed into an existing interpreter.")

    def replaced(requirements: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted([requirement, *(other for other in requirements if extras.name_of(other) != name)]))

    recipe = column.recipe
    recipe = replace(recipe, requirements=replaced(recipe.requirements), overrides=replaced(recipe.overrides))
    return replace(column, recipe=recipe)


def _all_take(numpy: str, releases: Sequence[str]) -> bool:
    version = Version(numpy)
    if version.local or version.is_prerelease:  # not on an index
        return False
    return version.major < 2 or all(Version(release).release >= needs.FIRST_WITH_NUMPY_2 for release in releases)


def _column(build: Build, base: _Base | None, settings: Sequence[Setting], threads: int | None) -> Column:
    values = {setting.kind: setting.value for setting in settings}
    if base is None and ("python" in values or (build.named and build.named.python)):
        raise InputError(f"Cannot choose the Python of {build.label}: it is an existing interpreter.")
    own_env, own_threads = (build.named.env, build.named.threads) if build.named else ({}, None)
    column = Column(
        id=" ".join(filter(None, [build.label, *(setting.label for setting in settings)])),
        spec=build.spec,
        recipe=_recipe(build, base, values.get("python", base.python)) if base else None,
        interpreter=build.interpreter,
        env=own_env | {setting.name: setting.value for setting in settings if setting.kind == "env"},
        threads=int(values["threads"]) if "threads" in values else own_threads or threads,
    )
    for setting in settings:
        if setting.kind == "with":
            column = forced(column, setting.value)
    return column


def _recipe(build: Build, base: _Base, python: str) -> Recipe:
    assert build.release and build.channel
    if python not in build.release.pythons:
        raise InputError(
            f"{build.label} has no wheel for Python {python} on this machine. "
            f"It needs Python {' or '.join(build.release.pythons)}."
        )
    return Recipe(
        source=build.channel.source,
        torch=build.release.version,
        python=python,
        requirements=needs.requirements_for(build.release.version, python, base.packages, base.numpy),
        origin=build.channel.origin,
        variant=build.channel.variant,
        digest=build.digest,
    )


def numbered(columns: Sequence[Column]) -> list[Column]:
    unique: dict[str, Column] = {}
    for column in columns:
        names = itertools.chain([column.id], (f"{column.id}#{count}" for count in itertools.count(2)))
        name = next(name for name in names if name not in unique)
        unique[name] = replace(column, id=name)
    return list(unique.values())
