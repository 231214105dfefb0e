"""Finds the defaults that differ between two installed releases, and the ones among them that undo a change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from torchmatrix.model.findings import Experiment
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab

BACKENDS, COMPILER = "backends", "compiler"  # groups of settings
_MOST_FAILURES = 6
RemedyKind = Literal["setting", "setter", "default", "variable", "statement"]


class Remedy(NamedTuple):
    """Something to put in place before a case runs."""

    kind: RemedyKind
    path: str  # a setting under `torch.`, a function as `module:name`, a variable's name, or a statement
    value: Any  # for a statement, what it does in words
    argument: str = ""  # whose default is changed

    @property
    def name(self) -> str:
        return self.argument or self.path.removeprefix("backends.").rpartition("config.")[2]

    @property
    def title(self) -> str:
        if "fastpath" in self.path:
            return f"the attention fast path {'on' if self.value else 'off'} ({self.name})"
        return str(self.value) if self.kind == "statement" else f"{self.name} = {self.value!r}"

    @property
    def how(self) -> str:
        return {
            "setting": f"torch.{self.path} = {self.value!r}",
            "setter": f"torch.{self.path}({self.value!r})",
            "default": f"{self.argument}={self.value!r} in {function_name(self.path)}()",
            "variable": f"{self.path}={self.value}",
            "statement": self.path,
        }[self.kind]


# Before 2.3 the fast path has no switch, and is left under any mode.
_FAST_PATH_OFF = Remedy(
    "statement", "torch.overrides.BaseTorchFunctionMode().__enter__()", "the attention fast path off"
)


def function_name(path: str) -> str:
    return path.partition(":")[2].removesuffix(".__init__") or path.rstrip(":")


def signatures(lab: Lab, column: str, functions: Sequence[str]) -> dict[str, Any]:
    """Return each function's `signature`, `defaults` and `doc`, or None where the column lacks it."""
    return dict(lab.ask(column, {"do": "inspect", "functions": list(functions)}).get("functions", {}))


def switches(lab: Lab, base: str, column: str) -> list[Remedy]:
    """Return each of the column's back ends' settings turned round. First come those that the base has otherwise."""
    before, after = (settings_of(lab, side, BACKENDS) for side in (base, column))
    turned = [each._replace(value=not each.value) for each in after.values() if isinstance(each.value, bool)]
    turned += [] if not after or any("mha." in path for path in after) else [_FAST_PATH_OFF]
    return list(dict.fromkeys([*_differing(before, after), *sorted(turned, key=lambda each: each.path in before)]))


def applying(remedies: Sequence[Remedy], task: Task | None = None) -> Task:
    """Return a task's options with these remedies put in place before the case runs."""
    task = task or Task()
    return {**task, "watch": {"remedies": [list(each) for each in remedies], **task.get("watch", {})}}


def settings_of(lab: Lab, column: str, group: str) -> dict[str, Remedy]:
    found = lab.ask(column, {"do": "inspect", "group": group}).get("settings", [])
    return {path: Remedy("setter" if is_call else "setting", path, value) for path, value, is_call in found}


def changed_settings(lab: Lab, base: str, column: str, group: str) -> list[Remedy]:
    """Return the base's value of each setting that both columns have, where they differ."""
    return _differing(*(settings_of(lab, side, group) for side in (base, column)))


def _differing(before: Mapping[str, Remedy], after: Mapping[str, Remedy]) -> list[Remedy]:
    return [each for path, each in before.items() if path in after and after[path].value != each.value]


def changed_defaults(path: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Remedy]:
    """Yield the base's default of each argument that a function has in both columns, where they differ."""
    old, new = before.get("defaults", {}), after.get("defaults", {})
    return (Remedy("default", path, value, name) for name, value in old.items() if name in new and new[name] != value)


def narrowed(suspects: Sequence[Remedy], helps: Callable[[Sequence[Remedy]], bool | None]) -> list[Remedy]:
    """Halve the suspects down to those that undo the change. `helps` gives None for a set that cannot run."""
    failures = 0

    def search(some: Sequence[Remedy]) -> list[Remedy]:
        nonlocal failures
        helped = helps(some) if some and failures < _MOST_FAILURES else False
        failures += helped is None
        if helped is False or len(some) == 1:
            return list(some) if helped else []
        middle = len(some) // 2
        return search(some[:middle]) or search(some[middle:]) or (list(some) if helped else [])

    return search(suspects)


def experiment(remedies: Sequence[Remedy], has_helped: bool | None, summary: str) -> Experiment:
    effect: Any = {True: "closes", False: "stays", None: "failed"}[has_helped]
    name = f"with {remedies[0].title}" + f" and {len(remedies) - 1} more" * (len(remedies) > 1)
    how = "; ".join(each.how for each in remedies)
    return Experiment(name=name, how=how, effect=effect, summary=summary, workaround=bool(has_helped))
