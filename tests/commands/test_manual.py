"""The manual's commands, configuration and links. Those that need torch run in real/test_manual_examples.py."""

import io
import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

from fakes.manual import LINKING, PAGES, ROOT, blocks, commands, documented_flags, is_there
from tools import options_page
from torchmatrix.cli import torchmatrix
from torchmatrix.cli.options import settings_from
from torchmatrix.config import load_settings
from torchmatrix.envs.plan.specs import parse_specs
from torchmatrix.loading import load_findings
from torchmatrix.model.thresholds import as_percent
from torchmatrix.questions.answering import ALL
from torchmatrix.report import terminal
from torchmatrix.targets.selection import Targets

COMMANDS = [words for page in PAGES for words in commands(page)]
EXAMPLE = json.loads((ROOT / "reports/example/results.json").read_text())


def understood(words):
    """The settings that a command line gives."""
    command, rest = torchmatrix, words
    while hasattr(command, "commands"):
        command, rest = command.commands[rest[0]], rest[1:]
    given = command.make_context(words[0], rest).params
    flags = {key: value for key, value in given.items() if key.endswith("_")}
    return settings_from(words[0], given.get("targets", ()), None, flags)


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_gives_the_columns_and_targets_that_it_names(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = understood(words)
    assert bool(settings.torch and parse_specs(settings.torch, {})) == ("--torch" in words)
    built_in = tuple(target for target in settings.targets if not re.search(r"\.(py|ipynb|json)\b", target))
    assert Targets(replace(settings, targets=built_in, module=None)).known_cases


def tables(markdown):
    """Each table's rows of cells, as a Markdown reader shows them."""
    html = MarkdownIt().enable("table").render(markdown)
    found = (ElementTree.fromstring(table) for table in re.findall(r"<table>.*?</table>", html, re.S))
    return [[["".join(cell.itertext()) for cell in row] for row in table.iter("tr")] for table in found]


@pytest.mark.parametrize("words", [words for words in COMMANDS if "reports/example" in words], ids=" ".join)
def test_an_export_holds_each_stored_verdict(words, command):
    shutil.copytree(ROOT / "reports/example", command.folder / "reports/example")
    command(*words)
    _, *rows = next(each for each in tables((command.folder / words[-1]).read_text()) if each[0][0] == "case")
    stored = {f"{c['case']} ({c['part']})".removesuffix(" (total)"): c["verdict"] for c in EXAMPLE["comparisons"]}
    assert stored and {row[0]: row[-1] for row in rows} == stored


def test_the_symptoms_page_has_figures_only_for_cases_that_list_gives(command):
    listed = {line.split()[0].partition("[")[0] for line in command("list", "--all").splitlines()}
    topics = {name.partition(".")[0] for name in listed}
    named = re.findall(r"`((\w+)\.\w+)`", (ROOT / "docs/symptoms.md").read_text())
    assert {name for name, topic in named if topic in topics} - listed == set()
    assert len(named) > 5


def test_the_python_api_example_gives_the_stored_slowdowns(monkeypatch):
    monkeypatch.chdir(ROOT)
    (code,), names = blocks(ROOT / "docs/run-format.md", "python"), {}
    exec(code, names)
    stored = [c for c in EXAMPLE["comparisons"] if (c["verdict"], c["part"]) == ("slower", "step")]
    assert stored
    assert list(zip(names["slower"].case, names["slower"].ratio, strict=True)) == [
        (c["case"], c["ratio"]) for c in stored
    ]


def test_the_configuration_example_means_what_its_comments_say(tmp_path):
    (tmp_path / "torchmatrix.toml").write_text(*blocks(ROOT / "docs/commands.md", "toml"))
    found = load_settings({}, tmp_path / "torchmatrix.toml")
    assert (found.targets, found.threads, found.fail_on) == (("matmul", "attention"), 1, ("slower", "different"))
    assert [as_percent(found.threshold_for(case)) for case in ("attention.multihead", "matmul.batched")] == [10, 5]
    accepted = [
        bool(found.acceptance("matmul.batched", *at)) for at in (("2.4.0", 1.2), ("2.4.0", 1.4), ("1.13.0", 1.2))
    ]
    assert accepted == [True, False, False]
    assert found.sources.named["prod"].packages == ("numpy<2",)


def test_every_flag_is_documented_and_every_example_in_a_help_is_understood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visible = [
        c for c in (*torchmatrix.commands.values(), *torchmatrix.commands["envs"].commands.values()) if not c.hidden
    ]
    names = ((*each.opts, *each.secondary_opts) for c in visible for each in c.params if each.opts[0].startswith("-"))
    assert [flags for flags in names if not set(flags) & documented_flags()] == []
    for command in visible:
        examples = re.findall(r"torchmatrix ([^&\n]+)", command.help.partition("Example:")[2])
        assert examples
        for example in examples:
            understood(shlex.split(example))


def test_the_page_of_options_is_current():
    assert options_page.PAGE.read_text() == options_page.page(), "run: python tools/options_page.py"


@pytest.mark.parametrize("page", ["README.md", "docs/signing-off.md"])
def test_the_sample_output_is_the_example_runs(page):
    console = Console(file=io.StringIO(), highlight=False, markup=False, emoji=False, width=120)
    terminal.show(load_findings(ROOT / "reports/example"), console, False)
    assert blocks(ROOT / page, "text")[0] in console.file.getvalue()


@pytest.mark.parametrize("page", LINKING, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [(path, anchor) for path, anchor in links if not is_there(page.parent / (path or page.name), anchor)] == []


def test_the_pages_that_the_product_names_are_there():
    patterns = ("matrix/**/*.py", "templates/*.*", "reports/example/*.html", "reports/atlas/*.html")
    text = "\n".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    named = set(re.findall(r"\b(docs/[\w-]+\.md)#?([\w-]*)", text))
    assert named and [(path, anchor) for path, anchor in named if not is_there(ROOT / path, anchor)] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


def test_each_question_names_the_page_that_the_manual_gives_it():
    table = (ROOT / "docs/questions.md").read_text()
    for name, question in ALL.items():
        linked = re.search(rf"^\| {question.title} \| `{name}` \|.*?\]\(([^)#]*)", table, re.M)[1]
        assert question.page == f"docs/{linked or 'questions.md'}"


def test_the_shell_completes_commands_flags_and_files(command):
    def completed(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1), "_TORCHMATRIX_COMPLETE": "bash_complete"}
        command.variables |= words
        return command().split()

    assert completed("torchmatrix ex") == ["plain,explain"]
    assert completed("torchmatrix explain --resu") == ["plain,--resume"]
    assert completed("torchmatrix run tra") == ["file,tra"]
