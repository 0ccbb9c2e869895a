"""Take a reply or a user's rationale apart into steps and its own answer."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..data.chains import Chain, split_steps
from ..data.example import Example
from ..data.numbers import as_number, find_numbers, value
from ..data.prompts import conclusion
from ..data.trials import Reply
from ..grading.answers import matches, normal, read_answer, reasoning_of, without_run_on
from .checking import by_question

CUT_OFF, NO_STEPS, NO_ANSWER = "cut off", "no steps", "no readable answer"
_OPTION_CHARACTERS = 60  # with longer options, the letter is the cheaper answer
_CLOSING_WORDS = 14  # a longer last sentence says more than the answer, and stays a step


def read_chain(example: Example, text: str, sample: int, row: Example | None = None) -> Chain:
    """`row` is the file's row that held the text. Its answer is the chain's, unless the chain ends in another."""
    text = without_run_on(text.replace("\r", ""))
    reading, steps = read_answer(text, example.kind, example.choices), reasoning_of(text)
    answer = reading.answer
    if reading.stated:
        steps = _without_conclusion(steps, example)
    elif row:
        answer = _implied(split_steps(steps) or [""], answer, row)
    elif example.kind == "text":  # a teacher is asked to state its answer, so this may be a refusal
        answer = None
    if answer and example.kind == "text":
        answer = answer.rstrip(". ") or answer
    if answer and example.kind == "number" and value(answer) is None:  # a hedge, such as "3 or 4"
        answer = None
    bare = len(steps.split()) <= 2 and normal(steps) in ("", normal(answer or ""))
    fault = NO_STEPS if bare else None if answer else NO_ANSWER
    return Chain(example, (row or example).id, sample, steps, answer, fault)


def _implied(steps: list[str], read: str | None, row: Example) -> str | None:
    """The answer of a rationale that states none."""
    if row.kind == "text":
        verdict = next((word for word in ("yes", "no") if matches(steps[-1], [word], "text")), None)
        contrary = row.answers and row.closed and verdict and not matches(verdict, row.answers, "text")
        return verdict if contrary else next(iter(row.answers), verdict or steps[-1])
    if not row.answers or re.search(r"\b(?:answer|option|choice) is\b|\beither\b", steps[-1]):  # a hedge or a refusal
        return read
    if row.kind == "number":
        numbers = next(filter(None, (find_numbers(step.rpartition("=")[2]) for step in reversed(steps))), [])
        agrees = not numbers or any(matches(number, row.answers, "number") for number in numbers)
        return row.answers[0] if agrees else read
    return read or row.answers[0]


def _without_conclusion(steps: str, example: Example) -> str:
    """Less a last sentence that only states the answer, or the clause that does."""
    last = "".join(split_steps(steps)[-1:])
    reason, joint, clause = re.match(r"(?:(.{20,})(,? (?:so|thus|therefore|hence)\b))?(.*)", last).groups()  # type: ignore[union-attr]
    clause = (joint or "") + clause
    if len(clause.split()) > _CLOSING_WORDS or "=" in clause:
        return steps
    if not read_answer(clause, example.kind, example.choices).stated:
        return steps
    words = len(last.split())  # its spaces have been tidied, so it is found by its count of words
    before = "".join(steps.rsplit(maxsplit=words)[:-words])
    return f"{before} {reason.rstrip(',')}.".strip() if reason else before


def chain_of(example: Example, reply: Reply, sample: int) -> Chain:
    if reply.cut_off:
        return Chain(example, example.id, sample, reply.text or "", None, CUT_OFF)
    logprob = sum(reply.logprobs) / len(reply.logprobs) if reply.logprobs else None
    return replace(read_chain(example, reply.text or "", sample), logprob=logprob)


def spelt_out(example: Example, answer: str) -> str:
    """The form that a student learns: a short option's words, as a small model is at chance on binding letters."""
    words = example.options.get(answer)
    if example.kind != "choice" or not words or max(map(len, example.choices)) > _OPTION_CHARACTERS:
        return answer
    read = {read_answer(text, "choice", example.choices).answer for text in (words, conclusion(words))}
    return words if read == {answer} else answer


def with_numbers(chains: Sequence[Chain]) -> list[Chain]:
    """Where most of a question's chains end in a number, read them all so: no gold answer says what kind it is."""
    settled = list(chains)
    for places in by_question(chains).values():
        example = chains[places[0]].example
        if example.kind != "text" or example.answers:
            continue
        readings = [_as_number(chains[place]) for place in places]
        if sum(sure for _, sure in readings) > len(places) / 2:
            numeric = replace(example, kind="number")
            for place, (number, _) in zip(places, readings, strict=True):
                settled[place] = replace(
                    chains[place], example=numeric, answer=number, fault=None if number else NO_ANSWER
                )
    return settled


def _as_number(chain: Chain) -> tuple[str | None, bool]:
    """A text answer's number, and whether it is plainly one: "18 eggs" is, and "3 March" is not."""
    answer = (chain.answer or "")[:400]
    first, _, rest = answer.partition(" ")
    if chain.text.rstrip(". ").endswith(answer) and rest:  # it states none, so this is its last step
        number, sure = read_answer(answer, "number").answer, "=" in chain.text
    else:
        number = read_answer(conclusion(answer), "number").answer
        sure = bool(as_number(first)) and not re.match(r"0\d", first) and not rest[:1].isupper()
    return (number, sure) if value(number or "") is not None else (None, False)
