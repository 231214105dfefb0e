"""`torchmatrix init`."""

from pathlib import Path

import click

from torchmatrix.errors import InputError

_STARTERS = ("torchmatrix.toml", "my_cases.py")


@click.command(short_help="Write a starter case file and configuration.")
@click.argument("folder", default=".", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Write torchmatrix.toml and my_cases.py, which run as they are. Nothing is overwritten.

    \b
    Example:
      torchmatrix init && torchmatrix run
    """
    from torchmatrix.resources import shipped

    for name in _STARTERS:
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists and is never overwritten; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _STARTERS:
            (folder / name).write_bytes((shipped("templates") / "starter" / name).read_bytes())
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(f"Wrote {' and '.join(str(folder / name) for name in _STARTERS)}. Next: torchmatrix run")
