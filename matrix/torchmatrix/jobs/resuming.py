"""Decides whether a stored run may go on. New rounds are pooled with its own, so they must measure the same thing."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.options import declared
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.run_log import RunLog
from torchmatrix.privacy import lacks_secrets, without_typed_secrets
from torchmatrix.store.folder import MANIFEST, RunFolder
from torchmatrix.store.manifest import Manifest

# The settings from which the columns follow.
_OF_RELEASES = ("torch", "good", "bad", "among", "repeat")
_OF_ENVIRONMENTS = ("vary", "threads", "sources", "requirements", "project", "extras", "groups")


def folder_to_resume(out: str | None, job: str) -> Path:
    if out is not None:
        return Path(out).expanduser()
    runs = sorted(Path("reports").glob(f"*-{job}*/{MANIFEST}"), key=lambda path: path.stat().st_mtime)
    if not runs:
        raise InputError(f"there is no {job} under reports/ to resume; name its folder with --out")
    return runs[-1].parent


def stored_manifest(path: Path) -> Manifest | None:
    """Return a run's manifest; None for one that was killed before it had written anything."""
    folder = RunFolder(path)
    return folder.manifest() if folder.has(MANIFEST) else None


def stored_columns(settings: Settings) -> Sequence[Column]:
    """Return a resumed run's columns if they are asked for in the same words, even if `latest` has moved since."""
    stored = stored_manifest(Path(settings.out).expanduser()) if settings.resume and settings.out else None
    if stored is None or lacks_secrets(stored.columns):
        return ()
    is_same = all(getattr(stored.settings, name) == getattr(settings, name) for name in _OF_RELEASES + _OF_ENVIRONMENTS)
    return stored.columns if is_same else ()


def continued(stored: Manifest, new: Manifest) -> Manifest:
    settings, columns = without_typed_secrets((stored.settings, stored.columns))  # a folder of format 1 may hold some
    if cause := _difference(replace(stored, settings=settings, columns=columns), new):
        raise InputError(f"cannot resume: {cause}. Start a new run with another --out")
    return replace(new, created=stored.created, any_node=stored.any_node)


def _difference(stored: Manifest, new: Manifest) -> str:
    if stored.job != new.job:
        return f"the folder holds a {stored.job}, not a {new.job}"
    if stored.columns != new.columns:
        before, now = (", ".join(column.id for column in manifest.columns) for manifest in (stored, new))
        return f"the columns changed from {before} to {now}" if before != now else "the columns' settings changed"
    # A project may move as a whole, and the command may be given from another folder, but not both.
    if stored.place and not any(before == now for before, now in zip(stored.place, new.place, strict=True)):
        return f"the cases were in {stored.place[0]}, and now are in {new.place[0]}"
    files = new.files if stored.place else {Path(name).name: digest for name, digest in new.files.items()}
    for name in sorted(stored.files | files):
        if stored.files.get(name) != files.get(name):
            what = "edited" if name in stored.files and name in files else "added or removed"
            return f"the cases changed: {name} was {what}"
    for each in declared(Settings).values():
        if each.option.fixed and each.value_in(stored.settings) != each.value_in(new.settings):
            return f"{each.option.flag} changed"
    if stored.machine is None or new.machine is None:
        return "" if stored.settings.devices == new.settings.devices else "--device changed"
    if stored.device != new.device:
        return f"the device changed from {stored.device} to {new.device}"
    # A cluster may restart a shard on another node of the same kind.
    machine = replace(new.machine, name=stored.machine.name) if stored.any_node else new.machine
    if stored.machine != machine:
        before, now = (f"{m.name} ({m.cpu}, {m.cores} cores, {m.gpu or 'no GPU'})" for m in (stored.machine, machine))
        return f"the host changed from {before} to {now}"
    return ""


def require_same_cases(log: RunLog, cases: Sequence[Case]) -> None:
    changed = {case.id for case in log.cases} ^ {case.id for case in cases}
    if log.stages and changed:
        raise InputError(f"cannot resume: the cases changed; {min(changed)} was added or removed")
