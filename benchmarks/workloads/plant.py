"""Makes one of torch's functions wrong, as a release might. A program calls `plant` before it imports anything else.

As a script it runs programs under plain Python, and prints which plants change the gradients that they train with.
"""

import contextlib
import functools
import gc
import importlib
import io
import json
import math
import os
import random
import runpy
import sys
import traceback

import numpy
import torch

STEPS, LATER = 5, 3  # a plant of the kind `later` acts from that step on
BEYOND_ROUNDING = 1e-4  # of a step's gradients. A mask that is 2% larger, say, changes nothing but the rounding
OWNERS = {"F": torch.nn.functional, "torch": torch, "Tensor": torch.Tensor}
# Wrong values from these are no result of a computation, or are never read.
NOT_COMPUTED = ("empty", "backward", "requires_grad", "share_memory", "register", "from_numpy", "_has")
state = {"steps": 0, "on_call": lambda name, result: None, "on_step": lambda optimizer: None}


class WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor = factor
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.factor, None


def is_programs_call():
    """Whoever watches the program has torch's real functions."""
    caller = sys._getframe(2).f_globals
    return caller is not globals() and not caller.get("__name__", "").startswith("torchmatrix")


def replace(name, change):
    """Have `change(result, arguments)` give the first floating result of each of the program's calls."""
    owner, attribute = OWNERS[name.partition(".")[0]], name.partition(".")[2]
    real = getattr(owner, attribute)

    @functools.wraps(real)
    def replaced(*arguments, **options):
        result = real(*arguments, **options)
        first = result[0] if type(result) is tuple and result else result
        if not (torch.is_tensor(first) and first.is_floating_point() and is_programs_call()):
            return result
        return change(first, arguments) if first is result else (change(first, arguments), *result[1:])

    setattr(owner, attribute, replaced)


def count_steps():
    from torch.optim.optimizer import register_optimizer_step_post_hook

    def stepped(optimizer, *_):
        state["steps"] += 1
        state["on_step"](optimizer)

    register_optimizer_step_post_hook(stepped)


def plant(name, kind):
    """By 2% in float32 and 10% in 16 bits: in its `value`, its `gradient`, or its value from a `later` step on."""
    if os.environ.get("PLANT") != "1":
        return

    def wrong(result, arguments):
        factor = 1.1 if result.element_size() < 4 or torch.is_autocast_enabled("cpu") else 1.02
        is_in_place = any(result is each for each in arguments)
        if kind == "gradient":
            if is_in_place or not result.requires_grad:
                return result
            state["on_call"](name, result)
            return WrongGradient.apply(result, factor)
        if kind == "later" and state["steps"] < LATER - 1:
            return result
        state["on_call"](name, result)
        return result.mul_(factor) if is_in_place and not result.requires_grad else result * factor

    count_steps()
    replace(name, wrong)


def reseed(offset):
    real = torch.manual_seed
    torch.manual_seed = lambda seed: real(seed + offset)


class Enough(BaseException):
    pass


def innermost(names):
    """Return the name of the module whose `forward` is running, in the largest model that holds it."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "forward")
    module = next((each for frame in frames if isinstance(each := frame.f_locals.get("self"), torch.nn.Module)), None)
    if module is not None and id(module) not in names:
        models = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]
        for model in sorted(models, key=lambda each: len(list(each.modules()))):
            names.update({id(each): name for name, each in model.named_modules()})
    return names.get(id(module))


def run(program, prepare):
    """Return random sums of a program's gradients in each of its first steps, and where `on_call` was called."""
    random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
    sums, calls, names = [], {}, {}

    def on_step(optimizer):
        gradients = (each.grad for group in optimizer.param_groups for each in group["params"])
        whole = numpy.concatenate([each.numpy().ravel() for each in gradients if each is not None]).astype(float)
        signed = whole * numpy.random.default_rng(0).choice([-1, 1], len(whole))
        sums.append([float(each.sum()) for each in numpy.array_split(signed, 64)])
        if state["steps"] == STEPS:
            raise Enough

    def on_call(name, result):
        where = calls.setdefault(name, {"modules": [], "has_gradient": False})
        where["has_gradient"] |= result.requires_grad
        module = innermost(names)
        where["modules"] += [module] * (module not in where["modules"])

    state.update(on_step=on_step, on_call=on_call)
    prepare()
    with contextlib.suppress(Enough), contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(program, run_name="__main__")
    return {"sums": sums, "calls": calls}


def listing():
    count_steps()
    for prefix, owner in OWNERS.items():
        for attribute in dir(owner):
            function = getattr(owner, attribute, None)
            is_public = not attribute.startswith("_") or attribute in (
                "__matmul__",
                "__add__",
                "__mul__",
                "__truediv__",
            )
            if is_public and type(function).__name__.startswith(("builtin_f", "method_", "function")):
                name = f"{prefix}.{attribute}"
                if not attribute.startswith(NOT_COMPUTED) and not attribute.startswith("is_"):
                    replace(name, lambda result, _, name=name: state["on_call"](name, result) or result)


def forked(program, prepare):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            found = run(program, prepare)
        except BaseException:
            found = {"error": traceback.format_exc()}
        with os.fdopen(writing, "w") as pipe:
            json.dump(found, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        found = json.load(pipe)
    os.waitpid(child, 0)
    return found


def differ(one, other):
    return not math.dist(one, other) <= BEYOND_ROUNDING * math.hypot(*other)


def main():
    """Arguments: how many plants are wanted, the program, and its own arguments."""
    wanted, program, sys.argv = int(sys.argv[1]), sys.argv[2], sys.argv[2:]
    os.environ["PLANT"] = "1"
    sys.path.insert(0, os.getcwd())
    torch.set_num_threads(1)
    for module in ("torch._dynamo", "torchvision"):  # once, for all the children
        importlib.import_module(module)

    plain, listed = forked(program, count_steps), forked(program, listing)
    if error := plain.get("error") or listed.get("error"):
        sys.exit(error)
    plants = [
        (name, kind)
        for name, where in sorted(listed["calls"].items())
        for kind in ("value", "later", *["gradient"] * where["has_gradient"])
    ]
    random.Random(0).shuffle(plants)
    kept = []
    for name, kind in plants:
        found = forked(program, functools.partial(plant, name, kind)) if len(kept) < wanted else {"error": "enough"}
        if "error" not in found and any(map(differ, found["sums"], plain["sums"])):
            kept.append({"function": name, "kind": kind, "modules": found["calls"][name]["modules"]})
    print(json.dumps(kept))


if __name__ == "__main__":
    main()
