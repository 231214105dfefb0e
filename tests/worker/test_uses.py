"""Which statements use torch, and which of their names no guard covers."""

import ast
import textwrap

import pytest

from torchmatrix.worker.late.uses import statements


def names(source):
    found = statements(ast.parse("import torch\n" + textwrap.dedent(source)))
    return [(name, *keywords) for each in found for _, name, keywords in each.uses]


def test_aliases_and_keywords_are_resolved():
    source = """
        from torch.optim import lr_scheduler as schedules
        def later(optimizer: torch.Annotated):
            try:
                return schedules.StepLR(optimizer, verbose=True)
            except KeyboardInterrupt:
                pass
    """
    assert names(source) == [("torch.optim.lr_scheduler",), ("torch.optim.lr_scheduler.StepLR", "verbose")]


@pytest.mark.parametrize(
    "source",
    [
        "if torch.__version__ < '2':\n    torch.gone()",
        "if hasattr(torch, 'new'):\n    pass\nelse:\n    torch.gone()",
        "IS_OLD = torch.__version__ < '2'\nif IS_OLD:\n    torch.gone()",
        "x = torch.gone() if hasattr(torch, 'gone') else 0",
        "try:\n    torch.gone()\nexcept AttributeError:\n    pass",
        "try:\n    import six\nexcept ImportError:\n    from torch import gone",
        "def f():\n    if hasattr(torch, 'new'):\n        return\n    torch.gone()",
        "def old():\n    torch.gone()\nif torch.__version__ < '2':\n    old()",
        "if not hasattr(torch, 'gone'):\n    torch.gone = print\ndef f():\n    torch.gone()",
    ],
)
def test_a_guarded_name_is_left_out(source):
    assert not [each for each in names(source) if "gone" in each[0]]


def test_a_statement_uses_torch_through_what_was_made_with_it():
    source = "import torch\nmodel = torch.nn.ReLU()\nname = 'a'\nloss = model(\n    1)\nprint(name)\nloss.backward()"
    assert [(each.line, each.last_line) for each in statements(ast.parse(source))] == [(1, 1), (2, 2), (4, 5), (7, 7)]
