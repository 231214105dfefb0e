"""The flags that commands share. Their values stay text here; `config` reads them as it reads a file's."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from torchmatrix.config.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]


def flag(name: str, metavar: str, text: str, multiple: bool = False) -> Decorator[Any]:
    return click.option(name, _parameter(name), metavar=metavar, help=text, multiple=multiple)


def switch(name: str, text: str) -> Decorator[Any]:
    return click.option(name, _parameter(name.partition("/")[0]), is_flag=True, default=None, help=text)


def _parameter(name: str) -> str:
    return name.lstrip("-").replace("-", "_") + "_"  # `with` and `for` are keywords


def _all(*decorators: Decorator[Any]) -> Decorator[Any]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


config: Decorator[Any] = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="[default: torchmatrix.toml or pyproject.toml]"
)
torch: Decorator[Any] = flag(
    "--torch",
    "SPEC,...",
    "2.4.0, 2.4, latest, 2.0..2.4, current, a path, conda:2.4.0, 2.4.0+cu118 or nightly. The first is the baseline.",
    multiple=True,
)
selection: Decorator[Any] = _all(
    flag("-k", "TEXT", "Only cases whose id holds this text.", multiple=True),
    flag("--tag", "TAG", "Only cases with this tag.", multiple=True),
    switch("--all", "The whole built-in suite, not only its default selection."),
)
measuring: Decorator[Any] = _all(
    flag("--out", "DIR", "The run folder.  [default: a new one under reports/]"),
    flag("--device", "DEVICE", "auto, cpu, cuda, cuda:N, mps or xpu.  [default: auto]"),
    flag("--threads", "N", "Threads in each worker.  [default: torch's own]"),
    flag("--threshold", "PERCENT", "The smallest change that counts.  [default: 3]"),
    flag("--timeout", "SECONDS", "For one case in one round.  [default: 300]"),
    flag("--budget", "DURATION", "Stop measuring after this long, such as 90s or 5m."),
    flag("--vary", "KEY=A,B", "Cross the columns with env.NAME, with.PACKAGE, python or threads.", multiple=True),
    flag("--args", "TEXT", "A script's own arguments."),
    flag("--with", "PACKAGE", "Install this in every environment too.", multiple=True),
    flag("--requirements", "FILE", "The same, from a requirements file.", multiple=True),
    flag("--fail-on", "WHAT", "Exit with status 1 on slower, changed or different.", multiple=True),
    switch("--resume", "Go on with the run in --out, or else the newest under reports/."),
    flag("--shard", "I/N", "Measure one share of the cases, counting from 1."),
    flag("--backend", "NAME", "Take every release from PyTorch's index: cpu, cu126..."),
    flag("--torch-index", "URL", "The address of PyTorch's index, or of a mirror."),
    flag("--python", "X.Y", "The Python for the environments."),
    flag("--cache-cap", "SIZE", "Evict old environments to stay under this, such as 25GB."),
    flag("--memory-cap", "SIZE", "For idle workers; more columns go in groups.  [default: half of what is free]"),
    switch("--offline", "Use ready environments only."),
    config,
)


def settings_from(job: str, targets: tuple[str, ...], config: Path | None, flags: dict[str, Any]) -> "Settings":
    """A resumed run starts from its stored settings, so `--resume --out DIR` is enough."""
    from torchmatrix.config import load_settings

    given = {key.removesuffix("_"): value for key, value in flags.items() if value not in (None, ())}
    given |= {"targets": targets} if targets else {}
    settings = load_settings(given, config)
    if not settings.resume:
        return settings
    from torchmatrix.jobs.resuming import folder_to_resume, stored_manifest

    out = folder_to_resume(settings.out, job)
    stored = stored_manifest(out)
    return load_settings(given | {"out": str(out)}, config, stored.settings if stored else None)
