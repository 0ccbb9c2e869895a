"""Replies and trials, and the JSONL file that holds them."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator, model_validator
from pydantic_core import from_json, to_json

from ..errors import InputError
from ..grouping import grouped
from ..settings import explain
from ..storage import atomic
from .kinds import Kind
from .modes import LONG, PROBE, SHORT
from .prices import NO_PRICES, Prices
from .splits import group_split
from .tables import open_text

FORMAT = 1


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
        """Of asking in these modes in turn, prompts included. The unit is the price of a generated token."""
        total, asked = 0.0, []
        for mode, reply in path.items():
            asked.append(mode)
            cached = min(reply.cached_tokens or 0, reply.prompt_tokens or 0)
            uncached = (reply.prompt_tokens or 0) - cached
            if computed := reply.computed_tokens:
                uncached, cached = min(computed.get(earlier, reply.prompt_tokens or 0) for earlier in asked), 0
            total += reply.tokens + self.prices.in_generated_tokens(uncached, cached)
        return total

    @property
    def key(self) -> tuple[str, str]:
        """That of its `Example`."""
        return self.benchmark, self.id

    @property
    def unit(self) -> str:
        """Trials of one unit are not independent: they are split and resampled together."""
        return f"{self.benchmark}\0group\0{self.group}" if self.group else f"{self.benchmark}\0id\0{self.id}"


_LogProbability = Annotated[float, Field(le=1e-3)]  # a little above 0 is rounding; more is a probability


class _ReplyLine(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    tokens: NonNegativeInt | None = None
    text: str | None = None
    logprobs: list[_LogProbability] | None = None
    end_logprob: _LogProbability | None = None
    prompt_tokens: NonNegativeInt | None = None
    finish_reason: str | None = None
    answer: str | None = None
    parsed: bool = True
    correct: bool | None = None
    score: float | None = None
    cached_tokens: NonNegativeInt | None = None
    computed_tokens: dict[str, NonNegativeInt] | None = None

    @model_validator(mode="after")
    def _has_a_cost(self) -> "_ReplyLine":
        if self.tokens is None and self.logprobs is None:
            raise ValueError("give `tokens` or `logprobs`, so that its cost is known")
        return self

    def reply(self) -> Reply:
        values: dict[str, Any] = vars(self) | {
            "tokens": len(self.logprobs or ()) if self.tokens is None else self.tokens,
            "logprobs": None if self.logprobs is None else array("d", self.logprobs),  # a quarter of a list's size
            "correct": self.correct and self.finish_reason != "length",
        }
        return Reply(**values)


class _TrialLine(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    format: Literal[1] = 1
    id: str
    split: Literal["train", "calibration", "test"] | None = None
    benchmark: str | None = None
    group: str | None = None
    question: str | None = None
    gold: tuple[str, ...] | str = ()
    kind: Kind | None = None
    choices: tuple[str, ...] = ()
    replies: dict[str, _ReplyLine] = Field(min_length=1)

    @field_validator("split", mode="before")
    @classmethod
    def _any_case(cls, split: Any) -> Any:
        return split.strip().lower() or None if isinstance(split, str) else split


def _parse(line: str, benchmark: str, names: Mapping[str, str]) -> Trial:
    row = from_json(line)
    if not isinstance(row, dict):
        raise ValueError("expected one JSON object a line")
    row = {key.strip().lower(): value for key, value in row.items()}
    replies = {
        key: {name.lower(): item for name, item in value.items()} for key, value in row.items() if type(value) is dict
    }
    # Any other object, such as a logger's own metadata, is no reply.
    marks = {"correct", "logprobs", "tokens"}
    replies = {key: value for key, value in replies.items() if key in (PROBE, SHORT, LONG) or marks & set(value)}
    read = _TrialLine.model_validate({**row, "replies": replies})
    gold = (read.gold,) if isinstance(read.gold, str) else read.gold
    modes = {names.get(mode, mode): reply.reply() for mode, reply in read.replies.items()}
    return Trial(
        read.id,
        modes,
        read.split,
        read.benchmark or benchmark,
        read.group,
        read.question,
        gold,
        read.kind,
        read.choices,
    )


def _check_complete(trial: Trial) -> None:
    for mode, reply in trial.replies.items():
        gradable = reply.text is not None and trial.gold
        if mode != PROBE and reply.correct is None and not gradable:
            raise ValueError(f"the {mode} reply needs `correct`: true or false, or its `text` and the trial's `gold`")
    lacks = {SHORT, LONG} - trial.replies.keys()
    if trial.split != "train" and lacks and set(trial.replies) != {PROBE}:
        raise ValueError(
            f"there is no {min(lacks)} reply; give both short and long, or only a probe, or name your own modes "
            "in router.ladder"
        )


def usual_names(path: Path, ladder: Sequence[str]) -> dict[str, str]:
    """Where the file has no short or no long replies, the ladder's first or last mode takes that name."""
    ends = {ladder[0].lower(): SHORT, ladder[-1].lower(): LONG} if ladder else {}
    wanted = {own: usual for own, usual in ends.items() if own not in (SHORT, LONG) and usual not in ladder}
    with open_text(path) as file, suppress(ValueError):  # read_trials names a line that is wrong
        first = _parse(next((line for line in file if line.strip()), ""), "", {})
        return {own: usual for own, usual in wanted.items() if usual not in first.replies}
    return {}


