"""Answers for a suite's ordinary tests. They are asked two of the questions."""

from collections.abc import Iterator, Sequence
from typing import Any

from torchmatrix.model.suites import Outcome
from torchmatrix.questions.base import Finding, Pair
from torchmatrix.questions.suites import outcomes, results
from torchmatrix.questions.suites.facts import Again

FAILURE, RESULT = QUESTIONS = "failure", "result"


def digest(question: str, outcome: Outcome) -> Any:
    """Return what to store of a test's first run."""
    return outcome.warned if question == FAILURE else outcome.calls


def gather(question: str, pairs: Sequence[Pair], again: Again) -> Iterator[tuple[Pair, Any]]:
    """Yield what to store of each pair. All have the same two columns, so that they share further sessions."""
    return outcomes.gather(pairs, again) if question == FAILURE else results.gather(pairs, again)


def find(question: str, pair: Pair, gathered: Any) -> Finding[Any]:
    return outcomes.find(pair, gathered) if question == FAILURE else results.find(pair, gathered)


def applies(question: str, pair: Pair) -> bool:
    """Return whether a test has an answer to a question. It has a result only if it calls a module."""
    is_asked = question in QUESTIONS and pair.settings.asks(question)
    return is_asked and (question == FAILURE or results.calls_modules(pair))
