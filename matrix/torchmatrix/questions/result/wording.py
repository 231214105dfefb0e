"""Words where a program's results part, and what was compared."""

from collections.abc import Sequence

from torchmatrix.model import units
from torchmatrix.model.answers import Divergence
from torchmatrix.questions.base import Pair, over_steps, place
from torchmatrix.questions.result.programs import Compared

_WHEN = {
    "start": "At the start",
    "input": "In step {}",
    "forward": "In the forward pass of step {}",
    "backward": "In the backward pass of step {}",
    "update": "In update {}",
}


def summary(pair: Pair, compared: Compared, changes: Sequence[Divergence]) -> str:
    drawn = [drawing(each) for each in compared.divergences if each.kind == "random"]
    if changes:
        shown = [changes[0], *(each for each in changes[1:] if each.kind == "nan" or each.phase == "output")]
        return " ".join([*map(sentence, shown), *drawn])
    if compared.unchecked:
        return " ".join([compared.unchecked, *drawn])
    what = over_steps(pair, compared.steps) if compared.tensors else f"in {units.count(compared.lines, 'printed line')}"
    said = "Identical" if compared.is_exact else "Equal up to rounding"
    said += f"{' with shared draws' * compared.shares_draws}, {what}"
    if compared.largest:
        said += f": an error of {figure(compared.largest[0])}, where one rounding gives {figure(compared.largest[1])}"
    only = [] if compared.tensors else ["It calls no model that could be followed."]
    return " ".join([f"{said}.", *drawn, *only, *compared.remarks])


def sentence(found: Divergence) -> str:
    if found.phase == "output":
        return f"{found.detail}{f', at {place(found.file, found.line)}' if found.file else ''}."
    where = f"`{found.parameter}`" if found.parameter else module_name(found.module)
    where = "what the model is given" if found.phase == "input" and not found.module else where
    when = _WHEN[found.phase].format(found.step)
    if found.kind != "value":
        what = "NaN or infinity" if found.kind == "nan" else "Another shape or dtype"
        return f"{what} {when[0].lower()}{when[1:]}, in {where}: {found.detail}."
    figures = f"{figure(found.error or 0)}, where one rounding gives {figure(found.noise or 0)}"
    return f"{when}, {where} differs by {figures}." + (
        f" {found.detail}." if found.detail and found.module is not None else ""
    )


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
    return "the loss" if module is None else f"`{module}`" if module else "the model's own code"


def figure(error: float) -> str:
    return f"{error:.1e}".replace("e-0", "e-").replace("e+00", "") if error else "0"
