"""Target source: `file.py::function`."""

from torchmatrix.case import declare
from torchmatrix.targets import case_file
from torchmatrix.targets.typed import Found, Target


def find(target: Target) -> Found:
    if not (target.is_file and target.wanted):
        return ()
    source, name = target.python, target.wanted.partition("[")[0]
    node, cases = source.functions.get(name), source.declared()
    if node and not source.decorator(node) and (cases is not None or not node.args.args):
        return source.cases_of(name, declare())
    if cases is None:
        return [case_file.unlisted(source, target.wanted)]
    if not node and name.isidentifier() and source.binds(name):
        return source.cases_of(name, declare())
    return case_file.named(source, cases, target.wanted)
