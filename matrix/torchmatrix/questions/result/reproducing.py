"""Writes the call at fault as a script on made-up inputs, which prints its distance from float64."""

from torchmatrix.portable.messages import RecordedCall
from torchmatrix.portable.tolerances import is_near
from torchmatrix.questions.base import Lab, Pair, Reproducer
from torchmatrix.questions.reproducer import figures
from torchmatrix.questions.result.wording import figure

_APART = 10
_SAME = 1e-4


def reproduced(lab: Lab, pair: Pair, call: RecordedCall, base_call: RecordedCall, phase: str) -> Reproducer | None:
    """Return a script, if it shows a difference between the columns' environments."""
    if phase == "backward" and call["backward"]:
        call = {**call, "backward": f"return {call['backward'].replace('torch.ones_like(', 'torch.cos(')}"}
    else:
        call = {**call, "call": f"return {call['call']}", "backward": ""}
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
    if (found := figures(lab, pair, (base_call, call), ending, r"inputs (\S+), result (\S+), (\S+) from")) is None:
        return None
    inputs, norms, errors = zip(found.before, found.after, strict=True)
    if max(errors) > _APART * max(min(errors), 1e-7):
        shows = f"{figure(errors[1])} from float64, not {figure(errors[0])}"
    elif is_near(*inputs, _SAME) and not is_near(*norms, _SAME):
        shows = f"a norm of {norms[1]:.5g}, not {norms[0]:.5g}"
    else:
        return None
    return Reproducer(found.text, f"shows it with torch alone: {shows}.")
