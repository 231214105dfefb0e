"""Gets the program past one error after another, and then rids it of deprecations and of names that are gone."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import libcst as cst

from torchmatrix.jobs.fix.proposals import arguments, loading, names, remedies, table
from torchmatrix.jobs.fix.proposals.site import Releases, Site
from torchmatrix.jobs.fix.source.edits import Edit, joined, rendered
from torchmatrix.jobs.fix.source.reading import Uneditable
from torchmatrix.jobs.fix.trials import Outcome, Place, Trials, Warned
from torchmatrix.questions.base import place
from torchmatrix.questions.failure.explaining import settings_against
from torchmatrix.questions.failure.wording import first_sentence
from torchmatrix.questions.late.observed import Removed
from torchmatrix.questions.late.running import plain

_MOST_TRIALS = 80  # between two comparisons
_OF_AN_ERROR = (table.of_table, loading.of_loading, names.of_imports, arguments.of_gone, names.of_uses)
_OF_A_WARNING = (table.of_table, arguments.of_overloads, arguments.of_gone, names.of_uses)
ANNOUNCES_A_BREAK = re.compile(r"(?i)deprecat|(future|upcoming) (\w+ )?release|(be|was) removed")


class Mender:
    def __init__(self, trials: Trials, dead_ends: set[object]) -> None:
        """`dead_ends` gets the failures for which every edit has been tried."""
        self._trials, self._pair = trials, trials.pair
        self._releases = Releases(trials.lab, trials.pair.base, trials.column)
        self._dead_ends = dead_ends
        self.met: dict[Place, Outcome] = {}  # the first error at each place

    def past_errors(self, edits: Sequence[Edit], now: Outcome) -> tuple[Sequence[Edit], Outcome]:
        """Return the edits that get furthest, and how the program then ends.

        An edit may only move the error to the next line. So the others are tried too if nothing mends that one.
        """
        best = edits, now
        if not now.error or now.failure in self._dead_ends:
            return best
        if now.place not in self.met:
            self.met[now.place] = now
            self._trials.lab.tell(f"  Trying edits for {place(*now.place)}: {first_sentence(plain(now.error))}")
        for edit in self._sound(edits, self._against(edits, now)):
            more = joined(edits, edit._replace(mends=now.place, is_late=self._trials.is_short))
            tried = self._trials.run(more)
            if tried.error and (
                tried.failure == now.failure or len(tried.lines) < len(now.lines) or not tried.place[0]
            ):
                continue
            further, ending = self.past_errors(more, tried)
            if not ending.error or (ending.place not in (now.place, tried.place)):
                return further, ending
            if ending.place != now.place and (best[1] is now or len(ending.lines) > len(best[1].lines)):
                best = further, ending
                if edit.is_exact:
                    break
        if best[1] is now and self._trials.count < _MOST_TRIALS:
            self._dead_ends.add(now.failure)
        return best

    def _against(self, edits: Sequence[Edit], now: Outcome) -> Iterator[Edit]:
        pair, lab = self._pair, self._trials.lab
        for site in self._site(edits, *now.place, now.error):
            site = site._replace(functions=now.functions)
            yield from itertools.chain.from_iterable(each(site) for each in (*_OF_AN_ERROR, arguments.of_defaults))
        for site in self._site(edits, pair.case.file, 0):
            for remedy in settings_against(lab, (pair.base, self._trials.column), now.error, now.functions):
                why = f"torch {pair.column} fails at {place(*now.place)}, except {remedy.name}."
                yield from remedies.setting(self._releases, site.source, remedy.statements, why)

    def without_warnings(self, edits: Sequence[Edit], known: Sequence[Warned], only_exact: bool) -> Sequence[Edit]:
        """Return the edits with those that remove a deprecation. Some warnings show only once another is gone."""
        waiting, seen = [each for each in known if ANNOUNCES_A_BREAK.search(each.message)], set[Warned]()
        now: Outcome | None = None
        while waiting:
            first = waiting.pop(0)
            if not any(self._for_warning(edits, first, only_exact)):
                continue
            now = now or self._trials.run(edits)
            # The stored message is on one line, and this one as torch wrote it.
            for warned in [each for each in now.warnings if each[:2] == first[:2] and each not in seen]:
                seen.add(warned)
                for edit in self._sound(edits, self._for_warning(edits, warned, only_exact)):
                    tried = self._trials.run(joined(edits, edit))
                    fresh = set(tried.warnings) - set(now.warnings)
                    if not tried.error and warned not in tried.warnings and all(e[:2] != warned[:2] for e in fresh):
                        edits, now = joined(edits, edit), tried
                        waiting += sorted(fresh)
                        break
        return edits

    def _for_warning(self, edits: Sequence[Edit], warned: Warned, only_exact: bool) -> Iterator[Edit]:
        for site in self._site(edits, *warned) if ANNOUNCES_A_BREAK.search(warned.message) else ():
            found = (edit for each in _OF_A_WARNING for edit in each(site._replace(is_warning=True)))
            yield from (edit for edit in found if edit.is_exact or not only_exact)

    def without_removed(self, edits: Sequence[Edit], removed: Iterable[Removed]) -> Sequence[Edit]:
        """Return the edits with those for lines that were not run. No trial can judge them, so they must be exact."""
        for each in removed:
            for site in self._site(edits, each.use.file, each.use.line):
                found = (edit for propose in _OF_AN_ERROR for edit in propose(site) if edit.is_exact)
                for edit in itertools.islice(self._sound(edits, found), 1):
                    edits = joined(edits, edit._replace(reason=f"{edit.reason} This line was not run."))
        return edits

    def _site(self, edits: Sequence[Edit], file: str, line: int, message: str = "") -> list[Site]:
        with contextlib.suppress(Uneditable):
            return [Site(self._releases, self._trials.copy.source(self._pair.case, file), line, edits, message)]
        return []

    def _sound(self, edits: Sequence[Edit], proposed: Iterable[Edit]) -> Iterator[Edit]:
        """Yield each edit that gives a new program with the same line numbers, until the trials are used up."""
        seen = set[tuple[object, bytes]]()
        for edit in itertools.takewhile(lambda _: self._trials.count < _MOST_TRIALS, _with_sums(proposed)):
            with contextlib.suppress(cst.CSTValidationError, cst.ParserSyntaxError):
                before, after = (rendered(edit.source, each, True) for each in (edits, joined(edits, edit)))
                is_aligned = edit.source.is_notebook or before.count(b"\n") == after.count(b"\n")
                if is_aligned and before != after and (edit.source, after) not in seen:
                    seen.add((edit.source, after))
                    yield edit


def _with_sums(proposed: Iterable[Edit]) -> Iterator[Edit]:
    """Also yield like edits of one statement together. Where it has one fault twice, each alone changes nothing."""
    sums: dict[str, Edit] = {}
    for edit in proposed:
        yield edit
        earlier = sums.setdefault(edit.reason, edit)
        if edit.rewrites and {each.node for each in edit.rewrites}.isdisjoint(each.node for each in earlier.rewrites):
            rewrites, inserts = [*earlier.rewrites, *edit.rewrites], [*earlier.inserts, *edit.inserts]
            sums[edit.reason] = earlier._replace(rewrites=rewrites, inserts=inserts)
            yield sums[edit.reason]
