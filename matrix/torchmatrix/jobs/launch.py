"""Opens and closes a run: the steps that every measuring job begins and ends with."""

import contextlib
import hashlib
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from torchmatrix import __version__
from torchmatrix.analysis.pair import Pair
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.jobs import quoting, resuming
from torchmatrix.jobs.planning import Plan
from torchmatrix.loading import load_findings, results_of
from torchmatrix.measure.budget import Budget
from torchmatrix.measure.devices import Device, choose_device, has_driver, unseen_gpu
from torchmatrix.measure.gpus import visible_gpus
from torchmatrix.measure.lab import WorkersLab
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.measuring import Measurer
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.scheduler import Scheduler
from torchmatrix.measure.workers.generation import Conditions, Preloading, Workers
from torchmatrix.measure.workers.rights import Rights, rights_of
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Findings, Quote, Quotes
from torchmatrix.model.records import Finished, Host, Listed
from torchmatrix.portable.cpu import cpu_name
from torchmatrix.privacy import scrub, scrubbed, without_typed_secrets
from torchmatrix.questions.base import Lab
from torchmatrix.report.content.answers import so_far
from torchmatrix.report.export.issue import has_finding, issue_markdown
from torchmatrix.report.formats import render
from torchmatrix.stats.sharding import share
from torchmatrix.store import folder as names
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.manifest import Machine, Manifest

T = TypeVar("T")


class OpenRun(NamedTuple):
    """The parts of a run in progress. A job hands each of its steps those that it needs."""

    folder: RunFolder
    device: Device
    log: OpenLog
    budget: Budget
    pool: ColumnPool
    scheduler: Scheduler
    measurer: Measurer
    progress: Progress

    def lab_on(self, workers: Workers) -> Lab:
        return WorkersLab(workers, self.log, self.budget, self.progress)

    def with_lab(self, pair: Pair, work: Callable[[Lab], T]) -> T | None:
        """Do untimed work on new workers of a pair. Return None where the budget ends, or a column fails."""
        return self.pool.with_workers(self.measurer.columns(pair), lambda workers: work(self.lab_on(workers)))


class Done(NamedTuple):
    folder: RunFolder
    findings: Findings


def manifest_for(plan: Plan, device: Device | None) -> Manifest:
    """Return what a run sets out to do. One that starts elsewhere has no device yet."""
    gpu = device.gpu.name if device and device.gpu else ""
    common = Path(os.path.commonpath([path.parent for path in plan.targets.files] or [Path.cwd()]))
    return Manifest(
        job=plan.job,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        version=__version__,
        machine=Machine(name=platform.node(), cpu=cpu_name(), cores=os.cpu_count() or 1, gpu=gpu) if device else None,
        device=device.name if device else plan.settings.devices[0],
        settings=without_typed_secrets(plan.settings),
        columns=without_typed_secrets(tuple(plan.columns)),
        files={str(path.relative_to(common)): digest for path, digest in plan.targets.files.items()},
        place=(scrub(os.path.relpath(common)), hashlib.sha256(os.fsencode(common.resolve())).hexdigest()[:16]),
    )


@contextlib.contextmanager
def opened(plan: Plan, device: Device | None) -> Iterator[tuple[RunFolder, Manifest]]:
    """Open a new or resumed run folder, and keep other writers out. A resumed one keeps its old manifest."""
    folder = RunFolder.new(plan.settings.out, plan.job)
    manifest = manifest_for(plan, device)
    resumed = plan.settings.resume and folder.has(names.MANIFEST)
    if not resumed:
        folder.require_empty()
    with folder.locked():
        if resumed:
            manifest = resuming.continued(folder.manifest(), manifest)
            if folder.has(names.RESULTS) and not folder.run_log().cases:
                raise InputError(f"cannot resume: {folder.path} has results but no {names.SAMPLES} to add to")
            folder.reopen()
        else:
            folder.require_empty()
            folder.write(names.MANIFEST, manifest)
        try:
            yield folder, manifest
        except KeyboardInterrupt:
            with contextlib.suppress(TorchmatrixError):
                folder.write(names.REPORT, render("html", [findings := load_findings(folder.path)]))
                for line in so_far(findings):
                    plan.progress.tell(line)
            going_on = f" To go on, add: --resume --out {folder.path}" * (plan.job != "fix")
            plan.progress.tell(f"What was measured is in {folder.path}.{going_on}")
            raise


