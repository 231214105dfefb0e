"""Leaves out of a text what this process knows to be its release, its machine or its own place."""

from __future__ import annotations

import collections
import os
import platform
import re
import sys
from typing import Callable

from torchmatrix.portable.names import LEFT_OUT, SCRATCH
from torchmatrix.worker import events
from torchmatrix.worker.process import project

_MOST_DESCRIPTIONS = 50


class Descriptions:
    """The texts that torch has made of models and optimizers, which each release words in its own way."""

    def __init__(self) -> None:
        self._texts: collections.deque[str] = collections.deque(maxlen=_MOST_DESCRIPTIONS)
        self._depth = 0
        events.DESCRIBED.subscribe(self._on_described, needed_by=())

    def left_out(self, text: str) -> str:
        for each in sorted(self._texts, key=len, reverse=True) if "(" in text else ():
            text = text.replace(each, LEFT_OUT)
        return text

    def _on_described(self, call: events.Call) -> events.Listening:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if not self._depth and call.result not in self._texts:
            self._texts.append(call.result)


def masker() -> Callable[[str], str]:
    """Return the function that does so. Versions of two parts are left alone, since a result may look like one."""
    modules = [getattr(module, "__dict__", {}) for name, module in list(sys.modules.items()) if "." not in name]
    versions = [str(found) for each in modules if isinstance(found := each.get("__version__"), str)]
    exact = {each for each in versions if each.count(".") > 1} | {sys.version, platform.python_version()}
    folders = {sys.prefix, sys.base_prefix, os.environ.get(SCRATCH, "")} - {"", os.sep}
    known = [*map(re.escape, sorted(exact, key=len, reverse=True)), *(rf"{re.escape(each)}\b\S*" for each in folders)]
    pattern = re.compile(rf"(?<![\d.])(?:{'|'.join(known)})")
    return lambda text: pattern.sub(LEFT_OUT, project.in_working_tree(text))
