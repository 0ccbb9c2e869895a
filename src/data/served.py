"""A question as a bundle will get it: without a gold answer that tells its kind. Training and trials ask it so too."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeVar

from ..settings import Settings
from .example import Example
from .kinds import Kind
from .splits import Splits

T = TypeVar("T")


class ServedKinds(Settings):
    """How a reply is read where nothing is known of the answer but what the held-out questions had in common."""

    kind: Kind  # of a question without choices
    choice_kind: Kind = "choice"  # of one with choices
    labels: tuple[str, ...] = ()
    decimal_mark: Literal[".", ","] | None = None

    @classmethod
    def of(cls, splits: Splits, tuned: bool = True) -> "ServedKinds":
        """A `tuned` model writes numbers with a decimal point, as it was taught, whatever the file had."""
        held_out = (*splits.calibration, *splits.test)
        kinds: set[Kind] = {example.kind for example in held_out if not example.choices}
        choice_kinds: set[Kind] = {example.kind for example in held_out if example.choices}
        kind = _common(kinds, "math" if kinds <= {"number", "math"} else "any") if kinds else "text"
        labels = (label for own in {example.labels for example in held_out} for label in own)
        return cls(
            kind=kind,
            choice_kind=_common(choice_kinds, "multi_choice") if choice_kinds else "choice",
            labels=tuple(sorted(set(labels))) if kind == "label" else (),
            decimal_mark=None if tuned else _common((example.decimal_mark for example in held_out), None),
        )

    def apply(self, example: Example) -> Example:
        kind = self.choice_kind if example.choices else self.kind
        if (example.kind, example.labels, example.decimal_mark) == (kind, self.labels, self.decimal_mark):
            return example
        return replace(example, kind=kind, labels=self.labels, decimal_mark=self.decimal_mark)


def served_system(splits: Splits, default: str | None) -> str | None:
    """The system prompt for a request without one: the one that all held-out rows have, or else `default`."""
    held_out = (*splits.calibration, *splits.test)
    return _common((next((m.content for m in e.messages if m.role == "system"), None) for e in held_out), default)


def _common(values: Iterable[T], otherwise: T) -> T:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else otherwise
