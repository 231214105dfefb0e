"""Lists what may undo a change, and searches for the one that does. Every question's explanation searches here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from torchmatrix.model.findings import Experiment
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab

_MOST_FAILURES = 6  # while one joined remedy is halved
_SPECIALIZING_LESS = {
    "allow_unspec_int_on_nn_module": True,
    "force_parameter_static_shapes": False,
    "force_nn_module_property_static_shapes": False,
    "capture_scalar_outputs": True,
}


class Remedy(Struct, frozen=True, forbid_unknown_fields=True):
    """Something to put in place before a case runs. Only timed experiments can change `threads` or a `package`."""

    name: str  # "without oneDNN"
    how: str = ""  # what a user types to get it
    tests: str = ""  # the difference between the columns whose part it measures
    env: dict[str, str] = {}
    flags: dict[str, Any] = {}  # settings and setters under `torch.`
    default: tuple[str, str, Any] | None = None  # a function as `module:name`, its argument, and the value
    statement: str = ""
    statements: tuple[str, ...] = ()  # with which a program can put it in place by itself
    threads: int | None = None
    package: str = ""  # a pattern; the column gets the base's version of it
    requirement: str = ""  # the base's own for that package, where it has one
    only_newer: bool = False  # torch loads only its own major version, and no older minor one
    parts: tuple["Remedy", ...] = ()  # of a joined remedy

    def tried(self, has_helped: bool | None, summary: str) -> Experiment:
        """Return the outcome of an untimed try. `has_helped` is None where the case failed with it."""
        effect: Any = {True: "closes", False: "stays", None: "failed"}[has_helped]
        return self.outcome(effect=effect, summary=summary, workaround=bool(has_helped))

    def outcome(self, **measured: Any) -> Experiment:
        return Experiment(name=self.name, how=self.how, statements=self.statements, default=self.default, **measured)

    def applied(self, task: Task | None = None) -> Task:
        """Return a task's options with this put in place."""
        orders: list[list[Any]] = [["variable", name, value, ""] for name, value in self.env.items()]
        orders += [["setting", path, value, ""] for path, value in self.flags.items()]
        orders += [["default", self.default[0], self.default[2], self.default[1]]] if self.default else []
        orders += [["statement", self.statement, None, ""]] if self.statement else []
        task = task or Task()
        return {**task, "watch": {"remedies": orders, **task.get("watch", {})}}


def search(
    suspects: Iterable[Remedy], attempt: Callable[[Remedy], Experiment], twice: bool = False
) -> list[Experiment]:
    """Try each suspect until one undoes the change. A joined one that helps is halved down to the parts that do.

    With `twice`, a second process must show it too.
    """
    failures = 0

    def narrowed(remedy: Remedy) -> tuple[Remedy, Experiment]:
        nonlocal failures
        tried, middle = attempt(remedy), len(remedy.parts) // 2
        failures += tried.effect == "failed"
        if remedy.parts and (tried.has_helped or tried.effect == "failed"):
            for half in (remedy.parts[:middle], remedy.parts[middle:]):
                if failures < _MOST_FAILURES and (found := narrowed(joined(half)))[1].has_helped:
                    return found
        return remedy, tried

    experiments = []
    for suspect in suspects:
        remedy, tried = narrowed(suspect)
        experiments.append(attempt(remedy) if twice and tried.has_helped else tried)
        if experiments[-1].effect == "closes":
            break
    return experiments


def joined(settings: Sequence[Remedy]) -> Remedy:
    if len(settings) == 1:
        return settings[0]
    flags = {path: value for each in settings for path, value in each.flags.items()}
    how = "; ".join(each.how for each in settings)
    name, statements = f"{settings[0].name} and {len(settings) - 1} more", tuple(each.how for each in settings)
    return Remedy(name, how, flags=flags, statements=statements, parts=tuple(settings))


def setting(path: str, value: Any, is_call: bool = False) -> Remedy:
    name = path.removeprefix("backends.").rpartition("config.")[2]
    what = (
        f"the attention fast path {'on' if value else 'off'} ({name})" if "fastpath" in path else f"{name} = {value!r}"
    )
    how = f"torch.{path}({value!r})" if is_call else f"torch.{path} = {value!r}"
    return Remedy(f"with {what}", how, flags={path: value}, statements=(how,))


def default(path: str, argument: str, value: Any) -> Remedy:
    how = f"{argument}={value!r} in {function_name(path)}()"
    return Remedy(f"with {argument} = {value!r}", how, default=(path, argument, value))


def variable(name: str, value: str) -> Remedy:
    """For one that torch reads when it first needs it, and so after its import."""
    statement = f'os.environ["{name}"] = "{value}"'
    return Remedy(f"with {name} = {value!r}", f"{name}={value}", env={name: value}, statements=(statement,))


def function_name(path: str) -> str:
    return path.partition(":")[2].removesuffix(".__init__") or path.rstrip(":")


def signatures(lab: Lab, column: str, functions: Sequence[str]) -> dict[str, Any]:
    """Return each function's `signature`, `defaults` and `doc`, or None where the column lacks it."""
    return dict(lab.ask(column, {"do": "inspect", "functions": list(functions)}).get("functions", {}))


def changed_defaults(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield each argument of a function whose default differs between two columns, with both values."""
    old, new = before.get("defaults", {}), after.get("defaults", {})
    return ((name, value, new[name]) for name, value in old.items() if name in new and new[name] != value)


def compiler_defaults(lab: Lab, sides: Sequence[str]) -> list[Remedy]:
    """Return the base's value of each setting of Dynamo and Inductor that the column has otherwise."""
    before, after = (_settings(lab, side, "compiler") for side in sides)
    return [setting(path, *old) for path, old in before.items() if after.get(path, old)[0] != old[0]]


def compiler_switches(lab: Lab, column: str) -> list[Remedy]:
    """Return the settings that make Dynamo specialize less, as far as a column has them otherwise."""
    now = _settings(lab, column, "compiler")
    wanted = {f"_dynamo.config.{name}": value for name, value in _SPECIALIZING_LESS.items()}
    return [setting(path, value) for path, value in wanted.items() if now.get(path, (value,))[0] != value]


def switches(lab: Lab, sides: Sequence[str]) -> list[Remedy]:
    """Return the changes of the back ends' settings: the base's own values first, then each switch turned round."""
    before, after = (_settings(lab, side, "backends") for side in sides)
    values = {path: old for path, old in before.items() if after.get(path, old)[0] != old[0]}
    turned = {path: (not value, is_call) for path, (value, is_call) in after.items() if isinstance(value, bool)}
    new = [setting(path, *each) for path, each in turned.items() if path not in before]
    if after and not any("mha." in path for path in after):  # before 2.3 the fast path is left under any mode
        mode = "torch.overrides.BaseTorchFunctionMode().__enter__()"
        new.append(Remedy("with the attention fast path off", mode, statement=mode, statements=(mode,)))
    others = [setting(path, *each) for path, each in turned.items() if path in before and path not in values]
    return [*(setting(path, *old) for path, old in values.items()), *new, *others]


def _settings(lab: Lab, column: str, group: str) -> dict[str, tuple[Any, bool]]:
    found = lab.ask(column, {"do": "inspect", "group": group}).get("settings", [])
    return {path: (value, is_call) for path, value, is_call in found}
