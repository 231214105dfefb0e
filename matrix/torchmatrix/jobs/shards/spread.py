"""Spreads a run's cases over local GPUs or a cluster. Both sides of a comparison stay on one device."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.errors import BuildError, InputError
from torchmatrix.jobs.handover import handing_over
from torchmatrix.jobs.launch import Done, manifest_for, opened
from torchmatrix.jobs.planning import Plan
from torchmatrix.jobs.shards.executors import SHARD_LOG, Executor, LocalExecutor, SlurmExecutor
from torchmatrix.jobs.shards.merging import join, read_shards
from torchmatrix.measure.devices import choose_device
from torchmatrix.measure.progress import Progress
from torchmatrix.privacy import without_typed_secrets
from torchmatrix.store import folder as names
from torchmatrix.store.folder import RunFolder

_ATTEMPTS = 4


def is_spread(settings: Settings) -> bool:
    return settings.executor == "slurm" or len(settings.devices) > 1


def spread(plan: Plan) -> Done:
    executor, devices = _executor(plan.settings)
    with opened(plan, None) as (folder, manifest), contextlib.ExitStack() as held:
        _build_once(plan, folder, held)
        shards = _prepare_shards(plan, folder, devices)
        with contextlib.closing(executor), handing_over(plan.settings, plan.columns):
            _see_through(plan.progress, executor, shards)
        return join(read_shards([shard.path for shard in shards]), folder, manifest)


def time_left_s(ends_s: Sequence[float], shards: int, spent_s: float) -> float | None:
    """Return the time left at the rate at which shards have ended. None before the first, and once it has passed."""
    left_s = ends_s[-1] * shards / len(ends_s) - spent_s if ends_s else 0
    return left_s if left_s > 0 else None


def _executor(settings: Settings) -> tuple[Executor, Sequence[str]]:
    """Return the executor, and each shard's device."""
    if settings.shard:
        raise InputError("--shard measures one share by hand; leave it out with several devices or --executor slurm")
    if settings.executor == "local":
        for device in settings.devices:
            choose_device(device)
        return LocalExecutor(), settings.devices
    if len(settings.devices) > 1:
        raise InputError("with --executor slurm each job has one device; use --device cuda and --slurm-gpus 1")
    return SlurmExecutor(settings.slurm), settings.devices * settings.slurm.shards


def _build_once(plan: Plan, folder: RunFolder, held: contextlib.ExitStack) -> None:
    """Build the environments here, where the index can be reached. They are held until the last shard has ended."""
    if not plan.environments.fit(plan.columns):
        raise InputError("shards need all their environments at once, and these do not fit; raise --cache-cap")
    plan.environments.announce(plan.columns)
    for column in plan.columns:
        try:
            held.enter_context(plan.environments.use(column, folder.log(column.id, "build")))
        except BuildError as error:
            plan.progress.tell(f"{column.id} is left out: {error}")


def _prepare_shards(plan: Plan, folder: RunFolder, devices: Sequence[str]) -> list[RunFolder]:
    """Create the shards' folders. Each gets the resolved columns, so `latest` means the same in all."""
    shards = []
    for number, device in enumerate(devices, 1):
        path = (folder.path / "shards" / f"{number}-of-{len(devices)}").absolute()
        shard = RunFolder.new(str(path), "run")
        settings = replace(
            plan.settings,
            out=str(path),
            resume=True,
            shard=(number, len(devices)),
            devices=(device,),
            executor="local",
            sources=replace(plan.settings.sources, offline=True),
        )
        if not shard.has(names.MANIFEST):
            manifest = manifest_for(plan._replace(settings=settings), None)
            shard.write(names.MANIFEST, replace(manifest, any_node=plan.settings.executor == "slurm"))
        elif (finished := shard.run_log().finished) and finished.out_of_budget:
            shard.write(names.MANIFEST, replace(shard.manifest(), settings=without_typed_secrets(settings)))
            shard.drop_results()
        shards.append(shard)
    return shards


def _see_through(progress: Progress, executor: Executor, shards: Sequence[RunFolder]) -> None:
    """Run the shards to their ends. One that ends without results, as when it is pre-empted, goes on again."""
    attempts: Counter[Path] = Counter()
    began, ends_s = time.monotonic(), list[float]()
    while True:
        active = executor.active()
        unfinished = [shard.path for shard in shards if shard.path in active or not shard.has(names.RESULTS)]
        idle = [path for path in unfinished if path not in active and attempts[path] < _ATTEMPTS]
        if not idle and not active:
            break
        for path in (path for path in idle if attempts[path]):
            progress.tell(f"Shard {path.name} was lost; it goes on from where it stopped.")
        if idle:
            executor.start({path: [sys.executable, "-m", "torchmatrix", "shard", str(path)] for path in idle})
            attempts.update(idle)
        done, spent_s = len(shards) - len(unfinished), time.monotonic() - began
        ends_s += [spent_s] * (done - len(ends_s))
        progress.update(f"{done} of {len(shards)} shards done", spent_s, time_left_s(ends_s, len(shards), spent_s))
        time.sleep(executor.poll_s)
    for path in unfinished:
        progress.tell(f"Shard {path.name} failed {_ATTEMPTS} times; see {path / SHARD_LOG}")
    progress.pause()
