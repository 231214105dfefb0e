"""Compares the edited copy with the original until a comparison ends without a new edit. That one is the sign-off."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.jobs.compare import matrix
from torchmatrix.jobs.fix import remaining
from torchmatrix.jobs.fix.copy import PrivateCopy, edited_files, folder_of
from torchmatrix.jobs.fix.fixer import Edited, Fixer
from torchmatrix.jobs.fix.libraries import library_of
from torchmatrix.jobs.fix.source import patching
from torchmatrix.jobs.fix.trials import Outcome, trials_of
from torchmatrix.jobs.launch import Done, OpenRun, carry_out, finish
from torchmatrix.jobs.planning import Plan, require_target
from torchmatrix.loading import results_of
from torchmatrix.measure.asking import Asker
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.answers import COUNTED, TIME, Answer
from torchmatrix.model.cases import Case
from torchmatrix.model.fix import Edit, Fix, Library, Remaining
from torchmatrix.model.results import Results
from torchmatrix.privacy import scrubbed, without_secrets
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.late.running import plain
from torchmatrix.report.content.answers import line_of
from torchmatrix.store import folder as names
from torchmatrix.store.folder import RunFolder


def fix(plan: Plan, applies: bool) -> Done:
    """Raises TorchmatrixError if the patch is to be applied and cannot be. It is in the run folder all the same."""
    _check(plan)
    top, folder = folder_of(plan.targets.files), RunFolder.new(plan.settings.out, plan.job)
    folder.require_empty()
    with tempfile.TemporaryDirectory(prefix="torchmatrix-") as scratch:
        copy = PrivateCopy(Path(scratch).resolve() / "copy", top, list(plan.targets.files))
        # The gate's effort goes into an undecided time, and the failure is asked for, since all else needs it.
        only = plan.settings.only and ("failure", *plan.settings.only)
        settings = replace(plan.settings, out=str(folder.path), only=only, fail_on=(TIME,), experiments=True)
        columns = [plan.columns[0], replace(plan.columns[1], copy=str(copy.root))]
        plan, fixer = plan._replace(settings=settings, columns=columns), Fixer(copy, plan.progress.tell)
        while True:
            copy.hold(fixer.edits)
            try:
                done = carry_out(plan, functools.partial(_compare, plan, fixer))
                break
            except Edited:
                folder.drop_run()
                plan.progress.tell("Comparing the edited program with the original.")
    if not (applies and fixer.edits and done.findings.fix):
        return done
    try:
        patching.apply(edited_files(fixer.edits))
    except TorchmatrixError as error:
        raise TorchmatrixError(f"--apply: {error}. The patch is in {folder.path / names.PATCH}") from None
    folder.write(names.FIX, replace(done.findings.fix, applied=True))
    return finish(folder, lambda _: done.findings.quotes)  # the files have changed since


def _check(plan: Plan) -> None:
    require_target("fix", plan.settings)
    if len(plan.columns) != 2:
        raise InputError(f"fix goes from one column to another, not {len(plan.columns)}; use --torch OLD,NEW")
    if any(each.project and (each.project.commit or each.project.compared) for each in plan.columns):
        raise InputError("fix edits the working tree, so it cannot compare commits; leave out --vary git")
    if plan.targets.are_built_in or not plan.targets.files:
        raise InputError("fix edits files of yours, and no TARGET is one")


def _compare(plan: Plan, fixer: Fixer, run: OpenRun, cases: list[Case]) -> None:
    """Ask the questions in their order. The first edit ends that, so a later question is asked of few versions."""
    ids = [each.id for each in plan.columns]
    pairs = {case.id: Pair(run.log, plan.settings, case, ids[0], ids[1]) for case in cases}
    labs: list[Lab] = []
    unsettled: list[Answer] = []  # a worker was lost during its trials

    def lab_on(workers: Workers) -> Lab:
        labs[:] = [run.lab_on(workers)]
        return labs[0]

    def on_answer(answer: Answer) -> None:
        plan.progress.tell("  ".join(["", *[answer.case] * (len(cases) > 1), str(line_of(answer))]))
        unsettled.append(answer)
        fixer.answered(labs[0], pairs[answer.case], answer)
        unsettled.pop()

    asker = Asker(run.log, plan.settings, lab_on, list(filter(plan.settings.asks, COUNTED)), ids, on_answer)
    run.measurer.measure(matrix(plan, run, cases, totals_suffice=True)._replace(asker=asker))
    for answer in unsettled:
        run.with_lab(pair := pairs[answer.case], functools.partial(fixer.answered, pair=pair, answer=answer))
    results = results_of(run.folder.manifest(), run.log)
    for answer in (each for each in results.answers if each.question == TIME and each.is_asked):
        fixer.timed(plan, run, pairs[answer.case], answer)
    _conclude(plan, run, fixer, list(pairs.values()), results)


def _conclude(plan: Plan, run: OpenRun, fixer: Fixer, pairs: Sequence[Pair], results: Results) -> None:
    left = list(remaining.remaining(fixer, pairs, results))
    failing = [
        pair
        for pair in pairs
        if any(each.is_worse and each.question == "failure" and each.case == pair.case.id for each in results.answers)
    ]
    libraries: dict[str, Library] = {}
    for pair in failing:
        if (failed := fixer.errors.get(pair.case.id)) and failed.library and failed.library not in libraries:
            libraries[failed.library] = library_of(plan, run, pair, fixer.copy, failed)
    running = [pair for pair in pairs if not pair.failure(pair.base)] if fixer.edits else []
    on_old, on_new = _as_written(plan, run, fixer, running, failing)
    patch = _patch(plan, fixer)
    found = Fix(
        base=plan.columns[0].id,
        column=plan.columns[1].id,
        edits=tuple(
            Edit(file=each.source.name, line=each.line, reason=each.reason, question=each.question)
            for each in sorted(fixer.edits, key=lambda each: (each.source.name, each.line))
        ),
        verified=bool(results.answers) and not (left or on_new),
        remaining=(*left, *on_new),
        libraries=tuple(libraries.values()),
        warnings=tuple(remaining.warnings(fixer, pairs)),
        runs_on_base=not on_old if running else None,
        on_base=on_old[0] if on_old else None,
        folder="." if fixer.copy.top == Path.cwd().resolve() else str(fixer.copy.top),
        diff=patch.decode(errors="replace"),
    )
    run.folder.write(names.PATCH, patch)
    run.folder.write(names.FIX, scrubbed(found))


def _as_written(
    plan: Plan, run: OpenRun, fixer: Fixer, pairs: Sequence[Pair], failing: Sequence[Pair]
) -> tuple[list[Remaining], list[Remaining]]:
    """Run the very bytes that the patch gives, in both releases, and return how they fail in each."""
    base, column = plan.columns
    old = run.measurer.add(replace(base, id=f"{base.id} patched", copy=column.copy))
    found: dict[str, list[Remaining]] = {old: [], column.id: []}

    def run_all(lab: Lab) -> bool:
        for pair in pairs:
            with trials_of(lab, pair, fixer.copy) as trials:
                for side in [old, *[column.id] * all(pair is not each for each in failing)]:
                    found[side] += _failure(trials.run_in(side))
        return True

    fixer.copy.hold(fixer.edits, keeps_lines=False)
    if pairs and not run.with_lab(pairs[0]._replace(base=old), run_all):
        unrun = [Remaining(question="failure", summary="It was not run: the budget ended, or a column failed.")]
        return unrun, unrun
    return found[old], found[column.id]


def _failure(outcome: Outcome) -> list[Remaining]:
    file, line = outcome.place
    summary = f"With the patch applied, it fails: {plain(outcome.error)}"
    return [Remaining(question="failure", file=file or None, line=line or None, summary=summary)] * bool(outcome.error)


def _patch(plan: Plan, fixer: Fixer) -> bytes:
    """A patch must quote the source exactly, so it has less context where that would hold a secret."""
    for context in (3, 1):
        patch = patching.patch_of(edited_files(fixer.edits), context)
        if without_secrets(text := patch.decode(errors="replace")) == text:
            return patch
    plan.progress.tell(f"{names.PATCH} quotes a line of yours that holds a secret. Do not share it.")
    return patch
