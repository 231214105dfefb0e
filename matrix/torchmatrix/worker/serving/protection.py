"""Keeps the user's code harmless, in this process and in the Python programs that it starts."""

from __future__ import annotations

import importlib
import json
import os
import socket

from torchmatrix.portable.messages import Protection
from torchmatrix.portable.names import SCRATCH, STARTED
from torchmatrix.worker.files import allowed, hooks, natives, private, redirect, shared_memory
from torchmatrix.worker.files.view import Layout, View
from torchmatrix.worker.network import guarding
from torchmatrix.worker.outputs import fast_clock
from torchmatrix.worker.process import commit, compiler_caches, project
from torchmatrix.worker.publishing import hub, record, trackers

_INHERITED = "TORCHMATRIX_PROTECTION"
_SITE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "inherited")
_is_protected = False


def prepare() -> None:
    """Put the hooks on files in place, before any library is imported. They do nothing until `protect` is called."""
    redirect.install()


def protect(protection: Protection, runs_program: bool, parent: socket.socket) -> None:
    """Protect this process, once. Raises Misuse where that cannot be done."""
    global _is_protected
    if _is_protected:
        return
    layout, scratch = private.make_private(protection, runs_program), os.environ[SCRATCH]
    _is_protected = True
    with parent:
        terms = guarding.begin(protection["network"], parent) if layout else None
    if layout:
        _adopt(layout, scratch, protection["may_publish"], terms)
        os.environ[_INHERITED] = json.dumps([layout, scratch, protection["may_publish"], terms])
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_SITE, os.environ.get("PYTHONPATH")]))


def passed_on(variables: dict[str, str]) -> dict[str, str]:
    """Return other variables than this process's, with those that protect the Pythons which get them."""
    own = {name: os.environ[name] for name in (_INHERITED, SCRATCH, "TMPDIR") if name in os.environ}
    path = os.pathsep.join(filter(None, [_SITE, variables.get("PYTHONPATH")]))
    return {**variables, **own, "PYTHONPATH": path}


def inherit() -> None:
    """Share the view of files and the switches of the protected process that started this one."""
    if _INHERITED in os.environ:
        layout, scratch, may_publish, terms = json.loads(os.environ[_INHERITED])
        prepare()
        hooks.view = hooks.view or View(Layout(*layout))
        _adopt(Layout(*layout), scratch, may_publish, guarding.Terms(*terms) if terms else None)
        project.adopt()
        if os.environ.get(STARTED):
            importlib.import_module("torchmatrix.worker.tasks.interpreter").follow()
        else:
            fast_clock.inherit()


def _adopt(layout: Layout, scratch: str, may_publish: bool, terms: guarding.Terms | None) -> None:
    natives.install()
    commit.watch()
    compiler_caches.gather()
    if layout.direct.get(allowed.SHARED_MEMORY) is False:  # not made --writable
        shared_memory.watch(scratch)
    if terms:
        guarding.adopt(terms, scratch)
        hub.download_through_python()
    if not may_publish:
        record.begin(scratch)
        trackers.turn_off(scratch)
        hub.turn_off()
