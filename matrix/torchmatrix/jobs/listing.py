"""`torchmatrix list`: the cases of some targets, with no torch in this process."""

import tempfile
from pathlib import Path

from torchmatrix.config.settings import Settings
from torchmatrix.envs import Environments
from torchmatrix.errors import InputError
from torchmatrix.jobs.targets import Targets
from torchmatrix.measure.devices import Device
from torchmatrix.measure.progress import Silent
from torchmatrix.measure.session import Session
from torchmatrix.model.cases import Case
from torchmatrix.protocol import Message
from torchmatrix.store.folder import RunFolder


def list_targets(settings: Settings) -> list[Case]:
    return Targets(settings).cases(lambda path: _ask_a_worker(settings, path))


def _ask_a_worker(settings: Settings, path: Path) -> list[Message] | None:
    """Parameters that are computed need the file imported. Nothing is installed for that."""
    environments = Environments(settings.sources, Silent().tell)
    try:
        columns = [c for c in environments.plan(settings.torch or ["current"]) if environments.is_ready(c)]
    except InputError:
        if settings.torch:
            raise
        return None
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(RunFolder(Path(scratch)), settings, Device("cpu"), environments, Silent())
        return session.list_cases(columns, path)
