"""Runs first in each Python that a protected program starts, as this folder leads its PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != _HERE]

if sys.version_info[:2] >= (3, 8):  # noqa: UP036  (a program may start any Python)
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(_HERE))))
    from torchmatrix.worker.serving import protection

    sys.path.append(sys.path.pop(0))
    protection.inherit()
    if "TORCHMATRIX_SERVER" in os.environ:
        importlib.import_module("torchmatrix.worker.servers.inside").inherit()

if (_own := importlib.machinery.PathFinder.find_spec("sitecustomize")) and _own.loader:
    _own.loader.exec_module(importlib.util.module_from_spec(_own))
