"""Fits the releases of a run to its GPU: chooses the default ones, refuses those that cannot run, and names others."""

import contextlib
from collections.abc import Callable, Sequence

from packaging.version import Version

from torchmatrix.config.settings import DEFAULT_SPECS
from torchmatrix.envs.plan.gpus import CUDA_BACKENDS, GpuNeeds
from torchmatrix.envs.plan.resolver import Build, Resolver, public_version
from torchmatrix.envs.plan.specs import Point, Published
from torchmatrix.errors import InputError, TorchmatrixError


class Fitting:
    def __init__(self, resolver: Resolver, gpu: GpuNeeds | None, tell: Callable[[str], None]) -> None:
        self._resolver, self._gpu, self._tell = resolver, gpu, tell

    def obstacle(self, build: Build) -> str:
        if self._gpu is None or build.channel is None or build.channel.source not in ("index", "pytorch", "nightly"):
            return ""
        assert build.release is not None
        backend = Version(build.release.version).local or build.channel.origin.rpartition("/")[2]
        return self._gpu.obstacle(public_version(build), backend)

    def require_all_run(self, builds: Sequence[Build]) -> None:
        for build in builds:
            if obstacle := self.obstacle(build):
                raise InputError(
                    f"torch {build.label} {obstacle}. Use {self._instead(public_version(build))}--device cpu."
                )

    def runnable(self, backend: str | None = None) -> list[Build]:
        """Return the published builds of one kind that may run here, oldest first."""
        line = self._resolver.line(Published(Point(), backend=backend))
        return [build for build in map(line.build, line.standing()) if not self.obstacle(build)]

    def default_specs(self) -> Sequence[str]:
        """Return the usual two releases, or in place of each the oldest later one that can run here."""
        usual = [Version(spec) for spec in DEFAULT_SPECS]
        if self._gpu is None or not any(self._gpu.obstacle(version, self._resolver.backend) for version in usual):
            return DEFAULT_SPECS
        by_minor = {public_version(build).release[:2]: build for build in self.runnable()}
        if len(by_minor) < 2:
            return DEFAULT_SPECS  # which are then refused, with advice
        first = min(by_minor)
        second = next((m for m in by_minor if m > first and m >= usual[1].release[:2]), max(by_minor))
        specs = [
            DEFAULT_SPECS[1] if minor == usual[1].release[:2] else by_minor[minor].spec for minor in (first, second)
        ]
        self._tell(f"Comparing {' with '.join(specs)}: the usual releases cannot both run on the {self._gpu.name}.")
        return specs

    def _instead(self, version: Version) -> str:
        """Return builds that the indexes list and that can run, each followed by "or"."""
        assert self._gpu is not None
        found = []
        with contextlib.suppress(TorchmatrixError):
            for backend in (each for each in CUDA_BACKENDS if not self._gpu.obstacle(version, each)):
                if found := [build.label for build in self.runnable(backend) if public_version(build) == version]:
                    break
        with contextlib.suppress(TorchmatrixError):
            usable = self.runnable()
            found += [build.label for build in [b for b in usable if public_version(b) > version][:1] or usable[-1:]]
        return "".join(f"{label}, or " for label in found)
