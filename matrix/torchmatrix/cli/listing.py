"""`torchmatrix list`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command("list", short_help="List cases without running them.")
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.of("list", torch="A ready column that can import files whose parameters are computed.")
def list_cases(targets: tuple[str, ...], config: Path | None, **flags: Any) -> None:
    """List the cases that `run` would measure, with their tags and what they need.

    \b
    Example:
      torchmatrix list --tag symptom
    """
    from torchmatrix.jobs.listing import list_targets
    from torchmatrix.stats.sharding import share

    settings = options.settings_from("run", targets, config, flags)
    cases = share(list_targets(settings), settings.shard)
    width = min(60, max((len(case.id) for case in cases), default=0))
    for case in cases:
        needs = [*case.requires, *(["/".join(case.devices)] if case.devices else [])]
        words = [f"{case.kind:8}", ",".join(case.tags), f"(needs {', '.join(needs)})" if needs else "", *case.notes]
        click.echo(f"{case.id:{width}}  {'  '.join(filter(None, words))}".rstrip())
