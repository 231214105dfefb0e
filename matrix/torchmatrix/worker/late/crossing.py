"""Hands a program's saved files to another column, and tries that column's: loads them, restores them, calls them.

This happens in the program's own process after its end, where its classes and its objects still exist.
"""

from __future__ import annotations

import contextlib
import functools
import json
import operator
import os
import re
import shutil
import sys
from typing import Any, Iterator

from torchmatrix.worker.files import private
from torchmatrix.worker.late.saving import Saved, Saving, fingerprint, parts

TREE = "files"  # all that the program wrote, for a run that resumes from it
_LIST = "saved.json"
_MOST_FILES = 12
_MOST_VALUES = 4096  # of an output
_ROWS = 8
_SHARE_OF_DISK = 0.25
# Far above rounding through a whole model, since nothing here measures that. `result` is the precise comparison.
_TOLERANCE, _TOLERANCE_IN_16_BITS = 0.02, 0.2


class Crossing:
    def __init__(self, saving: Saving, here: str, folder: str) -> None:
        self._saving, self._here, self._folder = saving, here, folder
        self._own: dict[str, Saved] = {}

    def offer(self) -> dict[str, Any]:
        """Copy the files to the folder, with what this column makes of them. Return what is known of them."""
        written = [each for each in private.written(self._here) if os.path.isfile(self._path(each))]
        by_contents = {fingerprint(self._path(each)): each for each in reversed(written)} if self._saving.saved else {}
        # Of a series such as epoch-1.pt and epoch-2.pt, the last stands for all.
        found = [(by_contents[key], saved) for key, saved in self._saving.saved.items() if key in by_contents]
        self._own = dict(list({_series(name): (name, saved) for name, saved in found}.values())[-_MOST_FILES:])
        sought = self._saving.sought - {self._here}
        resumes = any(
            self._path(name) == each or self._path(name).startswith(each + os.sep)
            for name, _ in found
            for each in sought
        )
        resumes |= self._here in self._saving.sought and bool(found)
        room, listed, too_large = _SHARE_OF_DISK * shutil.disk_usage(self._folder).free, {}, []
        for name in dict.fromkeys([*self._own, *(written if resumes else ())]):
            if (room := room - os.path.getsize(self._path(name))) < 0:
                too_large += [name] * (name in self._own)
                continue
            os.makedirs(os.path.dirname(copy := stored(self._folder, name)), exist_ok=True)
            shutil.copyfile(self._path(name), copy)
            if name in self._own:
                listed[name] = self._described(name, copy)
        with open(os.path.join(self._folder, _LIST), "w") as file:
            json.dump(listed, file)
        places = {name: (saved.file, saved.line) for name, saved in self._own.items()}
        return {"files": places, "too_large": too_large, "resumes": resumes, "written": written if resumes else []}

    def take(self, folder: str) -> dict[str, Any]:
        """Return the `status` and the `error` of each file in another column's folder."""
        with open(os.path.join(folder, _LIST)) as file:
            theirs = json.load(file)
        with open(os.path.join(self._folder, _LIST)) as file:
            ours = {_series(name): (name, each) for name, each in json.load(file).items()}
        return {
            name: self._taken(stored(folder, name), each, *ours.get(_series(name), ("", {})))
            for name, each in theirs.items()
        }

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._here, name))

    def _described(self, name: str, copy: str) -> dict[str, Any]:
        """Use a file of this column's own. Only what works here can be held against another column."""
        saved = self._own[name]
        found: dict[str, Any] = {"kind": saved.kind, "restores": [], "calls": []}
        for options in (self._saving.loaded.get(self._path(name)), {"weights_only": False}):
            if options is not None and "options" not in found:
                try:
                    whole, found["options"] = _load(saved.kind, copy, options), options
                except Exception as error:
                    found["error"] = _said(error)
        if "options" not in found:
            return found
        for keys, owner in saved.owners.items():
            with contextlib.suppress(Exception):
                _restore(owner, whole, keys)
                found["restores"].append(keys)
        for keys, model in _models(saved, whole, found["restores"]):
            known = self._saving.inputs_of(model) if keys in saved.owners else saved.inputs
            for inputs in (each for whole_batch in known for each in (_first_rows(whole_batch), whole_batch)):
                with contextlib.suppress(Exception):
                    first, again = _called(model, inputs, 0), _called(model, inputs, 1)
                    _torch().save(inputs, f"{copy}.inputs{len(found['calls'])}")
                    found["calls"].append([keys, first if _agree(first, again, 0.01) else None])
                    break
        return found

    def _taken(self, path: str, theirs: dict[str, Any], name: str, ours: dict[str, Any]) -> dict[str, str]:
        if "options" not in theirs:
            return {"status": "unchecked", "error": theirs["error"]}
        saved = self._own.get(name) or Saved(theirs["kind"], "", 0, {}, [])
        restored = [tuple(keys) for keys in ours.get("restores", ()) if keys in theirs["restores"]]
        try:
            whole = _load(theirs["kind"], path, ours.get("options", {"weights_only": False}))
            for keys in restored:
                _restore(saved.owners[keys], whole, keys)
            models = dict(_models(saved, whole, restored))
            for number, (keys, wanted) in enumerate(theirs["calls"]):
                inputs = None
                with contextlib.suppress(Exception):
                    inputs = _load("pickle", f"{path}.inputs{number}", {"weights_only": False})
                if inputs and tuple(keys) in models and (keys in theirs["restores"]) == (tuple(keys) in restored):
                    given = _called(models[tuple(keys)], inputs, 0)
                    if wanted and not _agree(wanted, given):
                        return {"status": "changed", "error": "its model gives another output on the same inputs"}
        except Exception as error:
            # Without a file of its own to go by, this column may have ended before it defined what the file needs.
            is_own_fault = not ours or isinstance(error, MemoryError) or "out of memory" in str(error)
            return {"status": "unchecked" if is_own_fault else "changed", "error": _said(error)}
        return {"status": "same", "error": ""}


