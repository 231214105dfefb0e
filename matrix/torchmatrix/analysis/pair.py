"""One case in two columns. Rounds, questions, bisections and explanations are all about such a pair."""

from collections.abc import Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

from torchmatrix.analysis import series
from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import TIME
from torchmatrix.model.cases import SERVER, Case
from torchmatrix.model.records import MAIN, Checked, Ended, Gap, Round
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.verdict import Judgement, Observation, judge


class Pair(NamedTuple):
    log: RunLog
    settings: Settings
    case: Case
    base: str
    column: str
    stage: str = MAIN  # whose rounds count
    against: Literal["baseline", "previous", "both"] = "baseline"  # what `base` is to `column`
    part: str = ""  # that is looked at in place of the case's main part

    @property
    def sides(self) -> tuple[str, str]:
        return self.base, self.column

    @property
    def key(self) -> tuple[str, str, str]:
        return self.case.id, self.base, self.column

    def names(self) -> dict[str, Any]:
        return {"case": self.case.id, "base": self.base, "column": self.column}

    @property
    def is_program(self) -> bool:
        return self.case.kind in ("script", SERVER)

    @property
    def is_server(self) -> bool:
        return self.case.kind == SERVER

    @property
    def step_word(self) -> str:
        """What one of its steps is called."""
        return "request" if self.is_server else "step" if self.is_program else "call"

    def check(self, column: str) -> Checked:
        return self.log.checks.get((self.case.id, column)) or Checked(case=self.case.id, column=column)

    def failure(self, column: str) -> Ended | None:
        ended = self.log.ended.get((MAIN, self.case.id, column)) or self.log.ending(self.case.id, column)
        return ended if ended and ended.status != "skipped" else None

    @property
    def failures(self) -> list[Ended]:
        return list(filter(None, map(self.failure, self.sides)))

    def gaps(self, question: str) -> list[Gap]:
        return [gap for side in self.sides for gap in self.log.gaps.get((question, self.case.id, side), ())]

    @property
    def steps(self) -> int:
        """How many steps, or calls, both columns were seen to take."""
        return min(self.check(side).steps for side in self.sides)

    @property
    def processes(self) -> int:
        """How many of the program's processes called a model in both columns, or else 1."""
        return min(self.check(side).processes for side in self.sides)

    @property
    def is_whole(self) -> bool:
        return not any(self.check(side).stopped or self.failure(side) for side in self.sides)

    @property
    def threshold(self) -> float:
        return self.settings.threshold_for(self.case.id)

    @property
    def main_part(self) -> str:
        return self.part or self.log.main_part(self.case.id)

    @property
    def rounds(self) -> list[Round]:
        return self.log.rounds_of(self.stage, *self.key)

    def observations(self, part: str = "") -> tuple[Observation, ...]:
        """Return a part's log ratio in each round. Here and below, the default is the main part."""
        return series.observe_part(self.rounds, part or self.main_part, *self.sides)

    def base_s(self, part: str = "") -> float:
        return median(series.levels(self.rounds, part or self.main_part, self.base))

    def judged(self) -> Judgement:
        """Return the verdict on the main part, without a correction for other pairs."""
        return judge(() if self.gaps(TIME) else self.observations(), self.threshold)


def matrix_pairs(log: RunLog, settings: Settings, case: Case, columns: Sequence[str]) -> list[Pair]:
    """Pair each column with the first, and with the one before it."""
    pairs = []
    for index, column in enumerate(columns[1:], 1):
        pairs.append(Pair(log, settings, case, columns[0], column, MAIN, "both" if index == 1 else "baseline"))
        if index > 1:
            pairs.append(Pair(log, settings, case, columns[index - 1], column, MAIN, "previous"))
    return pairs
