"""Words where a program's results part, and what was compared."""

from collections.abc import Sequence

from torchmatrix.model import units
from torchmatrix.model.answers import Divergence
from torchmatrix.questions.base import Pair, over_steps, place
from torchmatrix.questions.result.observed import Compared, Limit

_WHEN = {
    "start": "At the start",
    "input": "In step {}",
    "forward": "In the forward pass of step {}",
    "backward": "In the backward pass of step {}",
    "update": "In update {}",
}
# For a program with too few steps to find their boundary, which is compared as a whole.
_WITHOUT_STEPS = _WHEN | {
    "input": "At a call of the model",
    "forward": "In a forward pass",
    "backward": "In a backward pass",
    "update": "In an optimizer's update",
}
_SMALLEST_PERCENT = 1e-6
_LIMITS = {
    "fails at once": "It fails before any step was seen.",
    "failed": "It failed while it was compared: {text}.",
    "stalled": "The comparison stalled in step {step}: {text}.",
    "noise failed": "It failed while the tolerances were measured: {text}.",
    "unshared draws": "The columns differ after {text}{inside}, which cannot be given the same random numbers in both.",
    "unshared draws of ranks": "The gradients differ, and the other ranks cannot be given the same random numbers."
    " Rank 0's forward pass agrees.",
    "unshared draws of workers": "The inputs differ, and a loader's workers cannot be given the same random numbers."
    " With num_workers=0 they can.",
    "uncovered": "Nothing was found to differ, but {layers} could not be compared on equal inputs, or the baseline"
    " does not repeat its own result there.",
    "threads": "Nothing was found to differ, but what {classes} computes in other threads or workers could"
    " not be compared.",
    "trains in a thread": "It trains in threads or in a pool's workers, whose order is a matter of chance and"
    " cannot be compared.",
    "processes": "Nothing was found to differ, but only {count} of its {of} processes could be compared to the end.",
    "races": "Its processes race to update shared weights, so each was compared on a copy of its own. What they"
    " learn together could not be compared.",
    "unreadable": "Nothing was found to differ, but what {layers} returns could not be read.",
    "nothing to compare": "It calls no model and prints no result that repeats.",
    "nan in some runs": "Later on it printed NaN or infinity in {count} of {of} runs in {names[0]}, and in none in"
    " {names[1]}. That may be chance: seed the program to tell.",
    "unkept lines": "It prints too much: {lines} in the middle differ, and were not compared by their numbers.",
    "unread files": "The columns differ in {paths}, whose contents could not be compared.",
    "shared files": "It writes {paths}, which could not be compared: there are over 2,000 files, or both columns write"
    " to the same place, as --writable and --in-place let them.",
    "sampled": "The model is large, so its layers took turns at being given equal inputs.",
    "some threads": "Of {of} calls in other threads or workers, {count} had a partner in the baseline and"
    " were compared.",
    "ties": "In {calls} the largest output is another, on a near tie.",
    "jump": "A gradient was off by {error} in step {step} alone, as when an activation changes its sign.",
    "inputs vary": "Its inputs or first weights vary in the baseline itself, so both columns were given the same.",
    "lines vary": "{lines} varied in the baseline itself, in whole or in part.",
    "files vary": "Parts of {paths} varied in the baseline itself.",
    "later lines": "What it prints or writes after those steps was not compared.",
    "nan in both": "Later on it prints NaN or infinity in some runs of both columns.",
    "worded": "{text}",
}


def summary(pair: Pair, compared: Compared, changes: Sequence[Divergence]) -> str:
    drawn = [drawing(each) for each in compared.divergences if each.kind == "random"]
    if changes:
        shown = [changes[0], *(each for each in changes[1:] if each.kind == "nan" or each.phase in ("output", "file"))]
        timing = pair.log.timings.get(pair.case.id)
        told = (_in_process(each, compared, sentence(each, not timing or bool(timing.steps))) for each in shown)
        return " ".join([*told, *drawn])
    if compared.gaps:
        return " ".join([*map(_limit, compared.gaps), *drawn])
    said = "Identical" if compared.is_exact else "Equal up to rounding"
    said += " with the same random numbers" * compared.shares_draws
    if compared.of_layers:
        said += f" in {compared.layers} of {units.count(compared.of_layers, 'layer')}"
        said += ", forward and backward" * compared.has_backward
        said += f", in {compared.processes} processes" * (compared.processes > 1)
    counts = {"printed line": compared.lines, "file": compared.files}
    left = " and ".join(units.count(count, what) for what, count in counts.items() if count)
    said += f", {over_steps(pair, compared.steps)}" * bool(compared.tensors)
    said += f"{', and' if compared.tensors else ','} in {left}." if left else "."
    if compared.closest:
        error, tolerance = map(percent, compared.closest)
        said += f" The worst output differs by {error}; its tolerance is {tolerance}."
    only = [] if compared.tensors else ["It calls no model that could be followed."]
    return " ".join([said, *drawn, *only, *map(_limit, compared.limits)])


