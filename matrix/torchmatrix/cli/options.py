"""Makes a command's flags from the declared options. Their values stay text, which `config` reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from torchmatrix.config import load_settings
from torchmatrix.config.options import Declared, declared
from torchmatrix.config.settings import Settings, defaults_of

F = TypeVar("F", bound=Callable[..., Any])

CONFIG = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="[default: torchmatrix.toml or pyproject.toml]"
)


def of(command: str, **own_help: str) -> Callable[[F], F]:
    """Return a decorator that adds the command's flags. `own_help` rewords some, by key."""

    def add(function: F) -> F:
        function = CONFIG(function)
        for key, each in reversed(declared(Settings).items()):
            if command in each.option.commands:
                function = _flag(each, own_help.get(key), defaults_of(command))(function)
        return function

    return add


def settings_from(job: str, targets: tuple[str, ...], config: Path | None, flags: dict[str, Any]) -> Settings:
    """Return a command's settings. A resumed run starts from its stored ones, so `--resume --out DIR` is enough."""
    given = {key.removesuffix("_"): value for key, value in flags.items() if value not in (None, ())}
    given |= {"targets": targets} if targets else {}
    settings = load_settings(given, config, job=job)
    if not settings.resume:
        return settings
    from torchmatrix.jobs.resuming import folder_to_resume, stored_manifest

    out = folder_to_resume(settings.out, job)
    stored = stored_manifest(out)
    return load_settings(given | {"out": str(out)}, config, stored.settings if stored else None, job)


def _flag(each: Declared, own_help: str | None, defaults: Settings) -> Callable[[F], F]:
    option, default = each.option, each.value_in(defaults)
    name = option.key.replace("-", "_") + "_"  # `with` and `for` are keywords
    text = own_help or option.help
    if default and "[default" not in text:
        shown = option.key if default is True else f"{default:g}" if isinstance(default, float) else default
        text += f"  [default: {shown}]"
    if not option.metavar:
        return click.option(option.flag, name, is_flag=True, default=None, help=text)
    flags = filter(None, [option.short, option.flag])
    return click.option(*flags, name, metavar=option.metavar, help=text, multiple=each.repeats)
