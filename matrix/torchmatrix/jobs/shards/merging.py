"""`torchmatrix merge`: shards joined into one run, and judged again as a whole."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.jobs.launch import Done, finish
from torchmatrix.loading import quotes_of
from torchmatrix.model.records import MAIN, Described, Ended, Finished, Notice, Record
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.sharding import share
from torchmatrix.store import folder as names
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.manifest import Manifest
from torchmatrix.store.upgrade import upgraded_records


class Shard(NamedTuple):
    folder: RunFolder
    manifest: Manifest
    log: RunLog
    number: int
    of: int


def merge(paths: Sequence[Path], out: str, partial: bool) -> Done:
    shards = read_shards(paths)
    if (missing := _missing(shards)) and not partial:
        raise InputError(f"{missing}; measure what is missing, or pass --partial to merge the rest")
    folder = RunFolder.new(out, "run")
    folder.require_empty()
    with folder.locked():
        first = shards[0].manifest
        settings = replace(first.settings, shard=None, out=out)
        created = min(shard.manifest.created for shard in shards)
        return join(shards, folder, replace(first, settings=settings, created=created))


def read_shards(paths: Sequence[Path]) -> list[Shard]:
    shards = []
    for path in paths:
        folder = RunFolder(path)
        manifest = folder.manifest()
        if manifest.job not in ("run", "sweep") or manifest.settings.shard is None:
            raise InputError(f"{path} is not a shard of a run; make shards with run --shard I/N")
        shards.append(Shard(folder, manifest, folder.run_log(), *manifest.settings.shard))
    started = [shard for shard in shards if shard.log.cases] or shards
    for shard in shards:
        if cause := _mismatch(started[0], shard):
            raise InputError(f"{shard.folder.path} does not match {started[0].folder.path}: they differ in {cause}")
    for number, count in Counter(shard.number for shard in shards).items():
        if count > 1:
            where = " and ".join(str(shard.folder.path) for shard in shards if shard.number == number)
            raise InputError(f"shard {number}/{shards[0].of} is repeated: {where}")
    return sorted(shards, key=lambda shard: shard.number)


def join(shards: Sequence[Shard], folder: RunFolder, manifest: Manifest) -> Done:
    working = {name for shard in shards for name, info in shard.log.columns.items() if info.status == "ok"}
    records = [record for shard in shards for record in _records(shard, working)]
    machines = {(m.cpu, m.gpu) for shard in shards if (m := shard.manifest.machine)}
    if len(machines) > 1:
        records.append(Notice("The shards ran on unlike machines: ratios hold, but times of different cases do not."))
    if missing := _missing(shards):
        records.append(Notice(f"This run is incomplete: {missing}."))
    else:
        records.append(Finished(any(s.log.finished and s.log.finished.out_of_budget for s in shards)))
    for shard in shards:
        for name in ("logs", names.KEPT):
            if (shard.folder.path / name).is_dir():
                shutil.copytree(shard.folder.path / name, folder.path / name, dirs_exist_ok=True)
    device = next((s.manifest.device.partition(":")[0] for s in shards if s.manifest.machine), manifest.device)
    folder.write(names.MANIFEST, replace(manifest, device=device))
    folder.write(names.SAMPLES, "".join(msgspec.json.encode(record).decode() + "\n" for record in records))
    return finish(folder, lambda _: tuple(each for shard in shards for each in quotes_of(shard.folder)))


def _records(shard: Shard, working: set[str]) -> Iterator[Record]:
    """Yield a shard's records for the whole run. A column that failed in one shard alone costs only its cells there."""
    yield from (
        record for record in upgraded_records(shard.folder.records()) if not isinstance(record, Finished | Described)
    )
    for name, info in shard.log.columns.items():
        if info.status == "ok" or name not in working:
            yield Described(info)
            continue
        for case in share(shard.log.cases, (shard.number, shard.of)):
            yield Ended(stage=MAIN, case=case.id, column=name, status="failed", message=info.message, log=info.log)


def _missing(shards: Sequence[Shard]) -> str:
    count, given = shards[0].of, {shard.number: shard for shard in shards}
    return ", ".join(
        f"shard {number}/{count} is {'unfinished' if number in given else 'missing'}"
        for number in range(1, count + 1)
        if number not in given or given[number].log.finished is None
    )


def _mismatch(first: Shard, other: Shard) -> str:
    def facts(shard: Shard) -> dict[str, object]:
        manifest, settings = shard.manifest, shard.manifest.settings
        return {
            "their command": manifest.job,
            "the number of shards": shard.of,
            "their columns": [(column.id, column.env, column.threads) for column in manifest.columns],
            "their case files": sorted((Path(name).name, digest) for name, digest in manifest.files.items()),
            "their cases": sorted(case.id for case in shard.log.cases) or None,
            "--args": settings.args,
            "their steps": (settings.steps, settings.step),
            "their thresholds": (settings.threshold_percent, settings.thresholds_percent),
            "the kind of device": manifest.device.partition(":")[0] if manifest.machine else None,
            **{
                f"the build of column {name}": (info.build, info.commit)
                for name, info in shard.log.columns.items()
                if info.status == "ok"
            },
        }

    ours, theirs = facts(first), facts(other)
    return next((name for name, fact in ours.items() if fact is not None and theirs.get(name) not in (None, fact)), "")
