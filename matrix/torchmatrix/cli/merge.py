"""`torchmatrix merge`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Join shards into one run.")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=click.Path(path_type=Path))
@click.option("--out", required=True, metavar="DIR", help="The new run folder.")
@click.option("--partial", is_flag=True, help="Merge even though shards are missing.")
@options.of("merge")
def merge(runs: tuple[Path, ...], out: str, partial: bool, config: Path | None, **flags: Any) -> None:
    """Join the runs of --shard 1/N to N/N, and judge them again as one.

    \b
    Example:
      torchmatrix merge shard-1 shard-2 --out whole
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.jobs.shards import merging

    settings = options.settings_from("run", (), config, flags)
    conclude(merging.merge(runs, out, partial), settings.fail_on, settings.verbose)
