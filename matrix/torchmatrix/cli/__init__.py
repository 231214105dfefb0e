"""The `torchmatrix` command. Each subcommand imports its job only when it runs, so that `--help` is quick."""

import signal
import sys
from typing import Any, NoReturn

import click

from torchmatrix import __version__
from torchmatrix.cli import audit, bisect, doctor, envs, explain, fix, init, listing, merge, report, run, sweep
from torchmatrix.errors import TorchmatrixError

INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TorchmatrixError as error:
            from torchmatrix.privacy import without_secrets

            click.echo(f"Error: {without_secrets(str(error))}", err=True)
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:  # Python's own status for it would be 1, which is the gate's
            click.echo(f"Error: {_logged(error)}", err=True)
            sys.exit(TorchmatrixError.exit_status)


def _logged(error: Exception) -> str:
    """Write an unexpected error's traceback to a file, and return one line about it."""
    import tempfile
    import traceback

    from torchmatrix.privacy import scrub

    said = " ".join(scrub(f"unexpected {type(error).__name__}: {error}").split())[:300]
    try:
        with tempfile.NamedTemporaryFile("w", prefix="torchmatrix-", suffix=".log", delete=False) as log:
            log.write(scrub("".join(traceback.format_exception(error))))
    except OSError:
        return said
    return f"{said}. Log: {log.name}"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def torchmatrix() -> None:
    """Find out what a PyTorch upgrade makes worse, by how much, in which release, and why.

    \b
    Example:
      torchmatrix run train.py --torch 2.1,2.4
      torchmatrix bisect train.py --good 2.1 --bad 2.4

    Exit status: 0 done; 1 --fail-on tripped; 2 bad input; 3 something failed, or the gate cannot tell;
    130 interrupted.
    """


for _command in (
    run.run,
    run.shard,
    bisect.bisect,
    explain.explain,
    fix.fix,
    sweep.sweep,
    audit.audit,
    report.report,
    merge.merge,
    listing.list_cases,
    envs.envs,
    doctor.doctor,
    init.init,
):
    torchmatrix.add_command(_command)


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    torchmatrix(prog_name="torchmatrix")