def stored(folder: str, name: str) -> str:
    return os.path.join(folder, TREE, name.replace(os.sep, "%2F"))


def _series(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _torch() -> Any:
    return sys.modules["torch"]


def _said(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:1000]


def _load(kind: str, path: str, options: dict[str, Any]) -> Any:
    torch = _torch()
    if kind == "script":
        return torch.jit.load(path)
    with open(path, "rb") as file:
        return torch.export.load(file).module() if kind == "export" else torch.load(file, **options)


def _restore(owner: Any, whole: Any, keys: tuple[Any, ...]) -> None:
    """Load a state into its owner. An optimizer or a scheduler shows a missing entry only when it next steps."""
    owner.load_state_dict(functools.reduce(operator.getitem, keys, whole))
    torch = _torch()
    if isinstance(owner, torch.optim.Optimizer):
        weights = [each for group in owner.param_groups for each in group["params"] if each.requires_grad]
        before = [each.detach().to("cpu", copy=True) for each in weights]
        for each in weights:
            each.grad = torch.zeros_like(each)  # not a patch
        try:
            owner.step()
        finally:
            for each, values in zip(weights, before):
                each.data.copy_(values)
                each.grad = None  # not a patch
    elif not isinstance(owner, torch.nn.Module):
        owner.step(*[0.0] * isinstance(owner, torch.optim.lr_scheduler.ReduceLROnPlateau))


def _models(saved: Saved, whole: Any, restored: list[Any]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    for keys, part in [*parts(whole), *((keys, saved.owners[keys]) for keys in restored)]:
        # A compiled model would be compiled again for this call.
        if isinstance(part, _torch().nn.Module):
            yield keys, getattr(part, "_orig_mod", part)


def _first_rows(inputs: Any) -> Any:
    """Return the start of a batch, which most models take too, and which costs less."""

    def cut(value: Any) -> Any:
        return value.detach()[:_ROWS].clone() if isinstance(value, _torch().Tensor) and value.dim() > 1 else value

    with contextlib.suppress(Exception):  # a sparse or a nested tensor
        return tuple(map(cut, inputs[0])), {name: cut(each) for name, each in inputs[1].items()}
    return inputs


def _called(model: Any, inputs: Any, seed: int) -> list[Any]:
    """Return a sample of each floating-point output, with the size of its elements."""
    torch = _torch()
    with contextlib.suppress(NotImplementedError):  # an exported model keeps its mode
        model.eval()
    torch.manual_seed(seed)
    with torch.no_grad():
        result = model(*inputs[0], **inputs[1])
    tensors = [each for _, each in parts(result) if isinstance(each, torch.Tensor) and each.is_floating_point()]
    return [[each.element_size(), each.flatten()[:: 1 + each.numel() // _MOST_VALUES].tolist()] for each in tensors[:8]]


def _agree(wanted: list[Any], given: list[Any], share: float = 1.0) -> bool:
    torch = _torch()
    if [len(values) for _, values in wanted] != [len(values) for _, values in given]:
        return False
    for (size, old), (_, new) in zip(wanted, given):
        old, new = (torch.tensor(each, dtype=torch.float64).nan_to_num(0.0, 0.0, 0.0) for each in (old, new))
        if (old - new).norm() > share * (_TOLERANCE if size > 2 else _TOLERANCE_IN_16_BITS) * old.norm() + 1e-5:
            return False
    return True
