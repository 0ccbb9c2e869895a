"""Trials: each question's replies in every mode, and their grades."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from os.path import commonprefix

from ..data.answers import kind_of
from ..data.chat import Chat
from ..data.example import Example
from ..data.modes import LONG, PROBE, Mode
from ..data.prompts import conclusion, question_label
from ..data.served import ServedKinds
from ..data.trials import Reply, Trial
from ..generation.modes import Ask, ModeRunner
from ..grading.answers import read_reply
from ..grading.grader import Grader, graded, with_answer

Plan = Mapping[str, tuple[Sequence[Example], Sequence[Mode]]]  # by split: its questions, and the modes to ask them in


def run_trials(runner: ModeRunner, plan: Plan, served: ServedKinds, chat: Chat | None = None) -> list[Trial]:
    """The replies are not graded yet. A question with several rows is asked once. `chat` is a local model's."""
    questions = {example.key: (split, example) for split, (examples, _) in plan.items() for example in examples}
    by_document = sorted(questions.values(), key=lambda question: _document_order(question[1]))
    asks = [(served.apply(example), mode) for split, example in by_document for mode in plan[split][1]]
    trials = {key: _empty_trial(example, split) for key, (split, example) in questions.items()}
    replies = runner.ask(asks)
    if chat:
        computed = _computed_tokens(asks, chat)
        replies = [replace(reply, computed_tokens=own) for reply, own in zip(replies, computed, strict=True)]
    for (example, mode), reply in zip(asks, replies, strict=True):
        trials[example.key].replies[mode.name] = reply
    return list(trials.values())


def _computed_tokens(asks: Sequence[Ask], chat: Chat) -> Iterator[dict[str, int]]:
    """A prompt's start is free where the last question's, or this one's in an earlier mode, began alike.

    This is read off the prompts: what the engine really copied depends on which modes shared its batch.
    """
    last: dict[str, list[int]] = {}
    for _, on_image in groupby(asks, lambda ask: ask[0].image):
        last.clear()  # another image has the same placeholder tokens
        for _, own in groupby(on_image, lambda ask: ask[0].key):
            prompts = {mode.name: list(chat.prompt(mode.prompt(example))) for example, mode in own}
            for name, ids in prompts.items():
                before = prompts | {name: last.get(name, [])}
                yield {mode: len(ids) - len(commonprefix([ids, other])) for mode, other in before.items()}
            last = prompts


def grade_trials(
    trials: Sequence[Trial], examples: Iterable[Example], served: ServedKinds, grader: Grader | None
) -> list[Trial]:
    """Their answers were read as they will be `served`, and stay so. A row of another kind is graded as its own."""
    example_of = {example.key: example for example in examples}
    results = []
    for trial in trials:
        example, replies = example_of[trial.key], dict(trial.replies)
        for mode, reply in trial.replies.items():
            if mode != PROBE and example.answers:
                grade = graded(_read_as(reply, example, served.apply(example)), example, grader)
                replies[mode] = replace(reply, correct=grade.correct, score=grade.score)
        results.append(replace(trial, replies=replies))
    return results


def _read_as(reply: Reply, example: Example, as_served: Example) -> Reply:
    if as_served is example or not reply.answer:
        return reply
    came_from_follow_up = with_answer(reply, as_served).answer != reply.answer
    text = conclusion(reply.answer) if came_from_follow_up else reply.text or ""
    answer = read_reply(text, example).answer
    return replace(reply, answer=answer, parsed=answer is not None)


def grade_logged(trials: Sequence[Trial], grader: Grader | None) -> list[Trial]:
    """Grade a trials file's replies that have a text and no grade. A user's `grader` grades all that have a text."""
    labels = tuple(sorted({gold for trial in trials if trial.kind == "label" for gold in trial.gold}))
    results = []
    for trial in trials:
        due = {
            mode: reply
            for mode, reply in trial.replies.items()
            if mode != PROBE and reply.text is not None and (grader or reply.correct is None)
        }
        if due:
            example = _example_of(trial, labels)
            read = {mode: reply if reply.answer else with_answer(reply, example) for mode, reply in due.items()}
            trial = replace(trial, replies=trial.replies | {m: graded(r, example, grader) for m, r in read.items()})
        results.append(trial)
    return results


def with_gaps_failed(trials: Sequence[Trial]) -> list[Trial]:
    """A server's reply without the log-probabilities that nine in ten of its mode have is of no use to a router."""
    asked = Counter(mode for trial in trials for mode in trial.replies)
    have = Counter(mode for trial in trials for mode, reply in trial.replies.items() if reply.logprobs is not None)
    usual = {mode for mode in asked if mode != LONG and have[mode] >= 0.9 * asked[mode]}
    results = []
    for trial in trials:
        gaps = {mode: reply for mode, reply in trial.replies.items() if mode in usual and reply.logprobs is None}
        failed = {mode: replace(reply, finish_reason="empty") for mode, reply in gaps.items()}
        results.append(replace(trial, replies=trial.replies | failed))
    return results


def without_failed(trials: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
    """(the whole trials, those in which a server refused a reply or sent none). No policy is judged on the latter."""
    failed = [trial for trial in trials if any(reply.failed for reply in trial.replies.values())]
    keys = {trial.key for trial in failed}
    return [trial for trial in trials if trial.key not in keys], failed


def _empty_trial(example: Example, split: str) -> Trial:
    label = question_label(example)
    return Trial(
        example.id, {}, split, example.benchmark, example.group, label, example.answers, example.kind, example.choices
    )


def _example_of(trial: Trial, labels: tuple[str, ...]) -> Example:
    kind = trial.kind or ("choice" if trial.choices else kind_of(trial.gold[0]) if trial.gold else "text")
    return Example(
        trial.id,
        trial.question or "",
        trial.gold,
        kind,
        choices=trial.choices,
        benchmark=trial.benchmark,
        labels=labels if kind == "label" else (),
    )


def _document_order(example: Example) -> tuple[object, ...]:
    """Questions on one image or passage stand together, and the others beside those of their own length."""
    context = example.context or ""
    return example.image.sha if example.image else "", len(context), context, len(question_label(example))
