"""What is stored of the comparison of a server's results: counts, errors and the names of fields, and no value."""

from typing import Literal

from torchmatrix.questions.result.observed import Compared

# Each leaves the answer unchecked.
Doubt = Literal["fails", "failed", "unread", "other requests", "bytes", "models vary", "no evidence", "by chance"]


class ComparedAnswers(Compared, kw_only=True, omit_defaults=True):
    """`steps` counts the responses that were compared, and `layers` the classes of models."""

    requests: int = 0
    calls: int = 0  # of models, that had a partner
    of_calls: int = 0
    varying: tuple[str, ...] = ()  # fields that were left out
    unread: tuple[str, ...] = ()  # protocols
    doubt: Doubt | None = None
    names: tuple[str, ...] = ()  # of the models that vary
    error: str = ""
