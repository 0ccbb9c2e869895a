"""What the model is trained and validated on: the rows' own rationales, or the kept chains."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..data.chains import Chain
from ..data.example import Example
from ..data.splits import sample
from ..data.trees import SFTExample, encode
from ..distill.checking import OTHER_ANSWER, by_question, is_right, majority
from ..distill.rank import KEPT, Ranking
from ..distill.reading import read_chain, spelt_out
from ..errors import InputError
from ..grading.answers import read_answer, reasoning_of
from ..models.reference import context_window
from .config import Config
from .inputs import Inputs
from .teaching import given_chains

_VALIDATION_ROWS = 64


def teach_rationales(config: Config, inputs: Inputs) -> None:
    """Without distillation, each row teaches its own answer and rationale."""
    splits = inputs.splits
    splits.train = [_with_bare_steps(example, splits.counts) for example in splits.train]
    parts = (splits.train, _validation(config, inputs))
    _set_lessons(config, inputs, *([SFTExample.of(e, spelt_out(e, e.answers[0])) for e in part] for part in parts))


def _with_bare_steps(example: Example, counts: Counter[str]) -> Example:
    """Its rationale without an `Answer:` line. One that states or works out another is dropped, never relabelled."""
    if not example.rationale:
        return example
    chain = read_chain(example, example.rationale, 0, example)
    stated = read_answer(example.rationale, example.kind, example.choices).stated
    worked_out = example.kind == "number" and "=" in "".join(chain.steps[-1:])
    if example.closed and chain.answer and (stated or worked_out) and not is_right(example, chain.answer):
        counts[OTHER_ANSWER] += 1
        return replace(example, rationale=None)
    return replace(example, rationale=reasoning_of(example.rationale) or None)


def teach(config: Config, inputs: Inputs, ranking: Ranking) -> None:
    """The kept chains, and short answers unless the method has none."""
    reasons = config.distill.recipe.writer is not None
    if reasons and KEPT not in ranking.reasons:
        why = ", ".join(f"{count:,} {reason}" for reason, count in Counter(ranking.reasons).most_common())
        raise InputError(
            f"No chain is left to train on ({why}). If they are cut off, raise teacher.max_tokens (limits.long for "
            "the student's own); else use a stronger teacher, or raise distill.samples. Replies so far are kept."
        )
    held_out = _validation(config, inputs)
    own = [chain for chain in given_chains(inputs, held_out) if reasons and not chain.fault and not chain.sample]
    short = config.distill.short_targets or not reasons
    _set_lessons(config, inputs, _lessons(inputs.splits.train, ranking.kept, short), _lessons(held_out, own, short))


def _lessons(questions: Sequence[Example], chains: Sequence[Chain], short: bool) -> list[SFTExample]:
    """A chain keeps its own answer. The short target is the gold one or, without that, the chains'."""
    places, lessons = by_question(chains), []
    for question in questions:
        own = [chains[place] for place in places.get(question.key, ())]
        answers = question.answers or [chain.answer or "" for chain in majority(own)]
        targets = [(chain.text, spelt_out(question, chain.answer or "")) for chain in own]
        lessons.append(SFTExample(question, spelt_out(question, answers[0]) if short and answers else None, targets))
    return lessons


def _validation(config: Config, inputs: Inputs) -> list[Example]:
    return sample(inputs.splits.calibration, _VALIDATION_ROWS, config.data.seed)


def _set_lessons(config: Config, inputs: Inputs, train: Iterable[SFTExample], validation: Iterable[SFTExample]) -> None:
    assert inputs.source and inputs.chat
    limits, counts = config.limits, Counter[str]()
    how = (inputs.chat, config.all_modes["short"], config.all_modes["long"], context_window(inputs.source.config()))
    inputs.train, inputs.validation = encode(train, *how, counts), encode(validation, *how, Counter())
    for reason, count in counts.items():
        inputs.splits.counts[reason] = count
    if not inputs.train:
        raise InputError(
            f"No answer fits in limits.short={limits.short} tokens and no chain in limits.long={limits.long}, "
            "so none can be trained. Raise the limit."
        )
