"""The manual's commands, configuration and links. Those that need torch run in real/test_manual_examples.py."""

import re
import shutil

import pytest

from fakes.manual import PAGES, ROOT, blocks, commands
from torchmatrix.cli import torchmatrix
from torchmatrix.cli.options import settings_from
from torchmatrix.config import load_settings
from torchmatrix.envs.specs import parse_specs

READ_ONLY = [words for page in PAGES for words in commands(page) if words[0] == "list" or "reports/example" in words]


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_every_command_is_understood(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, rest = torchmatrix, words
    while hasattr(command, "commands"):
        command, rest = command.commands[rest[0]], rest[1:]
    given = command.make_context(words[0], rest).params
    settings = settings_from(words[0], (), None, {key: value for key, value in given.items() if key.endswith("_")})
    assert not settings.torch or parse_specs(settings.torch, {})


@pytest.mark.parametrize("words", READ_ONLY, ids=" ".join)
def test_commands_that_need_no_torch_run(words, command):
    shutil.copytree(ROOT / "reports/example", command.folder / "reports/example")
    assert command(*words)


def test_the_python_api_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (code,) = blocks(ROOT / "docs/run-format.md", "python")
    exec(code, {})
    assert "unique" in capsys.readouterr().out


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")])
def test_configurations_load(text, tmp_path):
    (tmp_path / "torchmatrix.toml").write_text(text)
    assert load_settings({}, tmp_path / "torchmatrix.toml") != load_settings({})


def test_every_flag_is_documented_and_every_command_has_an_example():
    manual = "".join(page.read_text() for page in PAGES)
    for command in (*torchmatrix.commands.values(), *torchmatrix.commands["envs"].commands.values()):
        assert command.hidden or "Example" in command.help
        for option in (option for option in command.params if option.opts[0].startswith("-")):
            assert any(flag in manual for flag in (*option.opts, *option.secondary_opts)), option.opts


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
