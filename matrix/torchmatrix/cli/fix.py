"""`torchmatrix fix`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Edit your code for a new release, and prove the patch.")
@click.argument("targets", nargs=-1, type=click.Path(readable=False), metavar="TARGET")
@click.option("--apply", "applies", is_flag=True, help="Also make the edits in your files.")
@options.of("fix", torch="The old release and the new one, as in 2.4.0,2.11.0.")
def fix(targets: tuple[str, ...], applies: bool, config: Path | None, **flags: Any) -> None:
    """Edit a private copy of your code until it runs and computes as before, and write upgrade.patch.

    The patched program on the new release is compared with the original on the old one.
    Exit status: 0 verified; 1 something remains.

    \b
    Example:
      torchmatrix fix train.py --torch 2.4.0,2.11.0
    """
    from torchmatrix.cli.outcome import conclude_fix
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.fix import job
    from torchmatrix.jobs.planning import plan_columns

    settings = options.settings_from("fix", targets, config, flags)
    conclude_fix(job.fix(plan_columns("fix", settings, Bar()), applies))