def carry_out(plan: Plan, work: Callable[[OpenRun, list[Case]], None]) -> Done:
    """Open the run, list its cases, do a job's work on them, and write the results."""
    device = _device(plan)
    with opened(plan, device) as (folder, manifest), rights_of(plan.settings, plan.targets.are_built_in) as rights:
        run = _open_run(plan, folder, device, rights)
        columns = [plan.columns[0], plan.columns[-1]] if plan.job == "bisect" else plan.columns
        plan.environments.announce(columns)
        cases = plan.targets.cases(partial(run.pool.list_cases, columns))
        mine = _record_cases(run.log, cases, plan.settings.shard)
        folder.write(names.MANIFEST, manifest)  # a resumed run is only now known to be the same one
        work(run, mine)
        run.log.record(Finished(run.budget.ran_out))
        return finish(folder, partial(quoting.quotes, cases))


def finish(folder: RunFolder, quote: Callable[[Findings], tuple[Quote, ...]]) -> Done:
    folder.write(names.RESULTS, results_of(folder.manifest(), folder.run_log()))
    (folder.path / names.SWEEP).unlink(missing_ok=True)  # so that it is worked out from the samples
    findings = load_findings(folder.path)
    findings = replace(findings, quotes=quote(findings))
    if findings.quotes or folder.has(names.QUOTES):
        folder.write(names.QUOTES, Quotes(quotes=findings.quotes))
    if findings.sweep:
        folder.write(names.SWEEP, findings.sweep)
    folder.write(names.REPORT, render("html", [findings]))
    if has_finding(findings):
        folder.write(names.ISSUE, issue_markdown(findings))
    if findings.explanation and findings.explanation.reproducer:
        for question, text in {"": findings.explanation.reproducer, **findings.explanation.reproducers}.items():
            folder.write(names.reproducer_file(question), text)
    return Done(folder, findings)


def _device(plan: Plan) -> Device:
    if len(plan.settings.devices) > 1 or plan.settings.executor != "local":
        raise InputError(f"{plan.job} measures on one device; only run and sweep can be spread over several")
    cpu_builds = any(column.recipe and column.recipe.is_for_cpu for column in plan.columns)
    takes_all = not plan.settings.nproc and any(case.starts_ranks for case in plan.targets.known_cases)
    device = choose_device(plan.settings.devices[0], cpu_builds, plan.settings.nproc or 1, takes_all)
    if device.kind == "cuda" and not has_driver() and all(column.recipe for column in plan.columns):
        raise InputError(f"--device {device.name} needs a GPU, and this machine shows none; use --device cpu")
    return device


def _open_run(plan: Plan, folder: RunFolder, device: Device, rights: Rights) -> OpenRun:
    log, budget = OpenLog(folder, device.kind), Budget(plan.settings.budget_s)
    if plan.settings.devices == ("auto",) and not visible_gpus() and (unseen := unseen_gpu()):
        plan.progress.tell(unseen)
        log.notice(unseen)
    conditions = Conditions(
        plan.launcher, device, plan.settings.timeout_s, budget, folder, rights, Preloading(), log.note_ending
    )
    pool = ColumnPool(plan.environments, conditions, log, plan.progress, plan.settings.memory_cap_bytes)
    scheduler = Scheduler(pool, budget, plan.progress)
    return OpenRun(
        folder, device, log, budget, pool, scheduler, Measurer(log, pool, scheduler, plan.columns), plan.progress
    )


def _record_cases(log: OpenLog, cases: Sequence[Case], shard: tuple[int, int] | None) -> list[Case]:
    """Record all cases, and return those that this shard measures."""
    resuming.require_same_cases(log, cases)
    # Ids are keys here, and are scrubbed only on their way into results.
    stored = scrubbed(Listed(tuple(cases))).cases
    log.record(Listed(tuple(replace(s, id=c.id, file=Path(c.file).name) for s, c in zip(stored, cases, strict=True))))
    mine = share(cases, shard)
    log.record(Host(platform.node(), tuple(case.id for case in mine)))
    return mine
