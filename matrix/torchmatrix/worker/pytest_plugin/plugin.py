"""What our plugins of pytest's share: they start it with the project's settings, and note what it collects."""

from __future__ import annotations

import inspect
import os
import sys
from typing import Any, Generator

from torchmatrix.worker.process import project
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.pytest_plugin import options

Wrapper = Generator[None, Any, None]


class Plugin:
    def __init__(self) -> None:
        self.collected: list[Any] = []
        self.refusal: BaseException | None = None  # why pytest could not start
        self.broken: list[tuple[Any, BaseException]] = []  # folders, files and classes that cannot be collected

    def main(self, target: str, *more: str) -> Any:
        import pytest

        # Only a wrapper comes before the hooks with which coverage and xdist start.
        for name, hook in inspect.getmembers(type(self), inspect.isgeneratorfunction):
            if name.startswith("pytest_"):
                pytest.hookimpl(hookwrapper=True, tryfirst=True)(hook)
        sys.path.insert(0, os.getcwd())  # as under `python -m pytest`
        return pytest.main([*options.ours(), *more, target], plugins=[self])

    def pytest_cmdline_parse(self) -> Wrapper:
        outcome = yield
        if not outcome.excinfo:
            return
        error = outcome.excinfo[1]
        if "unrecognized arguments" in str(error):
            unknown = str(error).partition("unrecognized arguments: ")[2].partition("\n")[0]
            self.refusal = Misuse(f"pytest does not know {unknown}; add its plugin with --with, --extra or --group")
        else:
            self.refusal = _cause(error)

    def pytest_load_initial_conftests(self, early_config: Any, parser: Any, args: list[str]) -> Wrapper:
        options.drop_from(args, parser, early_config)
        yield

    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        options.switch_off(config)
        yield

    def pytest_sessionstart(self, session: Any) -> None:
        options.unregister(session.config)

    def pytest_collectstart(self, collector: Any) -> None:
        """Forget a test file of the same name from another folder, which pytest would refuse."""
        earlier = sys.modules.get(collector.path.stem) if collector.path.suffix == ".py" else None
        file = getattr(earlier, "__file__", None)
        if file and file != str(collector.path) and any(str(item.path) == file for item in self.collected):
            del sys.modules[collector.path.stem]

    def pytest_itemcollected(self, item: Any) -> None:
        if hasattr(item, "obj") and hasattr(item, "fixturenames"):
            self.collected.append(item)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        if call.when == "collect":
            self.broken.append((node, _cause(call.excinfo.value)))


def _cause(error: BaseException) -> BaseException:
    """Return the user's own error, where pytest has wrapped it."""
    is_wrapped = type(error).__name__ in ("CollectError", "ConftestImportFailure")
    return error.__cause__ if is_wrapped and error.__cause__ else error


def name_of(node: Any) -> str:
    return str(node.nodeid.partition("::")[2])


def reason_of(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return "it is expected to fail"
    said = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
    return said.partition("Skipped: ")[2] or "pytest skips it"


def shared(file: str) -> str:
    """Return this column's path for a file of tests, which must be the same in all columns."""
    own, found = project.in_checkout(file), project.checkout()
    if not (found and found[1]["commit"]) or own == file:  # a copy with edits is no commit
        return own
    if os.path.relpath(own, found[0] + found[1]["top"]) not in found[1]["shared"]:
        raise Misuse(f"{file} was not recognized as a file of tests, so it is the commit's; name it as a TARGET")
    return own
