"""`torchmatrix list`: the cases of some targets, with no torch in this process."""

import tempfile
from pathlib import Path

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.planning import environments_for
from torchmatrix.measure.budget import Budget
from torchmatrix.measure.devices import Device
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.progress import Silent
from torchmatrix.measure.workers.generation import Conditions, Preloading
from torchmatrix.measure.workers.processes import ParentProcess
from torchmatrix.measure.workers.rights import rights_of
from torchmatrix.model.cases import Case
from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.store.folder import RunFolder
from torchmatrix.targets.selection import Targets


def list_targets(settings: Settings) -> list[Case]:
    targets = Targets(settings)
    return targets.cases(lambda task: _ask_a_worker(settings, targets, task))


def _ask_a_worker(settings: Settings, targets: Targets, task: Task) -> list[ListedCase] | str:
    """List a file whose parameters are computed, in a column that is ready. Nothing is installed for that."""
    environments = environments_for(settings, targets, Silent())
    try:
        columns = [c for c in environments.plan(settings.torch or ["current"]) if environments.is_ready(c)]
    except InputError as error:
        if settings.torch:
            raise
        return str(error)
    with tempfile.TemporaryDirectory() as scratch, rights_of(settings, targets.are_built_in) as rights:
        folder, device = RunFolder(Path(scratch)), Device("cpu")
        log = OpenLog(folder, device.kind)
        conditions = Conditions(
            ParentProcess, device, settings.timeout_s, Budget(None), folder, rights, Preloading(), log.note_ending
        )
        return ColumnPool(environments, conditions, log, Silent()).list_cases(columns, task)