def _in_process(found: Divergence, compared: Compared, said: str) -> str:
    is_named = found.process or (found.process == 0 and compared.processes > 1)
    return f"Process {found.process}: {said[0].lower()}{said[1:]}" if is_named else said


def sentence(found: Divergence, has_steps: bool = True) -> str:
    if found.differs_in == "steps":
        return f"It ends sooner in {found.after}."
    if found.phase == "output":
        return f"{_printed(found)}{f', at {place(found.file, found.line)}' if found.file else ''}."
    if found.phase == "file":
        return _written(found)
    where = f"`{found.parameter}`" if found.parameter else "the loss" if found.is_loss else module_name(found.module)
    if found.phase == "input":
        where = f"what {f'`{found.module}`' if found.module else 'the model'} is given"
    when = (_WHEN if has_steps else _WITHOUT_STEPS)[found.phase].format(found.step)
    when = f"In its call {found.call}" if found.call and not has_steps else when
    when = f"When its model is first called, after step {found.step}" if found.phase == "start" and found.step else when
    if found.kind != "value":
        return f"{when}, in {where}, {_oddity(found)}."
    if found.differs_in == "index":
        return f"{when}, {where} chooses another index, and not on a near tie."
    allowed = "the tolerance is" if found.tolerance is not None else "rounding gives"
    allowed += f" {percent((found.noise if found.tolerance is None else found.tolerance) or 0)}"
    part = f" in its {found.differs_in}" * bool(found.differs_in)
    return f"{when}, {where} differs by {percent(found.error or 0)}{part}; {allowed}."


def drawing(found: Divergence) -> str:
    where = [
        f" in {module_name(found.module)}" if found.module else "",
        f", at {place(found.file, found.line)}" * bool(found.file),
    ]
    what = (
        "dropout (bernoulli_)"
        if found.operator in ("bernoulli_", "native_dropout") and found.module is not None
        else found.operator
    )
    return f"Seeded runs will not repeat: {what} draws other numbers{''.join(where)}."


def module_name(module: str | None) -> str:
    return "the code outside the model" if module is None else f"`{module}`" if module else "the model's own code"


def figure(error: float) -> str:
    return f"{error:.1e}".replace("e-0", "e-").replace("e+00", "") if error else "0"


def percent(error: float) -> str:
    """Word a relative error with two digits. One of float64's size would be a row of zeros."""
    if error < _SMALLEST_PERCENT / 100:
        return figure(error)
    return f"{float(f'{100 * error:.2g}'):f}".rstrip("0").rstrip(".") + "%"


def _printed(found: Divergence) -> str:
    if found.before and found.after:
        return f"{found.column} prints `{found.after}` where {found.base} prints `{found.before}`"
    return found.detail or f"It {'no longer' if found.before else 'now'} prints `{found.before or found.after}`"


def _written(found: Divergence) -> str:
    file = f"`{found.path}`" + f", written at {place(found.file, found.line)}," * bool(found.file)
    where = f"In {file.rstrip(',')}, `{found.parameter}`" if found.parameter else f"The file {file}"
    if found.differs_in == "file":
        return f"{where} is no longer written."
    if found.differs_in in ("parts", "bytes"):
        return f"{where} has other {found.differs_in}."
    if found.differs_in:
        return f"{where} differs: {_oddity(found)}."
    if found.error is None:
        return f"{where} has {'NaN or infinity in one column only' if found.kind == 'nan' else 'other text'}."
    allowed = f"; the tolerance is {percent(found.tolerance)}" if found.tolerance else ""
    return f"{where} differs by {percent(found.error)}{allowed}."


def _oddity(found: Divergence) -> str:
    if found.differs_in in ("nan", "infinite"):
        counts = {found.column: int(found.after), found.base: int(found.before)}
        (odd, count), (other, fewer) = sorted(counts.items(), key=lambda each: -each[1])
        values = "1 value is" if count == 1 else f"{'all ' * (count == found.elements)}{count:,} values are"
        what = "NaN" if found.differs_in == "nan" else "infinite"
        return f"{values} {what} in {odd}, and {f'{fewer:,}' if fewer else 'none'} in {other}"
    if found.differs_in:
        return f"the {found.differs_in} is {found.after} in {found.column}, and {found.before} in {found.base}"
    return found.detail


def _limit(limit: Limit) -> str:
    names = [module_name(each) for each in limit.names]
    more = [f"{limit.count - 3} more layers"] if len(names) > 4 else []
    return _LIMITS[limit.kind].format(
        **{name: getattr(limit, name) for name in ("text", "step", "count", "of", "names")},
        error=percent(limit.error),
        inside="".join(f" in {each}" for each in names),
        layers=units.listed([*names[:3], *more] if more else names) or "the code outside the model",
        classes=units.listed(limit.names),
        paths=units.listed([*names[:3], f"{limit.count - 3} more files"] if more else names),
        calls=units.count(limit.count, "call"),
        lines=units.count(limit.count, "printed line"),
    )
