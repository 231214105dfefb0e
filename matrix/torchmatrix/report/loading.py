"""Opens a run folder's findings, working them out from its samples if the run never wrote them."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.model.findings import Audit, Bisection, Explanation, Findings
from torchmatrix.model.ledger import Ledger
from torchmatrix.model.results import Results
from torchmatrix.privacy import HIDDEN, is_secret, scrubbed
from torchmatrix.stats.summary import summarize
from torchmatrix.store import folder as names
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.manifest import Manifest


def load_findings(path: Path) -> Findings:
    folder = run_folder(path)
    if folder.has(names.RESULTS) or not folder.has(names.MANIFEST):
        results = folder.read(names.RESULTS, Results)
    else:
        results = results_of(folder.manifest(), folder.ledger())
    return Findings(
        name=folder.path.resolve().name,
        results=results,
        bisection=folder.read(names.BISECTION, Bisection) if folder.has(names.BISECTION) else None,
        explanation=folder.read(names.EXPLANATION, Explanation) if folder.has(names.EXPLANATION) else None,
        audit=folder.read(names.AUDIT, Audit) if folder.has(names.AUDIT) else None,
    )


def run_folder(path: Path) -> RunFolder:
    """A run may also be named by its report or its results."""
    return RunFolder(path.parent if path.name in (names.RESULTS, names.REPORT) else path)


def results_of(manifest: Manifest, ledger: Ledger) -> Results:
    results = summarize(ledger, manifest.settings, manifest.columns, manifest.device, manifest.job == "bisect")
    specs = [column.spec for column in manifest.columns if any(c.id == column.id for c in results.columns)]
    results = replace(
        results,
        job=manifest.job,
        created=manifest.created,
        version=manifest.version,
        options=_options(manifest.settings, manifest.device),
        specs=tuple(dict.fromkeys(specs) if manifest.settings.vary else specs),
    )
    return scrubbed(results)


def _options(settings: Settings, device: str) -> tuple[str, ...]:
    flags = [
        ("--device", device if settings.devices != Settings().devices else None),
        ("--threads", settings.threads),
        ("--threshold", f"{settings.threshold:g}" if settings.threshold != Settings().threshold else None),
        ("--args", shlex.join(settings.args)),
        ("--backend", settings.sources.backend),
        ("--python", settings.sources.python),
        *(("--with", package) for package in settings.sources.packages),
        *(("--requirements", path) for path in settings.requirements),
        *(("--vary", _without_secret(axis)) for axis in settings.vary),
    ]
    return tuple(word for flag, value in flags if value for word in (flag, str(value)))


def _without_secret(axis: str) -> str:
    key = axis.partition("=")[0]
    return f"{key}={HIDDEN}" if is_secret(key.removeprefix("env.")) else axis
