"""`torchmatrix report`."""

from pathlib import Path

import click

from torchmatrix.errors import InputError

_BY_SUFFIX = {".html": "html", ".md": "md", ".csv": "csv", ".json": "json", ".xml": "junit"}


@click.command(short_help="Rebuild a run's report, or export it.")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "chosen",
    type=click.Choice(list(_BY_SUFFIX.values()), case_sensitive=False),
    help="[default: by --out's ending, or html]",
)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Where to write it; - prints it.")
def report(runs: tuple[Path, ...], chosen: str | None, out: Path | None) -> None:
    """Render stored runs. Several runs give each paired ratio's history.

    Without --out, HTML goes to the run's report.html (history.html here for several) and the rest is printed.

    \b
    Example:
      torchmatrix report reports/example --format md
    """
    from torchmatrix.loading import load_findings, run_folder
    from torchmatrix.report.formats import render
    from torchmatrix.store import folder as names

    chosen = chosen or _BY_SUFFIX.get(out.suffix.lower() if out else "", "html")
    text = render(chosen, [load_findings(run) for run in runs])
    if out is None and chosen == "html":
        out = run_folder(runs[0]).path / names.REPORT if len(runs) == 1 else Path("history.html")
    if out is None or str(out) == "-":
        click.echo(text.encode(errors="backslashreplace"), nl=False)
        return
    if out.name in names.DATA and out.exists() and (out.parent / names.MANIFEST).exists():
        raise InputError(f"{out} holds a run's own data and is never overwritten; choose another --out")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    click.echo(f"Report: {out.absolute()}")
