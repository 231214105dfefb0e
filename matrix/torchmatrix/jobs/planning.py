"""Checks a command's input and plans its columns. Nothing is installed or written here."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.envs import Environments
from torchmatrix.envs.plan.extras import inline_requirements, read_requirements
from torchmatrix.envs.plan.project import with_project
from torchmatrix.errors import InputError
from torchmatrix.jobs import resuming
from torchmatrix.jobs.handover import handed_columns
from torchmatrix.measure.devices import choose_device, needs_of
from torchmatrix.measure.gpus import visible_gpus
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.workers.interface import Launcher
from torchmatrix.measure.workers.processes import ParentProcess
from torchmatrix.model.columns import Column
from torchmatrix.privacy import lacks_secrets, remember_secrets
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.manifest import Job
from torchmatrix.targets.selection import Targets


class Plan(NamedTuple):
    """A command's checked input."""

    job: Job
    settings: Settings
    targets: Targets
    environments: Environments
    columns: Sequence[Column]
    progress: Progress
    launcher: Launcher = ParentProcess


def make_plan(
    job: Job,
    settings: Settings,
    progress: Progress,
    choose: Callable[[Environments], Sequence[Column]],
    targets: Targets | None = None,
) -> Plan:
    if sys.platform == "win32":
        raise InputError("torchmatrix forks its workers, which Windows cannot do; run it under WSL")
    targets = targets or Targets(settings)
    program_flags = {
        "--args": settings.args,
        "--step": settings.step,
        "--nproc": settings.nproc,
        "--load": settings.load,
    }
    for flag, is_given in (program_flags | {"--steps": settings.steps != "auto"}).items():
        if is_given and not has_program(targets):
            raise InputError(f"{flag} is for scripts, and no TARGET is one")
    if settings.load:
        _require_a_server(settings, targets)
    for path in settings.writable:
        if not Path(path).expanduser().exists():
            raise InputError(f"--writable {path}: there is nothing there. Create it first, or name the folder above it")
    environments = environments_for(settings, targets, progress)
    columns = handed_columns() or resuming.stored_columns(settings) or choose(environments)
    remember_secrets((settings, *columns))
    return Plan(job, settings, targets, environments, columns, progress)


def _require_a_server(settings: Settings, targets: Targets) -> None:
    if sys.platform != "linux":
        raise InputError("--load needs Linux, where it can see when the server listens")
    if settings.step:
        raise InputError("--step does not go with --load: a server's step is a request")
    if settings.nproc:
        raise InputError("--nproc does not go with --load; let the server start its own workers")
    if len(servers := [case.id for case in targets.known_cases if case.load]) > 1:
        raise InputError(f"--load is for one server, and {len(servers)} programs were named: {', '.join(servers)}")


def environments_for(settings: Settings, targets: Targets, progress: Progress) -> Environments:
    """Return the environments, with every package that the settings and the targets ask for, and the project."""
    packages = [*settings.sources.packages]
    packages += [package for path in settings.requirements for package in read_requirements(Path(path))]
    scripts = [path for path in targets.files if path.suffix.lower() not in (".ipynb", ".json", ".toml")]
    packages += [package for path in scripts for package in inline_requirements(path)]
    packages, project = with_project(packages, settings.project, settings.extras, settings.groups)
    sources = replace(settings.sources, packages=tuple(dict.fromkeys([*packages, *targets.needs])))
    environments = Environments(sources, progress.tell, project)
    environments.target_files = targets.by_part
    environments.requirements_files = [Path(path) for path in settings.requirements]
    environments.has_gpu = bool(visible_gpus() or settings.slurm.gpus)
    # A cluster's GPUs are not this machine's.
    if settings.executor == "local" and settings.devices[0].startswith(("auto", "cuda")) and visible_gpus():
        environments.gpu = needs_of(choose_device(settings.devices[0]))
    return environments


def plan_columns(job: Job, settings: Settings, progress: Progress, targets: Targets | None = None) -> Plan:
    def choose(environments: Environments) -> Sequence[Column]:
        if settings.repeat is None:
            return environments.plan(settings.torch, settings.vary, settings.threads)
        past = RunFolder(Path(settings.repeat).expanduser())
        packages = {column.id: column.packages for column in past.run_log().columns.values()}
        if lacks_secrets(columns := past.manifest().columns):
            raise InputError(
                f"--repeat: the columns of {past.path} need a secret, which was not stored; name them anew"
            )
        return environments.repeat(columns, packages)

    return make_plan(job, settings, progress, choose, targets)


def has_program(targets: Targets) -> bool:
    return any(mode_of(case).runs_program for case in targets.known_cases)


def require_target(job: Job, settings: Settings) -> None:
    if not (settings.targets or settings.select or settings.tags or settings.module or settings.statement):
        raise InputError(f"{job} needs a TARGET: a script, a case file, file.py::function or a built-in case")
