"""Opens a run folder's findings, working them out from its samples if the run never wrote them."""

import re
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.analysis.sweep.summary import sweep_of
from torchmatrix.config.rerun import rerun_flags
from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import COUNTED, TIME
from torchmatrix.model.findings import Audit, Findings, Quote, Quotes
from torchmatrix.model.fix import Fix
from torchmatrix.model.results import Results
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.sweep import Sweep
from torchmatrix.privacy import scrubbed
from torchmatrix.questions.results import answered, summarize
from torchmatrix.store import folder as names
from torchmatrix.store.folder import DamagedFile, RunFolder
from torchmatrix.store.manifest import Manifest


def load_findings(path: Path) -> Findings:
    folder = run_folder(path)
    results = _results(folder)
    return Findings(
        name=folder.path.resolve().name,
        results=results,
        sweep=_sweep(folder) if results.job == "sweep" else None,
        bisection=folder.bisection() if folder.has(names.BISECTION) else None,
        explanation=folder.explanation() if folder.has(names.EXPLANATION) else None,
        audit=folder.read(names.AUDIT, Audit) if folder.has(names.AUDIT) else None,
        fix=folder.read(names.FIX, Fix) if folder.has(names.FIX) else None,
        quotes=quotes_of(folder),
    )


def quotes_of(folder: RunFolder) -> tuple[Quote, ...]:
    return folder.read(names.QUOTES, Quotes).quotes if folder.has(names.QUOTES) else ()


def _results(folder: RunFolder) -> Results:
    remarks = []
    if folder.has(names.RESULTS) or not folder.has(names.MANIFEST):
        try:
            stored = folder.results()
            return stored if stored.answers else answered(stored)
        except DamagedFile:
            if not (folder.has(names.MANIFEST) and folder.has(names.SAMPLES)):
                raise
            remarks.append(f"{names.RESULTS} is damaged, so the results were worked out again from {names.SAMPLES}.")
    results = results_of(folder.manifest(), folder.run_log())
    return replace(results, warnings=(*results.warnings, *remarks))


def _sweep(folder: RunFolder) -> Sweep:
    try:
        if folder.has(names.SWEEP):
            return folder.read(names.SWEEP, Sweep)
    except DamagedFile:
        if not folder.has(names.SAMPLES):
            raise
    manifest = folder.manifest()
    return scrubbed(sweep_of(folder.run_log(), manifest.settings, [c.id for c in manifest.columns], manifest.device))


def run_folder(path: Path) -> RunFolder:
    """Return the folder of a run that is named by it, by its report or by its results."""
    return RunFolder(path.parent if path.name in (names.RESULTS, names.REPORT) else path)


def _as_asked(manifest: Manifest) -> Settings:
    """Return the settings, in which a bisection asks one question."""
    sought = manifest.settings.sought
    return (
        replace(manifest.settings, only=(sought if sought in COUNTED else TIME,))
        if manifest.job == "bisect"
        else manifest.settings
    )


def results_of(manifest: Manifest, log: RunLog) -> Results:
    results = summarize(log, _as_asked(manifest), manifest.columns, manifest.device, manifest.job)
    specs = [column.spec for column in manifest.columns if any(c.id == column.id for c in results.columns)]
    settings = manifest.settings
    if settings.devices != ("auto",):
        settings = replace(settings, devices=(manifest.device,))  # one of them, where the run was spread over several
    if commits := [column.project.commit[:12] or "." for column in manifest.columns if column.project]:
        # A branch may have moved by the time that the command is given again.
        exact = f"git={','.join(dict.fromkeys(commits))}"
        settings = replace(settings, vary=tuple(exact if re.match(r"(?i)\s*git\s*=", v) else v for v in settings.vary))
    results = replace(
        results,
        job=manifest.job,
        created=manifest.created,
        version=manifest.version,
        options=tuple(rerun_flags(settings)),
        specs=tuple(dict.fromkeys(specs) if manifest.settings.vary else specs),
    )
    return scrubbed(results)
