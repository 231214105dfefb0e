"""A plugin of pytest's that runs ordinary tests in one session, and tells of each as soon as it has ended."""

from __future__ import annotations

import contextlib
import os
import traceback
from os import _exit  # a test may get another
from time import perf_counter
from typing import Any, Callable

from torchmatrix.portable.tests import Ran, Step, TestsOrder
from torchmatrix.worker import patches
from torchmatrix.worker.files import refusals
from torchmatrix.worker.process import commit, failures, project
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.pytest_plugin.module_calls import ModuleCalls
from torchmatrix.worker.pytest_plugin.plugin import Plugin, Wrapper, name_of, reason_of, shared
from torchmatrix.worker.pytest_plugin.seeds import Seeds
from torchmatrix.worker.pytest_plugin.warned import Uncaught

_OF_PYTEST = tuple(f"{os.sep}{name}{os.sep}" for name in ("_pytest", "pluggy", "unittest"))


class Suite(Plugin):
    def __init__(self, order: TestsOrder, tell: Callable[[Step], Any], warned: Uncaught) -> None:
        super().__init__()
        self._order, self._tell, self._warned, self._pid = order, tell, warned, os.getpid()
        self._open = {(file, name): at for at, (file, name) in enumerate(order["wanted"])}
        self._files = {file for file, _ in self._open}
        self._seeds = Seeds()
        self._calls = ModuleCalls(order["modules"]) if order["modules"] else None
        self._skipped: list[tuple[Any, str]] = []  # folders, files and classes
        self._of_files: dict[str, list[Any]] = {}  # the warnings of their collection
        self._reports: list[tuple[Any, BaseException | None]] = []  # of the test in progress
        self._selected: list[Any] = []
        self._has_begun = False

    def run(self) -> Step:
        self.main(project.in_checkout(self._order["target"]), "--maxfail=0", "--tb=no")
        if self._has_begun:
            return {"done": True}
        error = self.refusal or Misuse("pytest ended before the first test; see the log")
        return {"done": True, "ran": [(at, _failed(error)) for at in self._open.values()]}

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        """Pass over files that hold no wanted test. The project's own hooks still decide on the others."""
        is_other = collection_path.suffix == ".py" and _known(collection_path) not in self._files
        is_spared = is_other and self._order["is_narrow"] and collection_path.name != "__init__.py"
        return True if is_spared or _known(collection_path) in self._order["avoided"] else None

    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        file = _known(collector.path)
        if not name_of(collector):
            self._tell({"collects": file})
        self._warned.begin()
        report = (yield).get_result()
        self._of_files.setdefault(file, []).extend(self._warned.take())
        if report.skipped:
            self._skipped.append((collector, reason_of(report)))

    def pytest_collection_finish(self, session: Any) -> None:
        self._selected = list(session.items)

    def pytest_runtestloop(self, session: Any) -> bool:
        """Run the wanted tests in pytest's order, whatever could not be collected and however many fail."""
        found = {(_known(item.path), name_of(item)): item for item in dict.fromkeys(self._selected + self.collected)}
        items = [(self._open.pop(key), item) for key, item in found.items() if key in self._open]
        self._tell(
            {
                "order": [(at, commit.concluded({"place": _place(item)}).get("place")) for at, item in items],
                "ran": [(at, self._not_collected(*key)) for key, at in self._open.items()],
            }
        )
        self._has_begun = True
        for (at, item), after in zip(items, [*(item for _, item in items[1:]), None]):
            self._tell({"ran": [(at, self._run(at, item, after))]})
        return True

    def pytest_fixture_setup(self, fixturedef: Any) -> Wrapper:
        with contextlib.nullcontext() if fixturedef.scope == "function" else self._seeds.for_many():
            yield

    def pytest_runtest_logstart(self) -> None:
        self._warned.begin()

    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        report = (yield).get_result()
        if os.getpid() != self._pid:  # a copy that the test forked, and that has left it with `sys.exit`
            code = getattr(call.excinfo and call.excinfo.value, "code", report.failed)
            _exit(code if isinstance(code, int) else code is not None)
        self._reports.append((report, call.excinfo.value if call.excinfo else None))

    def _run(self, at: int, item: Any, after: Any) -> Ran:
        self._seeds.before(f"{item.path.name}::{name_of(item)}", self._order["attempt"])
        if self._calls:
            self._calls.take()
        began = perf_counter()
        try:
            shared(_known(item.path))
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=after)
            ran = self._outcome()
        except BaseException as error:  # as from `pytest.exit`. Its fixtures are still set up, so the process ends
            self._tell({"done": True, "ran": [(at, _failed(error))]})
            raise
        self._reports = []
        ran["seconds"], ran["lacks"] = perf_counter() - began, patches.gaps()
        ran["warned"] = [*self._of_files.get(_known(item.path), ()), *self._warned.take()]
        if self._calls:
            ran["calls"], ran["of_calls"] = self._calls.take()
        return commit.concluded(ran)  # type: ignore[no-any-return]

    def _outcome(self) -> Ran:
        """Go by the outcomes that pytest and its plugins have settled on, of all phases and subtests."""
        for report, error in (each for each in self._reports if each[0].failed):
            said = getattr(report.longrepr, "errorstring", "")  # of a fixture that is not found
            return _failed(error if error and not said else Misuse((said or str(report.longrepr)).partition("\n")[0]))
        calls = [report for report, _ in self._reports if report.when == "call"]
        skipped = [report for report, _ in self._reports if report.skipped]
        return {"skip": reason_of(skipped[-1])} if skipped and not (calls and calls[-1].passed) else {}

    def _not_collected(self, file: str, name: str) -> Ran:
        for error in (error for node, error in self.broken if _holds(node, file, name)):
            return _failed(error)
        reasons = (reason for node, reason in self._skipped if _holds(node, file, name))
        return {"skip": next(reasons, "pytest does not collect it")} if name else {}


def _known(path: Any) -> str:
    return project.in_working_tree(str(path))


def _holds(node: Any, file: str, name: str) -> bool:
    """Return whether a test lies in this folder, file or class."""
    if name_of(node):
        return _known(node.path) == file and (not name or name.startswith(f"{name_of(node)}::"))
    return (file + os.sep).startswith(os.path.join(_known(node.path), ""))


def _place(item: Any) -> Any:
    path, line, _ = item.reportinfo()
    return failures.users_place([(str(path), (line or 0) + 1)])


def _failed(error: BaseException) -> Ran:
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not any(name in each.filename for name in _OF_PYTEST)]
    reply: Any = {**failures.failure(error, own), "advice": refusals.advice(error, os.devnull)}
    if isinstance(error, SyntaxError) and error.filename:
        reply["place"] = failures.users_place([(error.filename, error.lineno)]) or reply["place"]
    return commit.concluded(reply)  # type: ignore[no-any-return]