def read_trials(path: Path, names: Mapping[str, str] | None = None) -> list[Trial]:
    """`names` gives some of the file's modes others."""
    trials = []
    seen: dict[tuple[str, str], int] = {}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                trial = _parse(line, path.stem, names or {})
                if (first := seen.setdefault(trial.key, number)) != number:
                    raise ValueError(f"the id {trial.id!r} is on line {first} too; give each question one line")
                _check_complete(trial)
            except ValueError as error:
                problem = explain(error).replace("replies.", "") if isinstance(error, ValidationError) else error
                raise InputError(f"{path}, line {number}: {problem}. The format is in docs/formats.md.") from None
            trials.append(trial)
    return trials


def trials_path(name: str) -> Path | None:
    """The trials file that `name` is, or that its run folder holds. None if it is neither, such as a model."""
    path = Path(name).expanduser()
    if path.suffix == ".jsonl":
        return path
    return path / "trials.jsonl" if (path / "trials.jsonl").is_file() else None


def write_trials(path: Path, trials: Iterable[Trial]) -> None:
    with atomic(path) as file:
        for trial in trials:
            known = {
                name: getattr(trial, name)
                for name in ("split", "benchmark", "group", "question", "gold", "kind", "choices")
            }
            row = {"format": FORMAT, "id": trial.id} | {name: value for name, value in known.items() if value}
            file.write(to_json(row | {mode: reply.to_dict() for mode, reply in trial.replies.items()}) + b"\n")


def by_benchmark(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    return grouped(trials, lambda trial: trial.benchmark)


def graded_modes(trials: Sequence[Trial]) -> list[str]:
    """The modes that answer, of those that every trial has."""
    return [mode for mode in trials[0].replies if not is_probe(mode) and all(mode in t.replies for t in trials)]


def assign_splits(trials: Sequence[Trial], share: float, seed: int) -> list[Trial]:
    """Trials without a split are test trials; a benchmark without calibration trials gives up a share of those.

    A calibration trial whose group or question is also tested is left out.
    """
    some_calibrate = any(trial.split == "calibration" for trial in trials)
    # Where other benchmarks calibrate, one that is marked as test is meant to stay whole.
    may_calibrate = (None,) if some_calibrate else (None, "test")
    calibrating: set[str] = set()
    for part in by_benchmark(trials).values():
        if not any(trial.split == "calibration" for trial in part):
            pool = [trial for trial in part if SHORT in trial.replies and trial.split in may_calibrate]
            chosen, _ = group_split(pool, share * len(pool), lambda trial: trial.unit, seed)
            calibrating.update(trial.unit for trial in chosen)
    assigned = []
    for trial in trials:
        calibrates = trial.split != "train" and trial.unit in calibrating
        assigned.append(replace(trial, split="calibration" if calibrates else trial.split or "test"))
    tested = {mark for trial in assigned if trial.split == "test" for mark in (trial.unit, trial.question) if mark}
    return [trial for trial in assigned if trial.split != "calibration" or not {trial.unit, trial.question} & tested]
