"""Finds the defaults that differ between two installed releases, and the ones among them that undo a change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torchmatrix.model.findings import Experiment
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab

BACKENDS, COMPILER = "backends", "compiler"  # groups of settings
_MOST_FAILURES = 6


class Remedy(NamedTuple):
    """A setting of torch's with a value, or a default of one function's argument."""

    path: str  # a setting under `torch.`, a function as `module:name`, a variable as `$NAME`, or a statement
    value: Any
    argument: str = ""
    is_call: bool = False  # the setting is made by calling `path`

    @property
    def name(self) -> str:
        return self.argument or self.path.removeprefix("backends.").lstrip("$").rpartition("config.")[2]

    @property
    def title(self) -> str:
        if "fastpath" in self.path:
            return f"the attention fast path {'on' if self.value else 'off'} ({self.name})"
        return str(self.value) if self.path.endswith(")") else f"{self.name} = {self.value!r}"

    @property
    def how(self) -> str:
        if self.argument:
            return f"{self.argument}={self.value!r} in {function_name(self.path)}()"
        if self.path.endswith(")"):
            return self.path
        if self.path.startswith("$"):
            return f"{self.name}={self.value}"
        return f"torch.{self.path}({self.value!r})" if self.is_call else f"torch.{self.path} = {self.value!r}"


# Before 2.3 the fast path has no switch, and is left under any mode.
_FAST_PATH_OFF = Remedy("torch.overrides.BaseTorchFunctionMode().__enter__()", "the attention fast path off")


def function_name(path: str) -> str:
    return path.partition(":")[2].removesuffix(".__init__") or path.rstrip(":")


def signatures(lab: Lab, column: str, functions: Sequence[str]) -> dict[str, Any]:
    """Return each function's `signature`, `defaults` and `doc`, or None where the column lacks it."""
    return dict(lab.ask(column, {"do": "inspect", "functions": list(functions)}).get("functions", {}))


def switches(lab: Lab, base: str, column: str) -> list[Remedy]:
    """Return each of the column's back ends' settings turned round. First come those that the base has otherwise."""
    before, after = (settings_of(lab, side, BACKENDS) for side in (base, column))
    differing = [before[path] for path in after if path in before and before[path].value != after[path].value]
    turned = [each._replace(value=not each.value) for each in after.values() if isinstance(each.value, bool)]
    turned += [] if not after or any("mha." in path for path in after) else [_FAST_PATH_OFF]
    return list(dict.fromkeys([*differing, *sorted(turned, key=lambda each: each.path in before)]))


def applying(remedies: Sequence[Remedy], task: Task | None = None) -> Task:
    """Return a task's options with these remedies put in place before the case runs."""
    task = task or Task()
    return {**task, "watch": {"remedies": [list(each) for each in remedies], **task.get("watch", {})}}


def settings_of(lab: Lab, column: str, group: str) -> dict[str, Remedy]:
    found = lab.ask(column, {"do": "inspect", "group": group}).get("settings", [])
    return {path: Remedy(path, value, is_call=is_call) for path, value, is_call in found}


def changed_settings(lab: Lab, base: str, column: str, group: str) -> list[Remedy]:
    """Return the base's value of each setting that both columns have, where they differ."""
    before, after = (settings_of(lab, side, group) for side in (base, column))
    return [each for path, each in before.items() if path in after and after[path].value != each.value]


def changed_defaults(path: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Remedy]:
    """Yield the base's default of each argument that a function has in both columns, where they differ."""
    old, new = before.get("defaults", {}), after.get("defaults", {})
    return (Remedy(path, value, name) for name, value in old.items() if name in new and new[name] != value)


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
