"""What can be set about distillation. conf/settings/distill.yaml explains each setting."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ..components import Component
from ..data.modes import LONG, SHORT
from ..settings import Settings


class TeacherPrompts(Settings):
    """`{words}`, `{questions}` and `{description}` stand for those of a topic."""

    explain: str
    topic: str
    reason: str
    critique: str
    revise: str


class Method(Settings):
    """Who writes the chains, and which filters they go through."""

    writer: Literal["teacher", "student"] | None = "teacher"  # None trains on the gold answers alone
    topics: bool = False  # the teacher is told the question's topic
    min_samples: PositiveInt = 1
    max_samples: PositiveInt | None = None
    filters: tuple[Component, ...] = ()


class DistillSettings(Settings):
    method: str
    definition: Method = Field(exclude=True)  # what `method` names
    filters: tuple[Component, ...] | None  # in place of the method's own
    student: bool
    short_targets: bool
    use_given: bool
    samples: PositiveInt
    temperature: NonNegativeFloat
    seed: NonNegativeInt
    references: NonNegativeInt
    rounds: PositiveInt
    encoder: str
    prompts: TeacherPrompts

    @model_validator(mode="after")
    def _consistent(self) -> "DistillSettings":
        if max(self.samples, self.definition.min_samples) > 1 and not self.temperature:
            raise ValueError("samples at temperature 0 are all the same; raise it, or set distill.samples=1")
        if not self.student and self.definition.writer != "teacher":
            raise ValueError(f"method={self.method} has no teacher's chains to filter; use +experiment=eccot")
        return self

    @property
    def chain_filters(self) -> tuple[Component, ...]:
        return self.definition.filters if self.filters is None else self.filters

    @property
    def chains_a_question(self) -> int:
        """That the teacher writes."""
        return min(max(self.samples, self.definition.min_samples), self.definition.max_samples or 1 << 30)

    @property
    def student_mode(self) -> str:
        """The one that the method trains, and that its student is judged in."""
        return LONG if self.definition.writer else SHORT


class Weights(Settings):
    """Of each signal in the combined score; see signals.py."""

    coefficient: float
    agreement: float
    support: float
    false_arithmetic: float
    unused_numbers: float
    unused_words: float
    rival: float
    dead_results: float
    odd_answer: float
    odd_steps: float
    length: float


class RankSettings(Settings):
    score: Literal["combined", "coefficient"]
    keep: float = Field(gt=0, le=1)  # a share of the chains that pass the answer check
    drop_top: float = Field(ge=0, lt=1)  # the paper's figure cuts this tail too
    unit: Literal["chains", "steps"]
    weights: Weights

    @model_validator(mode="after")
    def _within_one(self) -> "RankSettings":
        if self.keep + self.drop_top > 1 + 1e-9:
            raise ValueError(
                "keep and drop_top are shares of the same chains; lower one, so that they add to 1 or less"
            )
        return self
