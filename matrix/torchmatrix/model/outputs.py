"""How two outputs of a callable differ. A run and a sweep both store it, and both word it the same."""

from typing import Literal

from msgspec import Struct


class OutputChange(Struct, frozen=True, omit_defaults=True):
    """The first way in which a callable's output differs between two columns."""

    kind: Literal[
        "structure",
        "dtype",
        "shape",
        "inner shape",
        "nans",
        "infinities",
        "places",
        "value",
        "some",
        "elements",
        "worded",
    ]
    path: str = ""  # inside the output
    before: str = ""
    after: str = ""  # for `worded`, the sentence that an earlier release stored
    elements: tuple[int, int, int] = (0, 0, 0)  # how many differ, of how many, and the index of the first

    def __str__(self) -> str:
        count, of, first = self.elements
        return _OUTPUT_CHANGES[self.kind].format(
            output=f"Output {self.path}".strip(), old=self.before, new=self.after, count=count, of=of, first=first
        )


_OUTPUT_CHANGES = {
    "structure": "The output's structure changed.",
    "dtype": "{output}: dtype {old} became {new}.",
    "shape": "{output}: shape {old} became {new}.",
    "inner shape": "{output}: a shape changed.",
    "nans": "{output}: NaNs {old} became {new}.",
    "infinities": "{output}: infinities {old} became {new}.",
    "places": "{output}: its NaNs or infinities changed their place or sign.",
    "value": "{output}: {old} became {new}.",
    "some": "{output}: some elements changed.",
    "elements": "{output}: {count} of {of} elements differ; element {first}, {old}, became {new}.",
    "worded": "{new}",
}
