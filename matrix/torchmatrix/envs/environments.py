"""The layer's one entrance: plans columns, and lends out their environments."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.settings import Sources
from torchmatrix.envs import pythons
from torchmatrix.envs.build.builder import Builder, append_to_log, cause_of
from torchmatrix.envs.build.order import installer_variables
from torchmatrix.envs.build.project import ProjectPaths
from torchmatrix.envs.cache import downloads, locks, sizes
from torchmatrix.envs.cache.layout import Cache, Entry, Ready
from torchmatrix.envs.cache.sizes import size_text
from torchmatrix.envs.cache.space import Space, remove_if_idle
from torchmatrix.envs.index.catalog import Catalog, Channel
from torchmatrix.envs.index.dead import LiveIndexes
from torchmatrix.envs.index.releases import versions_of
from torchmatrix.envs.index.settings import Indexes, read_indexes
from torchmatrix.envs.plan import extras
from torchmatrix.envs.plan.axes import Setting, parse_axes
from torchmatrix.envs.plan.fitting import Fitting
from torchmatrix.envs.plan.gpus import GpuNeeds
from torchmatrix.envs.plan.needs import named_by_user
from torchmatrix.envs.plan.planner import Planner, forced, lock_of, numbered
from torchmatrix.envs.plan.project import ProjectWanted
from torchmatrix.envs.plan.replay import repeated
from torchmatrix.envs.plan.resolver import Build, Resolver
from torchmatrix.envs.plan.span import span
from torchmatrix.envs.plan.specs import parse_specs
from torchmatrix.envs.project.checkout import TargetFiles
from torchmatrix.errors import BuildError, InputError, TorchmatrixError
from torchmatrix.model.columns import Column, Environment, Recipe
from torchmatrix.portable import checkout
from torchmatrix.privacy import scrub

# What a second environment of one build adds: its bytecode, and a changed library as large as cuDNN.
_UNSHARED_PART = 0.25


class Environments:
    has_gpu: bool = True  # set it before planning: it chooses conda's and the nightly's kind of build
    gpu: GpuNeeds | None = None  # likewise: the one that the run is on, if that is known
    target_files = TargetFiles()  # likewise: what a commit's column takes from the working tree
    requirements_files: Sequence[Path] = ()  # likewise: those whose packages are among the sources'

    def __init__(self, sources: Sources, tell: Callable[[str], None], project: ProjectWanted | None = None) -> None:
        self._sources, self._project = sources, project
        self._tell = tell
        self._cache = Cache()
        self._space = Space(self._cache, sources.cache_cap_bytes, tell)
        self._hinted = False

    def plan(self, specs: Sequence[str], vary: Sequence[str] = (), threads: int | None = None) -> list[Column]:
        """Return the columns for specs and axes as typed. Installs nothing.

        Without specs, each lock has the torch that it pins, and anything else has the default releases.
        """
        axes, planner, resolver = parse_axes(vary), self._planner(), self._resolver()
        fitting = Fitting(resolver, self.gpu, self._tell)

        def columns(specs: Sequence[str], axes: Sequence[Sequence[Setting]]) -> list[Column]:
            parsed = parse_specs(specs, self._sources.named)
            builds = [build for spec in parsed for build in resolver.builds(spec)]
            if not any(map(_is_for_cpu, builds)):  # which would take the whole run there
                fitting.require_all_run(builds)
            return planner.columns(builds, axes, threads)

        varied = next((axis for axis in axes if axis[0].kind == "lock"), [])
        if specs or not varied:
            return columns(specs or fitting.default_specs(), axes)
        others = [axis for axis in axes if axis is not varied]
        torches = {lock: lock_of(lock.value, self._project).torch() for lock in varied}
        return numbered([column for lock in varied for column in columns([torches[lock]], [[lock], *others])])

    def candidates(
        self, good: str, bad: str, among: Sequence[str] = (), vary: Sequence[str] = (), threads: int | None = None
    ) -> list[Column]:
        """Return a bisection's axis from good to bad, ends included."""
        axes = parse_axes(vary)
        if any(len(axis) > 1 for axis in axes):
            raise InputError("A bisection varies only torch. Give each --vary a single value.")
        # What all candidates share would only lengthen their ids.
        axes = [[dataclasses.replace(axis[0], label="")] for axis in axes]
        planner = self._planner()
        first, *inner, last = span(self._resolver(), good, bad, among, self._sources.named)
        fitting = Fitting(self._resolver(), self.gpu, self._tell)
        fitting.require_all_run([first, last])
        inner = [build for build in inner if not fitting.obstacle(build)]
        if left_out := [build.label for build in inner if not planner.can_build(build, axes)]:
            self._tell(f"Leaving out {', '.join(left_out)}: no wheel for the chosen Python.")
        return planner.columns([first, *(b for b in inner if b.label not in left_out), last], axes, threads)

    def releases_from(self, first: Column, vary: Sequence[str] = (), threads: int | None = None) -> list[Column]:
        """Return a published release and all later ones of its kind, on its Python. Others have no such line."""
        if first.recipe is None or first.recipe.source in ("wheel", "nightly"):
            return []
        kind, _, version = first.spec.rpartition(":")
        newest = (f"{kind}:" if kind else "") + "latest" + "".join(version.partition("+")[1:])
        quiet = Environments(replace(self._sources, python=first.recipe.python), lambda _: None, self._project)
        quiet.has_gpu, quiet.target_files = self.has_gpu, self.target_files
        quiet.requirements_files = self.requirements_files
        try:
            return quiet.candidates(first.spec, newest, (), vary, threads)
        except TorchmatrixError:  # it is the newest, or the index cannot be asked
            return []

    def runnable(self) -> list[str]:
        """Return the releases whose builds can run on the GPU, oldest first."""
        return [build.label for build in Fitting(self._resolver(), self.gpu, self._tell).runnable()]

    def pinned(self, column: Column, package: str, version: str) -> Column:
        """Return the column with one package forced to a version, even against torch's own pin."""
        return replace(forced(column, extras.pin(package, version)), id=f"{column.id} {package}={version}")

    def versions(self, package: str) -> list[str]:
        """Return a package's releases on the user's indexes, oldest first."""
        from torchmatrix.envs.index import pages

        indexes = self._live.for_packages([package])
        offers = (pages.wheels_on_index(index, indexes, project=package) for index in indexes.addresses())
        return versions_of(next(filter(None, offers), [])) if not indexes.offline else []

    def repeat(self, columns: Sequence[Column], packages: Mapping[str, Mapping[str, str]]) -> list[Column]:
        """Return the columns with exactly the packages that a past run recorded for their ids."""
        return [
            replace(column, recipe=repeated(self._cache, column.recipe, packages[column.id]))
            if column.recipe and packages.get(column.id)
            else column
            for column in columns
        ]

    def is_ready(self, column: Column) -> bool:
        return column.recipe is None or self._cache.entry(column.recipe).ready() is not None

    def fit(self, columns: Sequence[Column]) -> bool:
        """Return whether these can be on disk together, once every other environment is evicted."""
        if all(map(self.is_ready, columns)):
            return True
        # Environments of one build share their large files through hard links.
        builds = {_build_of(column.recipe): self._disk_bytes(column.recipe) for column in columns if column.recipe}
        return self._space.can_hold(sum(builds.values()))

    def announce(self, columns: Sequence[Column]) -> None:
        """Tell what will be downloaded, before any of it is."""
        for recipe in {column.recipe for column in columns if column.recipe}:
            self._cache.entry(recipe).touch()  # so that making room for one column does not evict the next
        missing = {column.recipe: column for column in reversed(columns) if column.recipe and not self.is_ready(column)}
        present = {_build_of(recipe) for recipe in missing if self._is_downloaded(recipe)}
        for recipe, column in reversed(missing.items()):
            estimate = sizes.estimate(recipe, self._wheel_bytes(recipe))
            cost = f"about {size_text(estimate.download_bytes)} to download, {size_text(estimate.disk_bytes)} on disk"
            if _build_of(recipe) in present:
                cost = "it shares torch's files with another environment"
            present.add(_build_of(recipe))
            self._tell(f"To install: {column.id} on Python {recipe.python} ({cost}).")
        for python in sorted({recipe.python for recipe in missing if recipe.source != "conda"}):
            if not pythons.find(python):
                self._tell(f"To install: Python {python}, which uv will download (about 30 MB).")
        large = any(r.source == "index" and sizes.is_cuda_build(r, self._wheel_bytes(r)) for r in missing)
        if large and not self.has_gpu and not self._hinted:
            self._hinted = True
            self._tell("This machine has no GPU: --backend cpu downloads about 200 MB a release instead.")

    @contextlib.contextmanager
    def use(self, column: Column, log: Path) -> Iterator[Environment]:
        """Lend out the column's environment, built if need be. Nobody evicts it while the block runs."""
        with contextlib.ExitStack() as stack:
            environment = self._existing(column) if column.recipe is None else None
            try:
                environment = environment or self._leased(column, log, stack)
                if column.project:
                    installer = installer_variables(self._cache, column.recipe, self._indexes, None)
                    environment = self._project_paths.added_to(environment, column.project, installer, log)
            except (BuildError, InputError, OSError) as error:
                cause = cause_of(error) if isinstance(error, OSError) else error
                message = scrub(f"Cannot install {column.id}: {cause}")
                append_to_log(log, message)
                raise BuildError(f"{message} Log: {log}") from None
            copied = {checkout.ROOT: column.copy} if column.copy else {}
            yield replace(environment, variables=environment.variables | copied)

    def _leased(self, column: Column, log: Path, stack: contextlib.ExitStack) -> Environment:
        assert column.recipe is not None
        entry = self._cache.entry(column.recipe)
        stack.enter_context(locks.shared(entry.lease_file))
        ready = entry.ready() or self._build(entry, column.recipe, column.id, log)
        entry.touch()
        return entry.environment(ready)

    def discard(self, column: Column) -> bool:
        """Drop a damaged environment, so that the next use builds it anew. False if it is not ours to drop."""
        if column.recipe is None:
            return False
        with self._cache.changing(self._tell):
            return remove_if_idle(self._cache.entry(column.recipe))

    @cached_property
    def _indexes(self) -> Indexes:
        return read_indexes(self._sources.offline)

    @cached_property
    def _live(self) -> LiveIndexes:
        return LiveIndexes(self._indexes, self._sources.skip_dead_indexes, self._tell)

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self._cache, self._indexes, self._live, self._sources.torch_index, self._tell)

    @cached_property
    def _project_paths(self) -> ProjectPaths:
        return ProjectPaths(self.target_files, self._tell)

    def _resolver(self) -> Resolver:
        return Resolver(self._catalog, self._sources, self._tell, self.has_gpu, self.gpu)

    def _planner(self) -> Planner:
        return Planner(
            self._cache, self._sources, self._tell, self._project, self.target_files.programs, self.requirements_files
        )

    def _existing(self, column: Column) -> Environment:
        python = os.path.expanduser(column.interpreter or "")
        if not os.access(python, os.X_OK):
            raise BuildError(f"The interpreter of {column.id} is no longer at {python}.")
        return Environment(python=python, bytecode=str(self._cache.bytecode))

    def _build(self, entry: Entry, recipe: Recipe, name: str, log: Path) -> Ready:
        with self._cache.changing(self._tell) as lock:
            if ready := entry.ready():  # the process that we waited for built it
                return ready
            is_closed = recipe.pip and recipe.pip.is_closed
            indexes = self._live.for_packages(() if is_closed else named_by_user(recipe.requirements))
            share = _UNSHARED_PART if self._is_downloaded(recipe) else 1
            self._space.make_room(round(self._disk_bytes(recipe) * share))
            self._tell(f"Installing {name}...")
            torch_index = self._catalog.address(Channel.of(recipe))
            ready = Builder(self._cache, indexes, torch_index, lock, log).build(entry, recipe)
            self._space.settle()
            return ready

    def _is_downloaded(self, recipe: Recipe) -> bool:
        """Return whether a new environment would only link to the files of another."""
        twins = (_build_of(ready.recipe) == _build_of(recipe) for _, ready in self._cache.ready_entries())
        return any(twins) and downloads.has_torch(self._cache, recipe.torch)

    def _disk_bytes(self, recipe: Recipe) -> int:
        ready = self._cache.entry(recipe).ready()
        return ready.size_bytes if ready else sizes.estimate(recipe, self._wheel_bytes(recipe)).disk_bytes

    def _wheel_bytes(self, recipe: Recipe) -> int | None:
        if recipe.source == "wheel":
            wheel = Path(recipe.origin).expanduser()
            return wheel.stat().st_size if wheel.is_file() else None
        listed = self._catalog.remembered(Channel.of(recipe))
        return next((release.wheel_bytes for release in listed if release.version == recipe.torch), None)


def _is_for_cpu(build: Build) -> bool:
    return build.label.endswith("+cpu") or bool(build.channel and build.channel.variant == "cpu")


def _build_of(recipe: Recipe) -> tuple[Channel, str, str]:
    return Channel.of(recipe), recipe.torch, recipe.python
