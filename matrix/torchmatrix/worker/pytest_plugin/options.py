"""Turns off the plugins that would change a test's time or its process, whether they are installed or not."""

from __future__ import annotations

import argparse
import os
from typing import Any

from torchmatrix.portable.names import SCRATCH

# Those of pytest-cov, xdist and pytest-timeout
_WITH_A_VALUE = (
    *("--cov", "--cov-report", "--cov-config", "--cov-fail-under", "--cov-context", "--cov-precision"),
    *("-n", "--numprocesses", "--maxprocesses", "--max-worker-restart", "--dist", "--tx", "--maxschedchunk"),
    *("--timeout", "--timeout-method", "--timeout_method", "--session-timeout"),
)
_FLAGS = (
    *("--cov-append", "--cov-branch", "--cov-reset", "--no-cov", "--no-cov-on-fail"),
    *("-d", "-f", "--looponfail", "--loadscope-reorder", "--no-loadscope-reorder"),
)
_KEYS = ("timeout", "timeout_method", "timeout_func_only", "session_timeout", "looponfailroots", "rsyncdirs")
_MARKS = ("benchmark", "no_cover", "xdist_group", "timeout")
_SWITCHED_OFF = {"no_cov": True, "cov_source": [], "numprocesses": 0, "dist": "no"}
# A waiting process would run into a time limit, and pytest-benchmark's fixture is replaced.
_UNREGISTERED = ("pytest_benchmark", "pytest_timeout")


def ours() -> list[str]:
    cache = os.path.join(os.environ[SCRATCH], "pytest-cache")
    settings = (f"cache_dir={cache}", "faulthandler_timeout=0", "required_plugins=")
    # In the usual place, pytest would end by clearing its earlier runs' folders, which is slow in a private view.
    temporary = f"--basetemp={os.path.join(os.environ[SCRATCH], 'pytest')}"
    return ["-q", "-s", "--tb=short", temporary, *(word for each in settings for word in ("-o", each))]


def drop_from(arguments: list[str], parser: Any, early_config: Any) -> None:
    """Take those plugins' options out of the command line, which holds the project's `addopts` by now."""
    theirs = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    theirs.add_argument(*_WITH_A_VALUE, nargs="?")
    theirs.add_argument(*_FLAGS, action="store_true")
    arguments[:] = theirs.parse_known_args(arguments)[1]
    for key in _KEYS:
        try:
            early_config.getini(key)
        except ValueError:
            parser.addini(key, "of a plugin that torchmatrix turns off")
    vars(early_config.known_args_namespace).update(_SWITCHED_OFF)


def switch_off(config: Any) -> None:
    vars(config.option).update(_SWITCHED_OFF, benchmark_storage=f"file://{os.environ[SCRATCH]}")


def unregister(config: Any) -> None:
    """Remove the plugins that have read their options by now, and keep their marks known."""
    for plugin in config.pluginmanager.get_plugins():
        if getattr(plugin, "__name__", type(plugin).__module__).startswith(_UNREGISTERED):
            config.pluginmanager.unregister(plugin)
    for mark in _MARKS:
        config.addinivalue_line("markers", f"{mark}: of a plugin that torchmatrix turns off")
