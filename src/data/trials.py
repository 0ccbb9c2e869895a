"""A reply, and a trial: one question with its reply in each mode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..grouping import grouped
from .kinds import Kind
from .modes import PROBE
from .prices import NO_PRICES, Prices


def is_probe(mode: str) -> bool:
    """The model's own probe, or a voter's. It is read for its log-probabilities, and answers nothing."""
    return mode == PROBE or mode.startswith(f"{PROBE} of ")


@dataclass(frozen=True, slots=True)
class Reply:
    tokens: int  # all that were generated for it, the end token and any further call included
    text: str | None = None
    logprobs: Sequence[float] | None = None  # of the chosen tokens, without the end token
    end_logprob: float | None = None
    prompt_tokens: int | None = None
    finish_reason: str | None = None
    answer: str | None = None  # what the grader read
    parsed: bool = True
    correct: bool | None = None
    score: float | None = None
    cached_tokens: int | None = None  # of `prompt_tokens`: those that were not computed again
    # A local model's: the prompt tokens to compute after this question's reply in each mode or, under its own, at first
    computed_tokens: dict[str, int] | None = None

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    @property
    def failed(self) -> bool:
        """A server refused the question, or sent nothing. Such a reply is never cached, and is no answer."""
        return self.finish_reason in ("refused", "empty")

    def ungraded(self) -> "Reply":
        return replace(self, correct=None, score=None)

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["logprobs"] = None if self.logprobs is None else list(self.logprobs)
        return {name: value for name, value in values.items() if value is not None}


def final_reply(path: Mapping[str, Reply]) -> tuple[str, Reply]:
    """Of a question's replies in the order in which they were asked for: the one that answers it, with its mode."""
    return list(path.items())[-1]


def path_cost(path: Mapping[str, Reply], prices: Prices) -> float:
    """Of asking in these modes in turn, prompts included. The unit is the price of a generated token."""
    total, asked = 0.0, []
    for mode, reply in path.items():
        asked.append(mode)
        cached = min(reply.cached_tokens or 0, reply.prompt_tokens or 0)
        uncached = (reply.prompt_tokens or 0) - cached
        if computed := reply.computed_tokens:
            uncached, cached = min(computed.get(earlier, reply.prompt_tokens or 0) for earlier in asked), 0
        total += reply.tokens + prices.in_generated_tokens(uncached, cached)
    return total


@dataclass(frozen=True, slots=True)
class Trial:
    id: str
    replies: dict[str, Reply]  # by mode
    split: str | None = None
    benchmark: str = ""
    group: str | None = None
    question: str | None = None
    gold: tuple[str, ...] = ()
    kind: Kind | None = None  # of the gold answer
    choices: tuple[str, ...] = ()
    prices: Prices = NO_PRICES  # the run's. They are not stored

    def cost(self, path: Mapping[str, Reply]) -> float:
        return path_cost(path, self.prices)

    @property
    def key(self) -> tuple[str, str]:
        """That of its `Example`."""
        return self.benchmark, self.id

    @property
    def unit(self) -> str:
        """Trials of one unit are not independent: they are split and resampled together."""
        return f"{self.benchmark}\0group\0{self.group}" if self.group else f"{self.benchmark}\0id\0{self.id}"


def by_benchmark(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    return grouped(trials, lambda trial: trial.benchmark)


def graded_modes(trials: Sequence[Trial]) -> list[str]:
    """The modes that answer, of those that every trial has."""
    return [mode for mode in trials[0].replies if not is_probe(mode) and all(mode in t.replies for t in trials)]
