"""Resolves all targets of a command, and selects among their cases."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.settings import Settings, matches
from torchmatrix.config.values import nearest
from torchmatrix.envs.project.checkout import TargetFiles
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.resources import shipped
from torchmatrix.targets import built_in, pytest_tests
from torchmatrix.targets.script import is_program
from torchmatrix.targets.sources import OPTION_SOURCES, resolve
from torchmatrix.targets.typed import Found, Lister, Target

MAX_CASES = 5000


class Targets:
    def __init__(self, settings: Settings, given: Found = ()) -> None:
        """`given` are a job's own cases, in place of those that the settings name."""
        self._texts, self._tags = settings.select, settings.tags
        self._found = given or _named(settings)
        # Ordinary tests run with their suite, unless a question is named that needs each one by itself.
        self.times_tests = bool(set(settings.only) - {"failure", "result"})
        self.prefers_benchmarks = False  # to ordinary tests, which are then left out
        self._lists_them = "sweep --list" if given else "list"
        if len(self.known_cases) == len(self._found):
            self.cases(lambda _: "")  # bad input is refused before anything is installed

    @property
    def known_cases(self) -> list[Case]:
        """The cases that no worker has to list."""
        return [entry for entry in self._found if isinstance(entry, Case)]

    @property
    def files(self) -> dict[Path, str]:
        """Each file's digest."""
        found = {Path(entry.file) if isinstance(entry, Case) else entry.path: entry.digest for entry in self._found}
        return {path: digest for path, digest in found.items() if digest}

    @property
    def by_part(self) -> TargetFiles:
        """The files of the benchmarks, and those of the programs."""
        cases, unlisted = self.known_cases, [entry for entry in self._found if not isinstance(entry, Case)]
        benchmarks = [Path(case.file) for case in cases if not is_program(case)]
        benchmarks += [path for entry in unlisted for path in entry.benchmarks or [entry.path]]
        programs = [Path(case.file) for case in cases if is_program(case)]
        return TargetFiles(tuple(dict.fromkeys(benchmarks)), tuple(programs))

    @property
    def are_built_in(self) -> bool:
        """Whether no code of the user's is among them."""
        ours = shipped("cases")
        return all(isinstance(entry, Case) and Path(entry.file).parent == ours for entry in self._found)

    @property
    def needs(self) -> list[str]:
        """The packages without which some targets cannot run."""
        return [name for entry in self._found if not isinstance(entry, Case) for name in entry.needs]

    def cases(self, lister: Lister) -> list[Case]:
        """Return the selected cases, each once."""
        found = [c for entry in self._found for c in ([entry] if isinstance(entry, Case) else entry.cases(lister))]
        real = {file: os.path.realpath(file) for file in {case.file for case in found}}
        unique = list({(real[c.file], c.function, c.position): c for c in found}.values())
        chosen = select(_told_apart(unique), self._texts, self._tags, self._lists_them)
        chosen = [case for case in chosen if self.prefers_benchmarks and not case.is_test] or chosen
        chosen = [replace(c, kind="steady") if self.times_tests and c.is_test and c.function else c for c in chosen]
        if (count := sum(not case.is_test for case in chosen)) > MAX_CASES:
            raise InputError(f"{count} cases were selected; the limit is {MAX_CASES}. Narrow them with -k")
        for case_id, count in Counter(case.id for case in chosen).items():
            if count > 1:
                files = " and ".join(dict.fromkeys(case.target for case in chosen if case.id == case_id))
                raise InputError(f"{count} cases in {files} have the id {case_id}; rename a file or change a parameter")
        return chosen


def _told_apart(cases: list[Case]) -> list[Case]:
    """Put their folders before the ids of pytest's files that have the same name."""
    files: dict[str, set[Path]] = defaultdict(set)
    for case in (case for case in cases if case.loader == pytest_tests.LOADER):
        files[Path(case.file).name].add(Path(case.file))
    folders = {
        str(file): file.parent.relative_to(os.path.commonpath(list(twins))).parts
        for twins in files.values()
        for file in (twins if len(twins) > 1 else ())
    }
    return [replace(case, id=".".join([*folders.get(case.file, ()), case.id])) for case in cases]


def _named(settings: Settings) -> Found:
    found = [entry for text in settings.targets for entry in resolve(Target(text, settings))]
    found += [case for source in OPTION_SOURCES for case in source(settings)]
    everything = settings.all or settings.tags or settings.select
    return found or [case for case in built_in.suite() if everything or built_in.EXTRA not in case.tags]


def select(cases: list[Case], texts: tuple[str, ...], tags: tuple[str, ...], lists_them: str = "") -> list[Case]:
    """Return the cases that -k and --tag choose. `lists_them` is the command that shows what there is."""
    known_tags = {tag for case in cases for tag in case.tags}
    for tag in set(tags) - known_tags:
        raise InputError(f"no case has the tag {tag!r}" + (f"; {nearest(tag, known_tags)}" if known_tags else ""))
    tagged = [case for case in cases if not tags or set(tags) & set(case.tags)]
    chosen: set[str] = set()
    for text in texts:
        exact = {case.id for case in tagged if case.id == text}
        chosen |= exact or {case.id for case in tagged if text.lower() in case.id.lower() or matches(case.id, text)}
    if texts and not chosen:
        advice = f"; see torchmatrix {lists_them}" if lists_them else ""
        raise InputError(f"-k {texts[0]!r} matches none of the {len(tagged)} cases{advice}")
    return [case for case in tagged if not texts or case.id in chosen]
