"""Words how much of a program was run, and which column can read the files of which."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchmatrix.model import units
from torchmatrix.model.answers import SourceLine
from torchmatrix.model.results import Results
from torchmatrix.questions.failure.wording import parted

_MOST_LINES, _MOST_FILES = 12, 4  # that are named. results.json has all


def coverage(results: Results) -> Iterator[tuple[str, str, str]]:
    """Yield each case and column with its sentence."""
    for each in (each for each in results.coverage if each.lines):
        count = f"all {each.lines}" if each.lines_run == each.lines else f"{each.lines_run} of {each.lines}"
        rest = f" Not run: {_lines(each.not_run)}." if each.not_run else ""
        yield (
            each.case,
            each.column,
            f"{count} lines that use torch were run{', with its loops cut short' * each.is_cut_short}.{rest}",
        )


def _lines(lines: Sequence[SourceLine]) -> str:
    by_file = [(file, [str(each.line) for each in own]) for file, own in itertools.groupby(lines, lambda e: e.file)]
    said = [f"{file}:{units.listed(numbers, _MOST_LINES)}" for file, numbers in by_file[:_MOST_FILES]]
    left = by_file[_MOST_FILES:]
    return "; ".join([*said, *[f"and lines of {units.count(len(left), 'more file')}"] * bool(left)])


def saved_files(results: Results) -> Iterator[tuple[str, str, str]]:
    """Yield each case with a sentence for the files that fare alike, and the rest of a long error."""
    alike: dict[tuple[str, str, str, str, str], list[str]] = defaultdict(list)
    for each in results.saved_files:
        alike[each.case, each.written_by, each.read_by, each.status, each.error].append(each.path)
    order = [column.id for column in results.columns]
    for (case, writer, reader, status, whole), paths in alike.items():
        error, rest = parted(whole)
        files = f"{units.listed(paths, _MOST_FILES)} as {writer} saves {'it' if len(paths) == 1 else 'them'}"
        back = ", so there is no going back" * (order.index(reader) < order.index(writer))
        said = {
            "same": f"{reader} reads {writer}'s {units.listed(paths, _MOST_FILES)} as well as its own",
            "changed": f"{reader} cannot use {files}{back}: {error}",
            "unchecked": f"whether {reader} can use {files} was not checked: {error}",
        }
        yield case, said[status] + "." * (not said[status].endswith(".")), rest
