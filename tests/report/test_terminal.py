import io

import pytest
from msgspec.structs import replace
from rich.console import Console

from report import invented
from report.invented import compared, run_of
from torchmatrix.analysis.index import Index
from torchmatrix.model.results import Cell, Part
from torchmatrix.report.content.comparisons import part_title
from torchmatrix.report.terminal import show


def shown(findings, verbose=False, **options):
    console = Console(file=io.StringIO(), width=80, **options)
    show(findings, console, verbose)
    return console.file.getvalue()


def test_the_worst_slowdown_is_first_and_the_headline_last():
    findings = run_of(compared("fast", "faster", 0.5), compared("bad", "slower", 1.2), compared("worst", "slower", 3.0))
    lines = shown(findings).splitlines()
    assert " ".join(lines[1].split()) == "worst 1.00 ms 3.00 ms 3.00x 2.94 to 3.06 slower"
    assert lines[3].endswith("faster by 2x")
    assert [line.split()[0] for line in lines[2:4]] == ["bad", "fast"]
    assert lines[-8] == "worst is slower in 2.4.0." and "torchmatrix explain -k worst" in lines[-3]
    assert lines[-1].startswith("2 of 3 cases are slower")


def test_a_long_id_stays_whole_and_the_figures_fit():
    name = "suite." + "x" * 90
    lines = shown(run_of(compared(name, "same", 1.0))).splitlines()
    assert lines[1] == name
    assert lines[2].endswith("same")
    assert len(lines[2]) <= 80


def test_a_start_is_shown_only_when_it_changed():
    parts = (compared("a", "inconclusive", 1.3, part="first"), compared("a", "slower", 2.0, part="import"))
    text = shown(run_of(compared("a", "same", 1.0), *parts))
    assert "import" in text
    assert "first" not in text


def test_everything_besides_ratios_is_said_in_order():
    text = shown(invented.troubled())
    expected = [
        "2.4.0 becomes 8.7x slower from step 4; 1.13.0 does not",
        "256 became 65536",
        "8.00 MiB against 1.00 MiB",
        "It is now exact",
        "artefact of unsynchronized timing",
        "needs torch>=2.0",
        "RuntimeError: boom",
        "logs/crash.log",
        "do not share one Python",
        "2 hosts",
    ]
    assert sorted(expected, key=text.index) == expected


def test_tables_of_any_number_of_columns_fit_80_characters():
    for columns in (2, 3, 7, 31):
        tables = shown(invented.run(columns, 12)).partition("\n\n")[0]
        assert max(map(len, tables.splitlines()[1:])) <= 80
    assert "slower in " in shown(invented.run(12, 14), verbose=True).partition("From column to column")[2]


def test_bisect_and_audit_have_their_own_tables():
    bisected, audited = (
        " ".join(shown(each, verbose=True).split()) for each in (invented.bisected(), invented.audited())
    )
    assert "2.1.1 2.2.0 3.10x 3.00 to 3.20 98%" in bisected
    assert "aten::sort 0 1.90 ms +1.90 ms appeared" in bisected
    assert "lines 11-13 100 µs 42.7 ms misleading" in audited
    assert "Fix: Synchronize before line 13." in audited


def test_an_explanation_takes_one_screen_and_gives_its_answer_once():
    explanation = replace(invented.explanation(), headline=invented.explanation().answer)
    findings = replace(run_of(compared("unique", "slower", 3.1), job="explain"), explanation=explanation)
    text = shown(findings)
    assert len(text.splitlines()) <= 24
    assert text.count(findings.explanation.answer[:40]) == 1
    assert "Operators, by their own time" in shown(findings, verbose=True)


def test_users_text_is_neither_markup_nor_an_escape():
    text = shown(run_of(compared("[bold]a[/]:smile:\x1b[2J", "slower", 2.0)), force_terminal=True)
    assert "[bold]a[/]:smile:" in text
    assert "\x1b[2J" not in text


def test_an_ascii_terminal_gets_plain_signs():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    show(invented.run(3, 12), Console(file=stream, width=80))
    stream.seek(0)
    text = stream.read()
    assert " us" in text
    assert "^ slower" in text


def test_many_cases_fit_one_screen_and_no_slowdown_is_left_out():
    undecided = (replace(compared(f"open{n}", "inconclusive", 1.02), note="Noisy.") for n in range(30))
    findings = run_of(*undecided, *(compared(f"bad{n}", "slower", 2.0) for n in range(5)))
    text = shown(findings)
    assert len(text.splitlines()) <= 20
    assert all(f"bad{n} " in text for n in range(5)) and "notes (30)" in text
    assert shown(findings, verbose=True).count("Noisy.") == 30


@pytest.mark.parametrize(
    ("part", "source", "title"),
    [
        ("lines 18-15", "a = now()\nfor x in y:\n    model(x)\nb = now()", "lines 15-18: model(x)"),
        ("lines 11-11 from line 16", "timeit(f)\n...\nbench(conv)", "line 16: bench(conv)"),
        ("lines 8-11 [unique]", "a\nb\nc", "lines 8-11: unique"),
        ("forward", "", "forward"),
    ],
)
def test_a_timer_is_named_by_what_it_times(part, source, title):
    cell = Cell(case="a", column="1.13.0", status="ok", parts=(Part(name=part, seconds=1.0, source=source),))
    assert part_title(Index(run_of(compared("a", "same", 1.0), cells=(cell,)).results), "a", part) == title


def test_a_cell_is_coloured_by_its_verdict_and_never_by_its_text():
    findings = run_of(compared("a", "slower", 2.0, column="faster build"))
    header, row = shown(findings, force_terminal=True, color_system="standard", no_color=False).splitlines()[:2]
    assert "\x1b[1;31mslower" in row
    assert "faster build" in header and "34m" not in header
