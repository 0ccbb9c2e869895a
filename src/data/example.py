"""One question, as every stage sees it."""

import re
import unicodedata
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from ..storage import digest
from .images import ImageRef
from .kinds import Kind, Metric

LETTERS = tuple(ascii_uppercase)
TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")  # undoes a word processor


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    question: str
    answers: tuple[str, ...] = ()  # any one is right, and the first is trained on; letters for a choice
    kind: Kind = "text"
    rationale: str | None = None
    choices: tuple[str, ...] = ()
    context: str | None = None
    group: str | None = None
    benchmark: str = ""
    image: ImageRef | None = None
    metric: Metric | None = None  # scores a text answer, where a plain match will not do
    shown: int | None = None  # the characters of `context` that fit in a prompt, if not all
    messages: tuple[Message, ...] = ()  # before the question: a system prompt, and earlier turns
    labels: tuple[str, ...] = ()  # where the answer is one of a fixed set that no prompt lists: that set

    @property
    def key(self) -> tuple[str, str]:
        """Names the question within a run."""
        return self.benchmark, self.id

    @property
    def options(self) -> dict[str, str]:
        """The choices by their letters."""
        return dict(zip(LETTERS, self.choices, strict=False))

    @property
    def closed(self) -> bool:
        """Whether another answer must be a wrong one, rather than another wording."""
        return self.kind != "text" or all(answer.casefold() in TRUTH for answer in self.answers)

    @property
    def identity(self) -> str:
        """Equal for two examples that ask the same thing, whatever their letter case, spacing and quotation marks."""
        parts = (part.translate(_TYPED) for part in (self.question, self.context or "", *self.choices))
        words = [re.findall(r"\w+|\S", unicodedata.normalize("NFKC", part).casefold()) for part in parts]
        return digest(words, self.image.sha) if self.image else digest(words)
