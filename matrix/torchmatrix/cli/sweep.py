"""`torchmatrix sweep`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Find which of torch's operators each release made slower.")
@click.option("--list", "only_list", is_flag=True, help="List the cases with their code, and measure nothing.")
@options.of("sweep", threads="Threads in each worker.", tag="Only this family of operators, such as reduction.")
def sweep(only_list: bool, config: Path | None, **flags: Any) -> None:
    """Screen thousands of operator cases in neighbouring columns, confirm the suspects, and write an atlas.

    \b
    Example:
      torchmatrix sweep --torch 2.1.2,2.4.0
      torchmatrix sweep --torch 2.4..2.8 -k conv
      torchmatrix sweep --torch 2.1.2,2.4.0,2.8.0 --like train.py
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.shards.spread import is_spread, spread
    from torchmatrix.jobs.sweep import job

    settings = options.settings_from("sweep", (), config, flags)
    if only_list:
        for case in job.listed(settings):
            click.echo(f"{case.id}  {case.tags[0]}  {'; '.join(filter(None, case.args))}")
        return
    plan = job.plan_sweep(settings, Bar())
    conclude(spread(plan) if is_spread(settings) else job.sweep(plan), settings.fail_on, settings.verbose)
