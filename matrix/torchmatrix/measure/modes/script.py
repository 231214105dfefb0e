"""Timing mode for a whole script: the columns take turns at its timers' readings."""

from collections.abc import Mapping

from torchmatrix.measure.modes.base import Inspected, Played, RoundOrder, TimingMode
from torchmatrix.measure.timers import timers
from torchmatrix.measure.workers.children import Children, shuffled
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.messages import Profile, ScriptRan, ScriptTurn, Task
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Sample
from torchmatrix.model.results import TOTAL
from torchmatrix.stats.pace import BURST_S


class Script(TimingMode):
    kind = "script"
    titles: Mapping[str, str] = {TOTAL: "The whole script"}
    runs_program = True

    def inspect(self, workers: Workers, case: Case, column: str, sharing: Sharing) -> Inspected:
        run_once(workers, case, column, {})
        return Inspected(Checked(case=case.id, column=column, unreadable="a script returns nothing"), self.kind)

    def play(self, order: RoundOrder) -> Played:
        with order.workers.children(order.columns, {"do": "script"}, order.case) as children:
            last = _run_to_the_end(children)
        samples = {column: script_sample(end, order.case, children.busy_s(column)) for column, end in last.items()}
        return Played(samples, children.ended)

    def profile(self, workers: Workers, case: Case, column: str, options: Task) -> Profile:
        return run_once(workers, case, column, options)

    def may_clash(self, ended: CellEnded) -> bool:
        """Suspect every failure, since two copies of a script may want the same file or port."""
        return ended.status == "failed"


def run_once(workers: Workers, case: Case, column: str, options: Task) -> ScriptRan:
    """Run a script in one column alone. Raises CellEnded."""
    with workers.children([column], {**options, "do": "script"}, case) as children:
        last = _run_to_the_end(children)
    children.require_all()
    return last[column]


def script_sample(end: ScriptRan, case: Case, busy_s: float = 0.0) -> Sample:
    return Sample(seconds=(end["seconds"],), timers=timers(end["regions"], case), memory=end["memory"], busy_s=busy_s)


def _run_to_the_end(children: Children) -> dict[str, ScriptRan]:
    """Return each column's last reply."""
    last: dict[str, ScriptRan] = {}
    children.start(ScriptRan)
    while running := shuffled(column for column in children.columns if column not in last):
        turn: ScriptTurn = {"for_s": 4 * BURST_S} if len(running) > 1 and not last else {}
        for column in running:
            reply = children.ask(column, turn, ScriptRan) or {}
            if reply.get("done"):
                last[column] = reply
            if "for_s" in turn:
                turn = {"until": reply["readings"]} if "readings" in reply else {}
    return last
