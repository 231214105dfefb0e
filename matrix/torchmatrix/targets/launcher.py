"""Target source: `torchrun ...` or `accelerate launch ...`, with its arguments in the same word or in --args."""

import os
import shlex

from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.targets.script import program_case, program_options
from torchmatrix.targets.typed import Found, Target

_MODULES = {"torchrun": "torch.distributed.run", "accelerate": "accelerate.commands.accelerate_cli"}


def find(target: Target) -> Found:
    launcher = next(iter(target.text.split()), "")
    if launcher not in _MODULES or os.path.exists(target.text):
        return ()
    settings = target.settings
    try:
        arguments = (*shlex.split(target.text)[1:], *settings.args)
    except ValueError as error:
        raise InputError(f"cannot read the command {target.text!r}: {str(error).lower()}") from None
    if settings.nproc:
        raise InputError(f"{launcher} starts the ranks itself, so leave out --nproc")
    if script := next((each for each in arguments if each.endswith(".py")), None):
        if not os.path.isfile(script):
            raise InputError(f"there is no file {script} for {launcher} to run")
        case = program_case(Target(script, settings), "module")
    elif {"-m", "--module", "--no-python", "--no_python"}.intersection(arguments):
        case = Case(id=launcher, file=os.path.abspath(launcher), loader="module", **program_options(settings))
    else:
        example = "torchrun --nproc_per_node 2" if launcher == "torchrun" else "accelerate launch"
        raise InputError(f'{launcher} needs a script. Give the whole command in quotes, as in "{example} train.py"')
    case = replace(case, function=_MODULES[launcher], target=target.text, args=arguments)
    return [replace(case, fresh=False, starts_ranks=True)]
