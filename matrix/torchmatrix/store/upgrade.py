"""Fills in what folders from before a field was added leave unsaid. The files themselves are never rewritten."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from torchmatrix.model.records import Record, Round, Timing
from torchmatrix.model.results import FIRST, LATER, TOTAL, Results

# Before timing modes stored their titles, these followed from a case's kind.
_TITLES = {
    "steady": {TOTAL: "A call", FIRST: "First call"},
    "sequence": {TOTAL: "All steps", FIRST: "First step", LATER: "Later steps"},
    "script": {TOTAL: "The whole script"},
}


def upgraded_records(records: Sequence[Record]) -> Iterator[Record]:
    """Yield the records, with a timing for each case that has rounds and with the steps of sequences marked."""
    timed = {record.case for record in records if isinstance(record, Timing)}
    for record in records:
        if isinstance(record, Round) and record.case not in timed:
            timed.add(record.case)
            yield Timing(case=record.case, kind=record.kind, titles=_TITLES.get(record.kind, {}), fixed_looks=True)
        if isinstance(record, Round) and record.kind == "sequence":
            record = replace(record, samples={c: replace(one, summed=True) for c, one in record.samples.items()})
        yield record


def upgraded_results(results: Results) -> Results:
    cases = (replace(case, titles=case.titles or _TITLES.get(case.kind, {})) for case in results.cases)
    return replace(results, cases=tuple(cases))
