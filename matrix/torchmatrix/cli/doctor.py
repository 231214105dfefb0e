"""`torchmatrix doctor`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Check this machine, and measure its noise.")
@options.of("doctor", torch="The column to measure with.  [default: current, or a ready environment]")
def doctor(config: Path | None, **flags: Any) -> None:
    """Show the Pythons, disk, index and GPU, and the noise floor of a column against itself. Changes no setting.

    \b
    Example:
      torchmatrix doctor --torch 2.4.0 --threads 1
    """
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.doctor import check_up
    from torchmatrix.privacy import without_secrets

    settings = options.settings_from("run", (), config, flags)
    for label, text in check_up(settings, next(iter(flags["torch_"]), None), Bar()):
        click.echo(without_secrets(f"{label:12} {text}"))
