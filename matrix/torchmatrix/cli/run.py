"""`torchmatrix run`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Compare releases on cases or scripts, and write a report.")
@click.argument("targets", nargs=-1, type=click.Path(readable=False), metavar="[TARGET]...")
@options.of("run")
def run(targets: tuple[str, ...], config: Path | None, **flags: Any) -> None:
    """Compare columns (by default torch 1.13.0 and 2.4.0) and write a report.

    A TARGET is a script, a notebook, pytest's tests, asv.conf.json, a case file, a folder, file.py::function or a
    built-in case. A long program is stopped early, and compared by its steps.
    Without one, the built-in suite runs. Several GPUs (--device cuda:0,cuda:1) share the cases.

    \b
    Example:
      torchmatrix run train.py --torch 2.1,2.4 --args "--epochs 1"
      torchmatrix run tests/test_speed.py --project . --torch 2.4.0 --vary git=main,HEAD
      torchmatrix run matmul --torch 2.0..2.8 --threads 1
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.compare import compare
    from torchmatrix.jobs.planning import plan_columns
    from torchmatrix.jobs.shards.spread import is_spread, spread

    settings = options.settings_from("run", targets, config, flags)
    plan = plan_columns("run", settings, Bar())
    conclude(spread(plan) if is_spread(settings) else compare(plan), settings.fail_on, settings.verbose)


@click.command(hidden=True)
@click.argument("folder", type=click.Path(path_type=Path))
def shard(folder: Path) -> None:
    """Measure, or go on with, a shard that `run` or `sweep` has prepared for a GPU or a cluster's node."""
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.compare import compare
    from torchmatrix.jobs.handover import with_handed_secrets
    from torchmatrix.jobs.planning import plan_columns
    from torchmatrix.jobs.sweep.job import plan_sweep, sweep
    from torchmatrix.store.folder import RunFolder

    manifest = RunFolder(folder).manifest()
    settings = with_handed_secrets(manifest.settings)
    if manifest.job == "sweep":
        sweep(plan_sweep(settings, Bar()))
    else:
        compare(plan_columns("run", settings, Bar()))
