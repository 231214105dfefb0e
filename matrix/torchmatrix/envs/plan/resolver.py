"""Turns a spec into the builds of torch that it stands for."""

import bisect
import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from torchmatrix.config.settings import NamedColumn, Sources
from torchmatrix.envs import pythons
from torchmatrix.envs.index import conda
from torchmatrix.envs.index.catalog import Catalog, Channel
from torchmatrix.envs.index.releases import Release, Wheel, releases_of
from torchmatrix.envs.plan.gpus import CUDA_BACKENDS, GpuNeeds
from torchmatrix.envs.plan.specs import (
    Current,
    Local,
    Named,
    Nightly,
    Point,
    Published,
    Spec,
    parse_backend,
    parse_specs,
)
from torchmatrix.errors import InputError, TorchmatrixError

Ordered = TypeVar("Ordered", str, Version)

_NEIGHBOURS = 2
_STALE = timedelta(weeks=2)
_UNTELLING_NAMES = ("venv", ".venv", "env", ".env", "bin")


@dataclass(frozen=True)
class Build:
    """One torch: to be installed from a channel, or already in an interpreter."""

    label: str
    spec: str
    channel: Channel | None = None
    release: Release | None = None
    digest: str = ""
    interpreter: str | None = None
    named: NamedColumn | None = None


@dataclass(frozen=True)
class Line:
    """The releases of one kind of build, by public version, oldest first."""

    channel: Channel
    backend: str | None
    releases: dict[Version, Release]

    def build(self, version: Version) -> Build:
        if self.channel.source == "conda":
            label = f"conda:{version}"
        else:
            name = f"nightly-{version.dev}" if self.channel.source == "nightly" else str(version)
            label = f"{name}+{self.backend}" if self.backend else name
        return Build(label, label, self.channel, self.releases[version])

    def standing(self) -> list[Version]:
        """Return those that may be chosen without being named exactly."""
        nightly = self.channel.source == "nightly"
        return [
            version
            for version, release in self.releases.items()
            if release.pythons
            and not release.yanked
            and (version.is_devrelease if nightly else not version.is_prerelease)
        ]


