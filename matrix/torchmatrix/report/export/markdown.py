"""The report in Markdown, short enough for a comment on a pull request."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from torchmatrix.analysis.history import series
from torchmatrix.model import units
from torchmatrix.model.findings import Findings
from torchmatrix.report.content import atlas, history
from torchmatrix.report.content.summary import summary
from torchmatrix.report.content.table import Block, Sentences, Table
from torchmatrix.report.export import markup

_MOST_ROWS = 50
_MOST_SENTENCES = 10
_MOST_CHANGES = 3
# GitHub refuses a comment of more than 65,536 characters. The difference leaves room for the caller's own lines.
_MOST_CHARACTERS = 60_000
_PRESSING = ("failures", "warnings")
_ELSEWHERE = "The HTML report has everything."


def render_run(findings: Findings) -> str:
    said = summary(findings)
    answer = said.headline
    found = {topic.key: Sentences(topic.title, [str(each) for each in topic.notices]) for topic in said.topics}
    blocks: list[Block] = [found.pop(key) for key in _PRESSING if key in found]
    blocks[:0] = [
        Table(
            each.heading,
            ("question", "answer", ""),
            [*((e.title, e.mark, e.text) for e in each.lines), *(("skipped", "", text) for text in each.skipped)],
        )
        for each in said.sign_offs
    ]
    blocks += [*said.blocks, *found.values()]
    opening = [f"## {markup.escaped(answer.answer)}", " ".join(map(markup.escaped, answer.details))]
    for change in said.changes[:_MOST_CHANGES]:
        opening += [f"### {markup.escaped(change.title)}" * (change.title != answer.answer), markup.rows(change.rows)]
    return markup.document([*opening, *_fitting(blocks, sum(map(len, opening))), _footer(findings)])


def _footer(findings: Findings) -> str:
    results = findings.results
    facts = [f"torchmatrix {results.job}", findings.name, results.device]
    if results.comparisons:
        facts += [f"threshold {results.threshold:g}%", "a ratio is the column's time over its base's"]
    if findings.sweep:
        facts.append(atlas.scope(results))
    if results.noise is not None:
        facts.append(f"noise {results.noise:.1%}")
    return f"<sub>{markup.escaped(' · '.join(facts))}</sub>"


def render_history(runs: Sequence[Findings]) -> str:
    found = [each for each in series(runs) if each.notable]
    blocks = [history.ratios_table(history.dates(runs), found), history.runs_table(runs)]
    return markup.document([f"## {history.answer(runs, found)}", history.CAVEAT, *_fitting(blocks)])


def _fitting(blocks: Iterable[Block], used: int = 0) -> Iterator[str]:
    room = _MOST_CHARACTERS - used
    for block in filter(None, blocks):
        most = _MOST_ROWS if isinstance(block, Table) else _MOST_SENTENCES
        while most and len(text := _shortened(block, most)) > room:
            most //= 2
        if not most:
            yield f"The rest is left out. {_ELSEWHERE}"
            return
        room -= len(text)
        yield text


def _shortened(block: Block, most: int) -> str:
    if isinstance(block, Table):
        text, left = markup.block(replace(block, rows=block.rows[:most])), len(block.rows) - most
    else:
        text, left = markup.block(replace(block, items=block.items[:most])), len(block.items) - most
    return f"{text}\n\nAnd {units.count(left, 'more line')}. {_ELSEWHERE}" if left > 0 else text
