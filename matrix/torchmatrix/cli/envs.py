"""`torchmatrix envs`: see and free the cached environments."""

from pathlib import Path

import click

from torchmatrix.cli import options


@click.group()
def envs() -> None:
    """List or remove the cached environments.

    \b
    Example:
      torchmatrix envs list
    """


@envs.command("list")
@options.CONFIG
def list_environments(config: Path | None) -> None:
    """Show each environment with its size on disk.

    Environments share files, so removing one frees only its unshared size.

    \b
    Example:
      torchmatrix envs list
    """
    from tabulate import tabulate

    from torchmatrix.config import load_settings
    from torchmatrix.envs.cache import pruning

    rows, totals = pruning.listing(load_settings({}, config).sources.cache_cap_bytes)
    click.echo(tabulate(rows, pruning.HEADINGS, disable_numparse=True) if rows else "No environments yet.")
    click.echo(totals)


@envs.command()
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--all", "everything", is_flag=True, help="Remove every environment that is not in use.")
@click.option("--cap", metavar="SIZE", help="Shrink the cache to this size, such as 20GB, not to the configured cap.")
@options.CONFIG
def prune(dry_run: bool, everything: bool, cap: str | None, config: Path | None) -> None:
    """Free space: unfinished environments, unused downloads, and the longest unused environments above the cap.

    \b
    Example:
      torchmatrix envs prune --cap 20GB --dry-run
    """
    from torchmatrix.config import load_settings
    from torchmatrix.config.values import size_bytes
    from torchmatrix.envs.cache import pruning

    cap_bytes = load_settings({}, config).sources.cache_cap_bytes if cap is None else size_bytes(cap)
    pruning.prune(cap_bytes, click.echo, everything=everything, dry_run=dry_run)
