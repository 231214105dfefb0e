"""`torchmatrix audit`."""

from pathlib import Path
from typing import Any

import click

from torchmatrix.cli import options


@click.command(short_help="Check whether a script's own timers tell the truth.")
@click.argument("script", required=False)
@options.of("audit", torch="Where to run it.  [default: current]")
def audit(script: str | None, config: Path | None, **flags: Any) -> None:
    """Run a script as written and with synchronization, and set its timers side by side.

    \b
    Example:
      torchmatrix audit train.py --args "--steps 100"
    """
    from torchmatrix.cli.outcome import conclude
    from torchmatrix.cli.progress import Bar
    from torchmatrix.jobs.audit import job

    settings = options.settings_from(
        "audit", (script,) if script else (), config, flags | {"torch_": flags["torch_"] or "current"}
    )
    conclude(job.audit(job.plan_audit(settings, Bar())), ())
