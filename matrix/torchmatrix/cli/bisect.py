"""`torchmatrix bisect`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Find the release that made it slower.")
@click.argument("targets", nargs=-1, type=click.Path(readable=False), metavar="TARGET")
@options.of("bisect")
def bisect(targets: tuple[str, ...], config: Path | None, **flags: Any) -> None:
    """Prove that two releases differ, then find each release between them that made a step.

    \b
    Example:
      torchmatrix bisect train.py --good 1.13.0 --bad 2.4.0
      torchmatrix bisect cases.py::dot --good 2.0 --bad latest --for result
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.bisect import job

    settings = options.settings_from("bisect", targets, config, flags)
    plan = job.plan_candidates(settings, Bar(), is_told=bool(flags["for_"] or settings.resume))
    conclude(job.bisect(plan), settings.fail_on, settings.verbose)
