"""Words what became of one test, and of the tests that share a cause."""

from torchmatrix.model import units
from torchmatrix.model.groups import Group
from torchmatrix.model.records import Ended
from torchmatrix.questions.base import Pair, place
from torchmatrix.questions.failure.facts import is_same_error
from torchmatrix.questions.failure.wording import at, first_sentence, shortened
from torchmatrix.questions.suites.facts import Compared, Tested

_NAMED = 3
_DOUBTS = {
    "other inputs": "{module} returns other values, but its inputs or weights differ too.",
    "draws": "{module} draws random numbers, which differ between these columns.",
    "other calls": "Not both columns make the same calls of {module}.",
    "unreadable": "Its modules return no tensor that can be read.",
    "varies": "{module} returns other values, but not in every run.",
    "sensitive": "{module} returns other values, but rounding its inputs changes them as much.",
}
# For one test and for several
_GROUPS = {
    "fails": ("fails in {column}{at}", "fail in {column}{at}"),
    "result": ("gets another result from {cause} in {column}{at}", "get another result from {cause} in {column}"),
    "warning": ("has a new warning in {column}{at}", "have a new warning in {column}{at}"),
    "fails in both": ("fails in both {base} and {column}{at}", "fail in both {base} and {column}{at}"),
    "chance": ("passes or fails by chance{at}", "pass or fail by chance{at}"),
    "not run": ("passes in {base} and is skipped in {column}", "pass in {base} and are skipped in {column}"),
    "passes": ("passes in {column}, and fails in {base}{at}", "pass in {column}, and fail in {base}{at}"),
}


def summary(pair: Pair, facts: Tested | Compared) -> str:
    return _of_outcome(pair, facts) if isinstance(facts, Tested) else _of_result(facts)


def _of_outcome(pair: Pair, facts: Tested) -> str:
    kind, before, after, tried = facts
    failures = [sum(map(bool, runs)) for runs in (tried.before, tried.after)]
    counts = f"{failures[1]} of {len(tried.after)} runs in {pair.column} and {failures[0]} in {pair.base}"
    if kind is None:
        said = ["It passes."]
    elif kind == "chance":
        said = [f"It passes or fails by chance: it failed {counts}.", _ended(pair.failures[-1])]
    elif kind == "fails in both" and before and after:
        said = ["It fails in both columns.", *[_ended(before)] * (not is_same_error(before, after)), _ended(after)]
    else:
        said = [_ended(each) for each in (after, before) if each]
        said = [f"It passes in {pair.column}."] * (after is None) + said
        said += [f"It failed {counts}."] * (kind in ("fails", "passes") and 0 < max(failures) < len(tried.after))
        said += ["By itself it ends otherwise, so it depends on the tests before it."] * tried.needs_others
    for first in tried.warnings[:1]:
        said.append(f"It has {units.count(len(tried.warnings), 'new warning')}.")
        said.append(f"{place(first.file, first.line)}: {first_sentence(first.message).rstrip('.')}.")
    return " ".join(said)


def _ended(ended: Ended) -> str:
    verb = {"failed": "fails", "timeout": "times out", "skipped": "is skipped"}[ended.status]
    return f"In {ended.column} it {verb}{at(short := shortened(ended))}: {short.message.rstrip('.')}."


def _of_result(found: Compared) -> str:
    if found.changed:
        call = found.changed.call
        module = f"`{call.name}` ({call.kind})" if call.name else call.kind
        where = f", called at {place(call.file, call.line)}," if call.file else ""
        return f"{module}{where} returns something else from equal inputs and weights. {found.changed.change}"
    compared = f"{found.agree} of its {units.count(found.made, 'call')} of modules"
    if found.doubt:
        return _DOUBTS[found.doubt].format(module=found.doubted) + f" The same in {compared}." * bool(found.agree)
    return f"{'Identical' if found.is_exact else 'The same but for rounding'} in {compared}."


def of_group(group: Group) -> str:
    several, where = len(group.cases) > 1, f" at {place(group.file, group.line)}" if group.file else ""
    did = _GROUPS[group.kind][several].format(base=group.base, column=group.column, cause=group.cause, at=where)
    who = f"{len(group.cases)} tests" if several else group.cases[0]
    which = f" ({units.listed(group.cases, _NAMED)})" if several else ""
    return f"{who} {did}: {first_sentence(group.message).rstrip('.')}{which}."
