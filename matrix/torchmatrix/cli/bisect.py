"""`torchmatrix bisect`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options
from torchmatrix.cli.options import flag, switch


@click.command(short_help="Find the release that made it slower.")
@click.argument("targets", nargs=-1, metavar="TARGET")
@flag("--good", "SPEC", "A release without the change.")
@flag("--bad", "SPEC", "A release with it.")
@flag("--among", "SPEC,...", "The candidates.  [default: every release between]", multiple=True)
@flag("--for", "WHAT", "slowdown, speedup, result, memory or cliff.  [default: slowdown]")
@flag("--part", "NAME", "A phase, a script's timer, first or later.  [default: total]")
@switch("--explain/--no-explain", "Explain the largest step that is found.  [default: explain]")
@switch("--experiments/--no-experiments", "Try settings that may close the gap.  [default: experiments]")
@options.selection
@options.measuring
def bisect(targets: tuple[str, ...], config: Path | None, **flags: Any) -> None:
    """Prove that two releases differ, then find each release between them that made a step.

    \b
    Example:
      torchmatrix bisect train.py --good 1.13.0 --bad 2.4.0
      torchmatrix bisect cases.py::dot --good 2.0 --bad latest --for result
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs import bisection

    settings = options.settings_from("bisect", targets, config, flags)
    conclude(bisection.bisect(bisection.plan_candidates(settings, Bar())), settings.fail_on)
