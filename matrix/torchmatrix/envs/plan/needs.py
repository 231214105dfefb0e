"""What each release needs beside it, and does not declare."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.envs.plan.extras import name_of
from torchmatrix.envs.project import origins

COMPANIONS = origins.COMPANIONS
FIRST_WITH_NUMPY_2 = (2, 3)

# Python: (requirement, the version it gives). Every release runs on numpy 1, so the choice depends on Python alone,
# and an environment serves any run that has its release.
_NUMPY = (
    (SpecifierSet("<3.8"), "numpy<2", "1.21.6"),
    (SpecifierSet("==3.8"), "numpy<2", "1.24.4"),
    (SpecifierSet("<3.13"), "numpy<2", "1.26.4"),
    (SpecifierSet("==3.13"), "numpy==2.1.*", "2.1.3"),
    (SpecifierSet("==3.14"), "numpy==2.3.*", "2.3.5"),
)
# torch: requirement. Optimizers and torch.utils import setuptools, and up to 2.1 a part that left it in 70.
_SETUPTOOLS = (
    (SpecifierSet("<2.2"), "setuptools<70"),
    (SpecifierSet(">=2.2"), "setuptools"),
)
# Companion: (its major version, how far its minor runs ahead of torch 2's, the minor of torch from which its builds
# serve later releases too and its numbers stop keeping step).
_NUMBERING = {"torchvision": (0, 15, 14), "torchaudio": (2, 0, 11)}
BASIC = ("numpy", "setuptools", "pytest", "pytest-benchmark", *COMPANIONS)  # what torch or a target needs


def requirements_for(torch: str, python: str, packages: Sequence[str], numpy: str | None = None) -> tuple[str, ...]:
    """Return everything to install beside torch. `numpy` is a version that an existing interpreter in the run has."""
    version = Version(torch)
    asked = [_companion(package, version) if name_of(package) in COMPANIONS else package for package in packages]
    setuptools = next(need for releases, need in _SETUPTOOLS if version.base_version in releases)
    if not any(name_of(package) == "setuptools" and Requirement(package).specifier for package in packages):
        asked.append(setuptools)
    return tuple(sorted({*asked, *_numpy(python, packages, numpy)}))


def named_by_user(requirements: Sequence[str]) -> list[str]:
    """Return the names of the packages that an index is asked for, apart from those that torch or a target needs."""
    names = [name_of(each) for each in requirements if not Requirement(each).url]
    return [name for name in names if name not in BASIC]


def usable_pythons(torch: str, pythons: Sequence[str], packages: Sequence[str]) -> tuple[str, ...]:
    """Return the Pythons on which a release and the extra packages can be installed.

    1.13 has a wheel for Python 3.11, but its companions have none.
    """
    if Version(torch).major < 2 and any(name_of(package) in COMPANIONS for package in packages):
        return tuple(python for python in pythons if python != "3.11") or tuple(pythons)
    return tuple(pythons)


def _numpy(python: str, packages: Sequence[str], shared: str | None) -> list[str]:
    """Return our choice of numpy, unless the user's own requirement rules it out."""
    need, version = next(((need, version) for pythons, need, version in _NUMPY if python in pythons), ("numpy", None))
    if shared and shared != version:
        need, version = f"numpy=={shared}", shared
    own = [Requirement(package) for package in packages if name_of(package) == "numpy"]
    return [need] if all(version and not each.url and version in each.specifier for each in own) else []


def _companion(package: str, torch: Version) -> str:
    """Bound the minor version. The patch follows from the companion's own pin of torch."""
    name = name_of(package)
    if Requirement(package).url:
        return package
    if torch.is_prerelease:
        return f"{name}>=0.dev0"
    if torch.major < 2:
        return f"{name}==0.{torch.minor + 1 if name == 'torchvision' else torch.minor}.*"
    major, ahead, portable = _NUMBERING[name]
    return f"{name}>={major}.{min(torch.minor, portable) + ahead},<{major}.{torch.minor + ahead + 1}"
