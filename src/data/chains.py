"""A chain of thought, from a teacher or from the user's file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .example import Example
from .exchanges import ToolCall
from .modes import LONG

KEPT = "kept"
# A line break, or the space after a sentence. "1." opens a list's item and ends nothing.
_BREAK = re.compile(r"\s*\n\s*|(?<=[.!?])(?<!^\d\.)(?<!\bMr\.)(?<!\bMrs\.)(?<!\b[MD][sr]\.) +(?=[A-Z\d$])", re.M)


class ChainExit(NamedTuple):
    """The answer that a model gave after the first `end` characters of a chain's thought."""

    end: int
    answer: str | None


@dataclass(frozen=True, slots=True)
class Chain:
    example: Example  # its question, with the gold answers if there are any
    id: str  # the row's where it came from a file, else the question's
    sample: int  # its place among the question's chains
    text: str  # as it was written, with any thought in the normal form. This is what a student learns
    working: str  # the same without think tags and its closing statement, for signals and judges to read
    answer: str | None  # the chain's own, whatever the gold one is, unless it is `unchecked`
    stated: bool = False  # it marks its answer, whether or not that can be read
    steps_only: bool = False  # it is no whole reply, so a student learns it with a line that gives `answer`
    unchecked: bool = False  # an explanation that states no answer, and has any gold one; or a request's reply
    tool_calls: tuple[ToolCall, ...] = ()  # of a request's reply
    fault: str | None = None  # why this reply is no chain at all
    logprob: float | None = None  # the mean over its tokens, where the teacher gave them
    step_nll: tuple[float, ...] = ()  # each step's mean negative log-probability, for a question's first chain
    rejected: str | None = None  # why a filter left it out
    teaches: str = LONG  # the mode that learns it, if it is kept
    score: float | None = None
    signals: Mapping[str, float] = field(default_factory=dict, compare=False)  # what the score was made of
    weights: Mapping[str, float] = field(default_factory=dict, compare=False)  # of those, where they were refitted
    unused_cells: str | None = None  # of its own row, where it came from a file; else those of its question stand
    exits: tuple[ChainExit, ...] | None = None  # where they were recorded as it was written
    forced: bool = False  # its thought was broken off at the limit, and the model was then asked for its answer
    trimmed_from: int | None = None  # the characters that `text` had, where a filter has shortened it

    @property
    def reason(self) -> str:
        """`KEPT`, or why it is not."""
        return self.fault or self.rejected or KEPT

    @property
    def kept(self) -> bool:
        return not (self.fault or self.rejected)

    def reject(self, reason: str) -> "Chain":
        """Return the chain as rejected. One that is rejected already keeps its first reason."""
        return replace(self, rejected=reason) if self.kept else self

    def with_steps(self, steps: Iterable[str]) -> "Chain":
        """Return a chain of only these steps, with the same answer. The paper's baselines that edit steps use it."""
        text = "\n".join(steps)
        return replace(self, text=text, working=text, steps_only=True, step_nll=())

    @property
    def key(self) -> tuple[str, str]:
        return self.example.key

    @property
    def steps(self) -> list[str]:
        return split_steps(self.working)

    @property
    def answer_text(self) -> str:
        """An option's words, where the answer is its letter."""
        return self.example.options.get(self.answer or "", self.answer or "")


class Triple(NamedTuple):
    """What CSBert embeds."""

    question: str
    steps: tuple[str, ...]
    answer: str

    @classmethod
    def of(cls, chain: Chain) -> "Triple":
        return cls(subject(chain.example), tuple(chain.steps), chain.answer_text)


def subject(example: Example) -> str:
    """Return all the words of a question, without letters for its options."""
    return " ".join(filter(None, (example.question, ", ".join(example.choices), example.context)))


def split_steps(text: str) -> list[str]:
    """Split a text into its lines and sentences."""
    return [step for step in _BREAK.split(re.sub(r"[^\S\n]+", " ", text).strip()) if step]
