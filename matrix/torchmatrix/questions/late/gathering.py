"""Takes both columns through the late code, has each try the other's files, and resumes both from the baseline's."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.model.answers import SavedFile
from torchmatrix.portable.messages import LateOrder
from torchmatrix.portable.names import OUT_OF_MEMORY
from torchmatrix.questions.base import Lab, Pair, Question
from torchmatrix.questions.late.judging import judged
from torchmatrix.questions.late.names import removed
from torchmatrix.questions.late.observed import Late, Pass, first_covered
from torchmatrix.questions.late.running import Passes, Reply, plain

_TOO_LARGE = "there is no room for a copy in TMPDIR"
_NO_ROOM = "two copies of the program do not fit in memory"


def gather(lab: Lab, pair: Pair, questions: Sequence[Question[Any]]) -> Late:
    """A program that has ended by itself is run again only if it has saved something."""
    asks_failure = any(each.name == "failure" for each in questions)
    saves = any(each and each.saves for each in (first_covered(pair, side) for side in pair.sides))
    found = Late()
    if not pair.failures and ((saves and asks_failure) or not pair.is_whole):
        found = _passed(Passes(lab, pair, questions))
    if found.short and found.short.sides[0].ended and not found.short.fails_in:
        # An evaluation may need all its batches, as where its predictions are set beside all labels.
        again = _passed(Passes(lab, pair, questions, evaluates_whole=True))
        if again.short and len(again.short.sides[0].covered.run) > len(found.short.sides[0].covered.run):
            found = replace(again, evaluates_whole=True)
    return (
        replace(found, removed=tuple(removed(lab, pair, found)))
        if asks_failure and not pair.failure(pair.base)
        else found
    )


def _passed(passes: Passes) -> Late:
    lab, pair = passes.lab, passes.pair
    with lab.exchange() as folder:
        folders = {side: os.path.join(folder, str(at)) for at, side in enumerate(pair.sides)}
        for each in folders.values():
            os.mkdir(each)
        replies, offers, files = _with_files(passes, folders)
        if any(each.get("lacks_memory") or OUT_OF_MEMORY.search(each.get("error", "")) for each in replies[1:]):
            replies = [replies[0], passes.alone(pair.column, {}, replies[0])]
            files = [replace(each, status="unchecked", error=_NO_ROOM) for each in files]
        short = None if pair.is_whole else judged(passes, replies, {})
        planted: LateOrder = {"planted": offers[pair.base].get("written", []), "planted_from": folders[pair.base]}
        resumed = _resumed(passes, planted) if planted["planted"] else None
    if (
        resumed
        and resumed.fails_in
        and short
        and short.failure
        and resumed.failure
        and short.failure.line == resumed.failure.line
    ):
        resumed = None  # it fails there whichever files it starts from
    return Late(short=short, resumed=resumed, files=tuple(_with_resumed(pair, files, resumed)))


def _with_files(passes: Passes, folders: dict[str, str]) -> tuple[list[Reply], dict[str, Reply], list[SavedFile]]:
    """Each process waits at its end, so that it can try the other's files on its own objects."""
    pair, replies, files = passes.pair, list[Reply](), list[SavedFile]()
    offers: dict[str, Reply] = {}
    roles = {side: (side, passes.offering(folders[side], folders[pair.base])) for side in pair.sides}
    with passes.lab.together(pair.case, roles) as both:
        for side in pair.sides:
            replies.append(passes.run(both, side, replies[0] if replies else None))
            offers[side] = passes.ask(both, side, {}) if replies[-1].get("waits") else {}
        for writer, reader in (pair.sides, pair.sides[::-1]):
            can_read = "files" in offers[reader] and offers[writer].get("files")
            taken = passes.ask(both, reader, {"take": folders[writer]}) if can_read else {}
            files += _rows(pair, writer, reader, offers[writer], taken)
            offers[reader] = offers[reader] if "taken" in taken or not can_read else {**offers[reader], "is_gone": True}
        for side in (side for side, offer in offers.items() if "files" in offer and "is_gone" not in offer):
            passes.ask(both, side, {"stop": True})
    return replies, offers, files


def _rows(pair: Pair, writer: str, reader: str, offer: Reply, taken: Reply) -> Iterator[SavedFile]:
    trouble = taken.get("error") or taken.get("trouble") or f"the process in {reader} ended before it could load it"
    for path, (file, line) in offer.get("files", {}).items():
        unknown = {"status": "unchecked", "error": _TOO_LARGE if path in offer["too_large"] else trouble}
        found = taken.get("taken", {}).get(path, unknown)
        yield SavedFile(
            case=pair.case.id,
            path=path,
            written_by=writer,
            read_by=reader,
            status=found["status"],
            error=plain(found["error"]),
            file=pair.case.short_name(file) or None,
            line=line or None,
        )


def _resumed(passes: Passes, planted: LateOrder) -> Pass | None:
    """Start both from the baseline's files. The program had looked for them, which need not mean that it loads them."""
    before = passes.alone(passes.pair.base, planted)
    if not set(before.get("late", {}).get("loaded", ())) & set(planted["planted"]):
        return None
    return judged(passes, [before, passes.alone(passes.pair.column, planted, before)], planted)


def _with_resumed(pair: Pair, files: Sequence[SavedFile], resumed: Pass | None) -> Iterator[SavedFile]:
    """A failure on resuming is held against the files that the column had loaded by then, or was loading."""
    ended = resumed.failure if resumed and resumed.fails_in == pair.column else None
    loaded = resumed.sides[1].loaded if resumed else ()
    is_known = any(each.status == "changed" and each.written_by == pair.base and each.path in loaded for each in files)
    for each in files:
        is_blamed = each.written_by == pair.base and each.path in loaded and (each.status == "changed" or not is_known)
        yield (
            replace(each, status="changed", error=ended.message, file=ended.file or None, line=ended.line or None)
            if ended and is_blamed
            else each
        )