class Resolver:
    def __init__(
        self,
        catalog: Catalog,
        sources: Sources,
        tell: Callable[[str], None],
        has_gpu: bool,
        gpu: GpuNeeds | None = None,
    ) -> None:
        self._catalog = catalog
        self._sources = sources
        self._tell = tell
        self._has_gpu, self._gpu = has_gpu, gpu
        self.backend = parse_backend(sources.backend) if sources.backend else None

    def builds(self, spec: Spec) -> list[Build]:
        match spec:
            case Named(name):
                return [self._named(name)]
            case Current():
                return [Build("current", "current", interpreter=pythons.current())]
            case Local(path) if path.endswith(".whl"):
                return [_wheel(path)]
            case Local(path):
                return [Build(_path_label(path), path, interpreter=pythons.interpreter_at(path))]
            case Nightly():
                return [self._nightly(spec)]
            case Published(last=None):
                return [self._one(spec, spec.first)]
            case Published():
                return self._range(spec)

    def line(self, spec: Published | Nightly) -> Line:
        channel, backend = self._channel(spec)
        return _line(channel, backend, self._catalog.current(channel))

    def _channel(self, spec: Published | Nightly) -> tuple[Channel, str | None]:
        backend = spec.backend or self.backend
        if isinstance(spec, Nightly):
            if not backend and self._has_gpu:
                raise InputError(f"Say which nightly build: {self._newest_cuda_nightly()}, or nightly+cpu.")
            return self._catalog.pytorch_channel(backend or "cpu", nightly=True), backend or "cpu"
        if spec.conda:
            if backend not in (None, "cpu"):
                raise InputError(f"conda-forge has no {backend} builds to choose. Drop the backend, or give cpu.")
            return Channel("conda", conda.CHANNEL, "cpu" if backend or not self._has_gpu else "cuda"), None
        if not backend:
            return Channel("index"), None
        if self._on_own_index(spec, backend):
            return Channel("index"), backend
        return self._catalog.pytorch_channel(parse_backend(backend)), backend

    def _newest_cuda_nightly(self) -> str:
        """Name the channel for CUDA that has the newest nightly which can run here."""
        newest: dict[str, Version] = {}
        with contextlib.suppress(TorchmatrixError):
            for backend in CUDA_BACKENDS:
                for version in self.line(Nightly(None, backend)).standing()[-1:]:
                    if not (self._gpu and self._gpu.obstacle(version, backend)):
                        newest[backend] = version
        return (
            f"nightly+{max(newest, key=lambda name: newest[name].dev or 0)}"
            if newest
            else "nightly+cuXYZ for your CUDA"
        )

    def _on_own_index(self, spec: Published, backend: str) -> bool:
        """Look for a build with a suffix on the user's own index.

        A wheelhouse or a company's index may hold 2.4.0+cpu, or a build with a suffix of its own.
        """
        if spec.last or not spec.first.exact or self._sources.torch_index:
            return False
        channel = Channel("index")
        try:
            listed = self._catalog.remembered(channel) or self._catalog.current(channel)
        except TorchmatrixError:
            return False
        return spec.first.exact in _line(channel, backend, listed).releases

    def _one(self, spec: Published, point: Point) -> Build:
        if point.exact:
            return self._exact(spec, point.exact)
        line = self.line(spec)
        matching = [version for version in line.standing() if version.release[: len(point.prefix)] == point.prefix]
        if not matching:
            raise self._unknown(line, point)
        return line.build(matching[-1])

    def _exact(self, spec: Published, version: Version) -> Build:
        channel, backend = self._channel(spec)
        line = _line(channel, backend, self._catalog.remembered(channel))
        if version not in line.releases or not line.releases[version].pythons:
            offered = self._catalog.current(channel, recheck=True)
            line = _line(channel, backend, [*self._catalog.built(channel), *offered])
        if version not in line.releases:
            raise self._unknown(line, Point(exact=version))
        version = next(listed for listed in line.releases if listed == version)  # as the index spells it
        if not line.releases[version].pythons:
            raise InputError(f"torch {version} has no wheel for this kind of machine with Python 3.8 or newer.")
        if line.releases[version].yanked:
            self._tell(f"torch {version} was withdrawn (yanked) by its publisher. It is used since you named it.")
        return line.build(version)

    def _range(self, spec: Published) -> list[Build]:
        first, last = self._one(spec, spec.first), self._one(spec, spec.last or spec.first)
        low, high = public_version(first), public_version(last)
        if low > high:
            raise InputError(f"The range {spec.first}..{spec.last} runs backwards. Write {spec.last}..{spec.first}.")
        line = self.line(spec)
        newest = {version.release[:2]: version for version in line.standing()}
        inner = [line.build(version) for minor, version in newest.items() if low.release[:2] < minor < high.release[:2]]
        return [first, *inner, last] if low < high else [first]

    def _nightly(self, spec: Nightly) -> Build:
        channel, backend = self._channel(spec)
        line = _line(channel, backend, [*self._catalog.built(channel), *self._catalog.remembered(channel)])
        if not any(str(version.dev) == spec.day for version in line.standing()):
            line = _line(channel, backend, self._catalog.current(channel, recheck=bool(spec.day)))
        days = {str(version.dev): version for version in line.standing()}
        if not days:
            raise InputError(f"{channel} has no nightly builds for this machine.")
        if spec.day and spec.day not in days:
            near = ", ".join(f"nightly-{day}" for day in _around(sorted(days), spec.day))
            raise InputError(f"{channel} has no nightly of {spec.day}; it keeps only recent ones. Nearest: {near}.")
        if not spec.day and max(days) < f"{date.today() - _STALE:%Y%m%d}":
            self._tell(f"The newest nightly on {channel} is of {max(days)}: that kind may no longer be built.")
        return line.build(days[spec.day or max(days)])

    def _named(self, name: str) -> Build:
        named = self._sources.named[name]
        builds = [build for spec in parse_specs([named.torch]) for build in self.builds(spec)]
        if len(builds) != 1:
            raise InputError(f"The column {name!r} must name one torch, and {named.torch!r} names {len(builds)}.")
        return replace(builds[0], label=name, spec=name, named=named)

    def _unknown(self, line: Line, point: Point) -> InputError:
        wanted = point.exact or Version(".".join(map(str, point.prefix)) or "0")
        missing = f"There is no torch {point}{f'+{line.backend}' if line.backend else ''} on {line.channel}"
        listed = (Version(release.version) for release in self._catalog.remembered(line.channel))
        if others := [str(version) for version in listed if version.local and Version(version.public) == wanted]:
            return InputError(f"{missing}, only {', '.join(others)}. That is another kind of build: name it to use it.")
        if near := _around(line.standing(), wanted):
            return InputError(f"{missing}. Nearest: {', '.join(line.build(version).label for version in near)}.")
        return InputError(f"{missing}, which has no such builds for this machine. Check your index settings.")


def public_version(build: Build) -> Version:
    assert build.release
    return Version(Version(build.release.version).public)


def _line(channel: Channel, backend: str | None, listed: list[Release]) -> Line:
    """Return a channel's releases of one kind of build.

    PyTorch's own index leaves the suffix off where a platform has only one build, as on macOS.
    """
    suffixes = (backend,) if channel.source == "index" else (None, backend)
    releases: dict[Version, Release] = {}
    for suffix in suffixes:
        for release in listed:
            version = Version(release.version)
            if version.local == suffix and (release.pythons or Version(version.public) not in releases):
                releases[Version(version.public)] = release
    return Line(channel, backend, dict(sorted(releases.items())))


def _around(ordered: list[Ordered], wanted: Ordered) -> list[Ordered]:
    place = bisect.bisect(ordered, wanted)
    return ordered[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]


def _wheel(path: str) -> Build:
    releases = releases_of([Wheel(Path(path).name)])
    if not releases:
        raise InputError(
            f"{path} is not named like a wheel of torch, such as torch-2.4.0-cp311-cp311-linux_x86_64.whl."
        )
    if not releases[0].pythons:
        raise InputError(f"{path} was built for another kind of machine, or for a Python older than 3.8.")
    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return Build(f"wheel:{releases[0].version}", path, Channel("wheel", path), releases[0], digest)


def _path_label(path: str) -> str:
    """Return the environment's folder, with its project's if the name alone says nothing. Never the user's name."""
    place = Path(path)
    if place.parent.name == "bin" and place.is_file():
        place = place.parents[1]
    if place == Path.home() or not place.name:
        return Path(path).name if Path(path) != place else "python"
    telling = place.name not in _UNTELLING_NAMES or place.parent == Path.home()
    return place.name if telling else f"{place.parent.name}/{place.name}"
