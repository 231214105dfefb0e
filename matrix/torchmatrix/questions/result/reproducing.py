"""Writes the call at fault as a script on made-up inputs, which prints its distance from float64."""

import re

from torchmatrix.portable.messages import RecordedCall
from torchmatrix.questions import snippets
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.wording import figure

_APART = 10
_SAME = 1e-4


def reproduced(lab: Lab, pair: Pair, call: RecordedCall, base_call: RecordedCall, phase: str) -> tuple[str, str] | None:
    """Return a script and a sentence, if the script shows a difference between the columns' environments."""
    columns = lab.column(pair.base), lab.column(pair.column)
    backward = (
        f"return {call['backward'].replace('torch.ones_like(', 'torch.cos(')}"
        if phase == "backward" and call["backward"]
        else ""
    )
    code = snippets.snippet(
        {**call, "call": call["call"] if backward else f"return {call['call']}", "backward": backward},
        base_call,
        *columns,
    )
    names = [line.partition(" ")[0] for line in call["set_up"]]
    ending = [
        "first = lambda y: (y if torch.is_tensor(y) else y[0]).detach().double().clone()",
        "is_float = lambda x: torch.is_tensor(x) and x.is_floating_point()",
        "wide = lambda x: x.detach().double().requires_grad_(x.requires_grad) if is_float(x) else x",
        f"inputs = [wide(x) for x in [{', '.join(names)}]]",
        "y = first(call())",
        f"[{', '.join(names)}] = inputs",
        "exact = first(call())",
        "error, seen = (y - exact).norm() / exact.norm(), sum(x.abs().sum() for x in inputs if is_float(x))",
        'print(f"torch {torch.__version__}: inputs {seen:.6e}, result {y.norm():.6e}, {error:.1e} from float64")',
    ]
    text = snippets.program(code, *columns, lab.device, ending)
    printed = (lab.ask(side, {"do": "inspect", "code": text}).get("printed", "") for side in pair.sides)
    found = [
        [float(each) for each in row]
        for text in printed
        for row in re.findall(r"inputs (\S+), result (\S+), (\S+) from", text)
    ]
    if len(found) < 2:
        return None
    (inputs, results, errors) = zip(*found, strict=True)
    if max(errors) > _APART * max(min(errors), 1e-7):
        return (
            text,
            f"reproducer.py shows it with torch alone: {figure(errors[1])} from float64, not {figure(errors[0])}.",
        )
    if _is_near(*inputs) and not _is_near(*results):
        return text, f"reproducer.py shows it with torch alone: a norm of {results[1]:.5g}, not {results[0]:.5g}."
    return None


def _is_near(one: float, other: float) -> bool:
    return abs(one - other) <= _SAME * abs(one) or str(one) == str(other)
