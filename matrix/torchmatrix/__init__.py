"""Compare PyTorch releases. This module also loads in workers, so it needs only the standard library."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from torchmatrix.case import case

if TYPE_CHECKING:
    from torchmatrix.report.api import Run

__all__ = ["case", "load"]
__version__ = "0.1.0"


def load(run: str | os.PathLike[str]) -> Run:
    """Open a run folder: typed results, and pandas frames of its samples and comparisons."""
    from torchmatrix.report.api import Run

    return Run(run)
