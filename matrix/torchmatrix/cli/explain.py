"""`torchmatrix explain`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Say what changed between two releases.")
@click.argument("targets", nargs=-1, type=click.Path(readable=False), metavar="TARGET")
@options.of("explain")
def explain(targets: tuple[str, ...], config: Path | None, **flags: Any) -> None:
    """Find the module, line and call behind a gap, and write reproducer.py and issue.md.

    \b
    Example:
      torchmatrix explain train.py --torch 2.1.2,2.2.0
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.explain import job
    from torchmatrix.jobs.planning import plan_columns

    settings = options.settings_from("explain", targets, config, flags)
    conclude(job.explain(plan_columns("explain", settings, Bar())), settings.fail_on, settings.verbose)
