"""Target source: an asv suite, by its `asv.conf.json`."""

from functools import partial
from importlib.metadata import distribution

from torchmatrix.errors import InputError
from torchmatrix.targets.listed import framework_cases
from torchmatrix.targets.syntax import read_bytes
from torchmatrix.targets.typed import Found, Target, Unlisted


def find(target: Target) -> Found:
    if not (target.is_file and target.path.suffix.lower() in (".json", ".jsonc")):
        return ()
    import json5

    digest, data = read_bytes(target.path)
    try:
        settings = json5.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{target.path} is not an asv configuration in UTF-8: {error}") from None
    name = settings.get("benchmark_dir", "benchmarks") if isinstance(settings, dict) else None
    folder = (target.path.parent / name).resolve() if isinstance(name, str) else None
    if folder is None or not (folder / "__init__.py").is_file():
        raise InputError(f"{target.path} names no asv suite: its benchmark_dir, {name!r}, has no __init__.py")
    # Every column gets our own asv_runner, which needs nothing but Python, so an existing interpreter has it too.
    runners_folder = str(distribution("asv-runner").locate_file(""))
    cases = partial(framework_cases, target, "asv_suite", (str(folder), runners_folder), lambda _: target.name)
    return [Unlisted(target.path.absolute(), digest, cases, benchmarks=(folder,))]
