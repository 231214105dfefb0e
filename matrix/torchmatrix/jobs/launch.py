"""The steps that every measuring job begins and ends with."""

import contextlib
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix import __version__
from torchmatrix.config.settings import Settings
from torchmatrix.envs import Environments
from torchmatrix.envs.extras import inline_requirements, read_requirements
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.jobs import resuming
from torchmatrix.jobs.targets import Targets
from torchmatrix.measure.devices import Device, choose_device, has_driver, visible_gpus
from torchmatrix.measure.processes import ParentProcess
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.session import Session
from torchmatrix.measure.workers import Launcher
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Findings
from torchmatrix.model.records import Finished, Host, Listed
from torchmatrix.privacy import scrubbed
from torchmatrix.report.formats import render
from torchmatrix.report.issue import issue_markdown
from torchmatrix.report.loading import load_findings, results_of
from torchmatrix.stats.sharding import share
from torchmatrix.store import folder as names
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.manifest import Job, Machine, Manifest
from torchmatrix.worker.describing import cpu_name


class Plan(NamedTuple):
    """Checked input. Making one installs and writes nothing."""

    job: Job
    settings: Settings
    targets: Targets
    environments: Environments
    columns: Sequence[Column]
    progress: Progress
    launcher: Launcher = ParentProcess


class Done(NamedTuple):
    folder: RunFolder
    findings: Findings


def make_plan(
    job: Job, settings: Settings, progress: Progress, choose: Callable[[Environments], Sequence[Column]]
) -> Plan:
    if sys.platform == "win32":
        raise InputError("torchmatrix forks its workers, which Windows cannot do; run it under WSL")
    targets = Targets(settings)
    if settings.args and not targets.scripts:
        raise InputError("--args is for scripts, and no TARGET is one")
    packages = [*settings.sources.packages]
    packages += [package for path in settings.requirements for package in read_requirements(Path(path))]
    packages += [package for path in targets.files if path.suffix != ".ipynb" for package in inline_requirements(path)]
    environments = Environments(replace(settings.sources, packages=tuple(dict.fromkeys(packages))), progress.tell)
    environments.has_gpu = bool(visible_gpus() or settings.slurm.gpus)
    columns = resuming.stored_columns(settings) or choose(environments)
    return Plan(job, settings, targets, environments, columns, progress)


def manifest_for(plan: Plan, device: Device | None) -> Manifest:
    """Without a device, for a run that starts elsewhere."""
    gpu = device.gpu.name if device and device.gpu else ""
    return Manifest(
        job=plan.job,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        version=__version__,
        machine=Machine(name=platform.node(), cpu=cpu_name(), cores=os.cpu_count() or 1, gpu=gpu) if device else None,
        device=device.name if device else plan.settings.devices[0],
        settings=plan.settings,
        columns=tuple(plan.columns),
        files={path.name: digest for path, digest in plan.targets.files.items()},
    )


@contextlib.contextmanager
def opened(plan: Plan, device: Device | None) -> Iterator[tuple[RunFolder, Manifest]]:
    """A new or resumed run folder, which nobody else writes to meanwhile. A resumed one keeps its old manifest."""
    folder = RunFolder.new(plan.settings.out, plan.job)
    manifest = manifest_for(plan, device)
    resumed = plan.settings.resume and folder.has(names.MANIFEST)
    if not resumed:
        folder.require_empty()
    with folder.locked():
        if resumed:
            manifest = resuming.continued(folder.manifest(), manifest)
            folder.ledger()  # a damaged one is refused before anything is changed
            folder.reopen()
        else:
            folder.require_empty()
            folder.write(names.MANIFEST, manifest)
        try:
            yield folder, manifest
        except KeyboardInterrupt:
            with contextlib.suppress(TorchmatrixError):
                folder.write(names.REPORT, render("html", [load_findings(folder.path)]))
            plan.progress.tell(f"What was measured is in {folder.path}. To go on, add: --resume --out {folder.path}")
            raise


def carry_out(plan: Plan, work: Callable[[Session, list[Case]], None]) -> Done:
    device = _device(plan)
    with opened(plan, device) as (folder, manifest):
        session = Session(folder, plan.settings, device, plan.environments, plan.progress, plan.launcher)
        session.retry_failed_columns()
        ends = [plan.columns[0], plan.columns[-1]]
        plan.environments.announce(ends if plan.job == "bisect" else plan.columns)
        cases = _cases(plan, session)
        folder.write(names.MANIFEST, manifest)  # a resumed run is only now known to be the same one
        work(session, cases)
        session.record(Finished(session.out_of_budget))
        return finish(folder)


def finish(folder: RunFolder) -> Done:
    folder.write(names.RESULTS, results_of(folder.manifest(), folder.ledger()))
    findings = load_findings(folder.path)
    folder.write(names.REPORT, render("html", [findings]))
    if findings.explanation:
        folder.write(names.ISSUE, issue_markdown(findings))
        folder.write(names.REPRODUCER, findings.explanation.reproducer)
    return Done(folder, findings)


def _device(plan: Plan) -> Device:
    if len(plan.settings.devices) > 1 or plan.settings.executor != "local":
        raise InputError(f"{plan.job} measures on one device; only run can be spread over several")
    cpu_builds = any(column.recipe and column.recipe.torch.endswith("+cpu") for column in plan.columns)
    device = choose_device(plan.settings.devices[0], cpu_builds)
    if device.kind == "cuda" and not has_driver() and all(column.recipe for column in plan.columns):
        raise InputError(f"--device {device.name} needs a GPU, and this machine shows none; use --device cpu")
    return device


def _cases(plan: Plan, session: Session) -> list[Case]:
    cases = plan.targets.cases(lambda path: session.list_cases(plan.columns, path))
    resuming.require_same_cases(session.ledger, cases)
    # Ids are keys here, and are scrubbed only on their way into results.
    stored = scrubbed(Listed(tuple(cases))).cases
    session.record(
        Listed(tuple(replace(s, id=c.id, file=Path(c.file).name) for s, c in zip(stored, cases, strict=True)))
    )
    mine = share(cases, plan.settings.shard)
    session.record(Host(platform.node(), tuple(case.id for case in mine)))
    return mine
