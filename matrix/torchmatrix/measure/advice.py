"""Words why a cell or a column ended, with the next step where one is known."""

import itertools
import os
import re
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.measure.workers.logs import tail
from torchmatrix.measure.workers.refusals import with_refusals
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.portable.messages import DeviceTrial, Failure

_NO_CUDA = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|NVIDIA driver on your system is too old"
    r"|torch\.cuda\.is_available\(\) is False|not linked with support for cuda|from the 'CUDA' backend"
    r"|dummy base class|CUDA driver version is insufficient|no CUDA-capable device"
)
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow", "cv2": "opencv-python", "yaml": "pyyaml"}
_NEEDS_TORCH = re.compile(r"(?i)\b(py)?torch\b\W*(version\W*)?[<>=]+\s*\d|requires? (py)?torch\W+\d")
_LONGEST_ERROR = 2000
_SEE_DOCTOR = "`torchmatrix doctor` lists the releases that can run on it"


def reason_to_skip(case: Case, column: ColumnInfo, device_kind: str) -> str:
    if case.devices and device_kind not in case.devices:
        return f"needs {' or '.join(case.devices)}, and this run is on {device_kind}"
    for text in case.requires:
        requirement = Requirement(text)
        name = str(canonicalize_name(requirement.name))
        found = {"torch": column.torch, "python": column.python}.get(name) or column.packages.get(name)
        if found is None:
            return f"requires {text}; add it with --with {requirement.name}"
        if not requirement.specifier.contains(release_of(found), prereleases=True):
            return f"requires {text}, and this column has {found}"
    return ""


def release_of(version: str) -> str:
    """Return the release that a version builds up to: a nightly or source build of 2.5.0 has what 2.5.0 has."""
    try:
        return Version(version).base_version
    except InvalidVersion:
        return "0"


def word_failure(
    ended: CellEnded, case: Case, column: Column, device_kind: str, log: Path | None = None
) -> tuple[str, str]:
    """Return the message and the traceback of a cell that ended."""
    reply = ended.reply
    lines = [line for file, line, _ in reply.get("frames", ()) if file == case.file]
    where = f"line {lines[-1]}" if lines else "it"
    if device_kind != "cuda" and _NO_CUDA.search(ended.message):
        return f"{where} needs a CUDA GPU, and this run has none", ""
    message = _cut(ended.message)
    if advice := reply.get("advice"):
        message = f"{message.rstrip('.')}. {advice}"
    if module := (reply.get("module") or "").partition(".")[0]:
        package = _DISTRIBUTIONS.get(module, module)
        if folder := _own_package(module, case):
            message = f"{where} imports {module}, which is your own; make it importable with --project {folder}"
        elif module != "torch":
            step = f"add it with --with {package}" if column.recipe else f"install {package} in that interpreter"
            message = f"{where} imports {module}, which this column lacks; {step}"
            message += "" if column.recipe else f" (--with {package} adds it to a release's environment)"
    elif ended.status == "timeout" and case.load:
        message += ". The load must end by itself, or be stopped after so many requests with --steps"
    elif (
        ended.status == "timeout"
        and not case.is_test
        and mode_of(case).runs_program
        and case.steps != "all"
        and ended.doing != "compiling"
    ):
        message += ". If the program has a main loop, name the function that it calls with --step"
    elif reply.get("type") == "EOFError" and "reading a line" in message:
        message = f"{where} calls input(), and nobody can answer"
    elif unfit := _unfit_package(reply, log):
        step = f"Pin one that does, as in --with '{unfit[0]}<N'"
        message = f"{unfit[0]} does not fit this release{unfit[1]}. {step}. It raised {message}"
    return with_refusals(message, reply.get("refused", ()), case.short_name), reply.get("traceback", "")


def _raised_in(reply: Failure) -> list[tuple[str, str]]:
    """Return the installed packages and their functions between the user's line and an error."""
    outwards = reversed(reply.get("frames", ()))
    below = list(itertools.takewhile(lambda frame: "-packages/" in frame[0] or frame[0][0] == "<", outwards))
    return [(found[1], name) for file, _, name in reversed(below) if (found := re.search(r"-packages/([^/.]+)", file))]


def _unfit_package(reply: Failure, log: Path | None) -> tuple[str, str] | None:
    """Return a package that fails while it is imported, with what it said of torch's version if it did."""
    said = next(filter(None, map(_NEEDS_TORCH.search, tail(log, 200).splitlines() if log else ())), None)
    frames = [(package, function) for package, function in _raised_in(reply) if package != "torch"]
    packages = [package for package, function in frames if function == "<module>"]
    if said and reply.get("type") in ("ImportError", "NameError", "AttributeError"):
        packages += [package for package, _ in frames]
    if not packages or not (said or re.search(r"\btorch", reply.get("error", ""))):
        return None
    return packages[0], f', and said "{said.string.strip().rstrip(".")}"' if said else ""


def _cut(error: str) -> str:
    """Return an error on one line, whole or cut at the end of a sentence."""
    text = " ".join(re.sub(r"\x1b\[[\d;]*m", "", error).split())
    ends = [found.end() for found in re.finditer(r"(?<=[^\d\s][.!?])(?=\s)", text[:_LONGEST_ERROR])]
    return text if len(text) <= _LONGEST_ERROR or not ends else text[: ends[-1]]


def _own_package(module: str, case: Case) -> str:
    """Return the project around the case or the working folder that holds this package, if one does."""
    paths = [Path(root, name) for root in (".", "src") for name in (f"{module}/__init__.py", f"{module}.py")]
    folders = (Path.cwd(), *Path(case.file).parents[:3])
    return next((os.path.relpath(folder) for folder in folders if any((folder / path).exists() for path in paths)), "")


def word_device_failure(build: str, trial: DeviceTrial, device: str) -> str:
    """Say why a build cannot use the device. Such a column is never measured on the CPU instead."""
    error = trial["error"]
    if "capability" in trial and re.search(r"no kernel image|ARCH_MISMATCH|NOT_SUPPORTED", error):
        major, minor = trial["capability"]
        has = ", ".join(trial["architectures"])
        return f"torch {build} has no kernels for the {trial['gpu']} (sm_{major}{minor}), only {has}; {_SEE_DOCTOR}"
    if device == "cpu":
        return f"torch {build} cannot run an operator: {error}"
    if "driver" in error and "too old" in error:
        return f"torch {build} needs a newer NVIDIA driver; update it. {_SEE_DOCTOR}"
    return f"torch {build} cannot use {device} ({error}); choose a build for it, or --device cpu"
