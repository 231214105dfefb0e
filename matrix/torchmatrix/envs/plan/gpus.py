"""Tells from a GPU's capability and its driver which builds of torch can run on it, before any is downloaded.

The tables are those of PyTorch's builds for Linux on x86-64. Of other builds nothing is known, so none is ruled out.
"""

import platform
import re
import sys
from typing import NamedTuple

from packaging.version import Version

Pair = tuple[int, int]

# From this release on, the default build has this CUDA.
_DEFAULT_CUDA = {(1, 13): (11, 7), (2, 1): (12, 1), (2, 5): (12, 4), (2, 7): (12, 6), (2, 8): (12, 8), (2, 11): (13, 0)}
# From this CUDA on, builds have kernels from this capability up to this generation.
_KERNELS = {
    (11, 0): ((3, 7), 8),
    (11, 8): ((3, 7), 9),
    (12, 0): ((5, 0), 9),
    (12, 8): ((7, 0), 12),
    (13, 0): ((7, 5), 12),
}
_DROPS_VOLTA = (2, 11)  # from its builds for CUDA 12.8
_NEWEST_GENERATION = 12  # a later GPU may have builds that the table does not know
CUDA_BACKENDS = ("cu132", "cu130", "cu129", "cu128", "cu126", "cu124", "cu121", "cu118")


class GpuNeeds(NamedTuple):
    name: str
    capability: Pair
    driver_cuda: Pair  # the newest that the driver supports

    def obstacle(self, version: Version, backend: str | None) -> str:
        """Return why a build cannot run here, or nothing if it may."""
        release, cuda = (version.major, version.minor), _cuda(version, backend)
        if cuda is None or (sys.platform, platform.machine()) != ("linux", "x86_64"):
            return ""
        oldest, newest = _KERNELS[max((since for since in _KERNELS if since <= cuda), default=min(_KERNELS))]
        oldest = max(oldest, (7, 5)) if release >= _DROPS_VOLTA and cuda >= (12, 8) else oldest
        if self.capability < oldest or min(self.capability[0], _NEWEST_GENERATION) > newest:
            return f"has no kernels for the {self.name} (sm_{self.capability[0]}{self.capability[1]})"
        if self.driver_cuda[0] < cuda[0]:  # within one major version, CUDA runs on an older driver
            return (
                f"needs a driver for CUDA {cuda[0]}, and this one ends at {self.driver_cuda[0]}.{self.driver_cuda[1]}"
            )
        return ""


def _cuda(version: Version, backend: str | None) -> Pair | None:
    if backend:
        named = re.fullmatch(r"cu(\d\d)(\d)", backend)
        return (int(named[1]), int(named[2])) if named else None
    since = [release for release in _DEFAULT_CUDA if release <= (version.major, version.minor)]
    return _DEFAULT_CUDA[max(since)] if since else None
