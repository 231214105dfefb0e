"""Plays one round of one case, with fewer columns at a time if they cannot be alive together."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.measure.crew import Crew
from torchmatrix.measure.devices import disturbances
from torchmatrix.measure.scripts import play_script
from torchmatrix.measure.sequences import play_sequence, take_steps
from torchmatrix.measure.steady import by_phase, play_steady
from torchmatrix.measure.workers import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Sample
from torchmatrix.model.results import Kind


class Played(NamedTuple):
    kind: Kind
    samples: dict[str, Sample]
    ended: dict[str, CellEnded]
    notices: list[str]

    def was_crowded(self) -> bool:
        """Something failed that might work with fewer processes beside it."""
        scripts_clashed = self.kind == "script" and any(ended.status == "failed" for ended in self.ended.values())
        return scripts_clashed or any(ended.lacks_memory for ended in self.ended.values())


def play_together(crew: Crew, case: Case, columns: Sequence[str], known_s: dict[str, float], effort: float) -> Played:
    kind, has_phases = case.kind, False
    with crew.turns(columns, {"do": "script" if kind == "script" else "time"}, case) as turns:
        kinds = {column: reply["kind"] for column, reply in turns.start().items()}
        kind = next((kinds[column] for column in columns if column in kinds), kind)
        for column in (column for column, its in kinds.items() if its != kind):
            turns.ended[column] = CellEnded("failed", f"the case is {kinds[column]} here, and {kind} in another column")
        if kind == "script":
            samples = play_script(turns, case)
        elif kind == "sequence":
            samples, has_phases = play_sequence(turns)
        else:
            samples = play_steady(turns, known_s, effort)
        played = Played(kind, samples, turns.ended, disturbances(crew.device, len(columns)))
    return _with_phases(crew, case, played) if has_phases else played


def play_apart(crew: Crew, case: Case, order: Sequence[str], known_s: dict[str, float], effort: float) -> Played:
    """One column after the other. Still an observation, since the order is random, but a noisier one."""
    alone = [play_together(crew, case, [column], known_s, effort) for column in order]
    return Played(
        next((played.kind for played in alone if played.samples), case.kind),
        {column: sample for played in alone for column, sample in played.samples.items()},
        {column: ended for played in alone for column, ended in played.ended.items()},
        [notice for played in alone for notice in played.notices],
    )


def _with_phases(crew: Crew, case: Case, played: Played) -> Played:
    """A step is never repeated in its process, so a sequence's phases are timed in new ones."""
    with crew.turns(played.samples, {"do": "time", "phased": True}, case) as turns:
        turns.start()
        steps, last = take_steps(turns)
    samples = {column: replace(played.samples[column], phases_s=by_phase(steps[column])) for column in last}
    return played._replace(samples=samples, ended=played.ended | turns.ended)
