"""The list of timing modes."""

from collections.abc import Mapping

from torchmatrix.measure.modes.base import TimingMode
from torchmatrix.measure.modes.script import Script, Steps
from torchmatrix.measure.modes.sequence import SequenceOfSteps
from torchmatrix.measure.modes.server import Server
from torchmatrix.measure.modes.steady import Steady
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Timing

MODES = {mode.name: mode for mode in (Steady(), SequenceOfSteps(), Script(), Steps(), Server())}


def mode_of(case: Case, timings: Mapping[str, Timing] | None = None) -> TimingMode:
    """Return the mode that a case was found to need when it ran, or else the one that its source expects."""
    return MODES[timings[case.id].mode if timings and case.id in timings else case.kind]
