"""Read the answer of a chain, which stays as it was written."""

from collections.abc import Sequence
from dataclasses import replace

from ..data.chains import Chain, split_steps
from ..data.chat.thoughts import is_still_thinking, normal_form, split_normal_form
from ..data.example import Example
from ..data.prompts import conclusion
from ..data.rows.replies import find_stated_answer
from ..data.trials import Reply
from ..grading.answers import read_reply
from ..grading.forms import is_padded
from ..grading.numbers import as_number, value
from ..grading.sentences import first_sentence
from ..grading.statements import find_statements, without_run_on
from ..grading.steps import steps_of
from ..grading.texts import normal
from ..grouping import grouped
from .checking import by_question

CUT_OFF = "cut off"
RUNS_ON = "runs on into another question"
NO_STEPS = "no steps"
NO_ANSWER = "no readable answer"
_FIELD_NAME = 24  # characters
_IN_WORDS = ("text", "any")


def read_chain(example: Example, text: str, sample: int, *, is_reply: bool = True) -> Chain:
    """Return a text as a chain, with the answer that the grader reads in it.

    If it marks no answer, the rest of its set decides what becomes of it: see `settle_unstated`.
    """
    text = normal_form(text)
    plain = text.replace("\r", "")
    chain = Chain(example, example.id, sample, text, working=steps_of(plain), answer=None)
    if is_still_thinking(text):
        return replace(chain, fault=CUT_OFF)
    thought, visible = split_normal_form(plain)
    steps_only = bool(thought and not visible and not is_reply)  # a rationale that is wrapped in think tags
    reading = read_reply(thought if thought and steps_only else plain, _with_decimal_mark_of(text, example))
    if is_reply and not reading.stated and not find_stated_answer(plain):
        verdict = find_stated_answer(plain, other_marks=True)  # a last line such as "Verdict: KEEP"
        reading = read_reply(conclusion(verdict.text), example) if verdict else reading
    stated = reading.stated or bool(thought and visible and reading.bare)
    answer = reading.answer
    if answer and example.kind in _IN_WORDS:
        # Without a mark or a gold answer to look for, nothing tells an answer in words from the words around it.
        answer = (answer.rstrip(". \u3002") or answer) if stated or example.answers else None
    chain = replace(chain, answer=answer, stated=stated, steps_only=steps_only)
    if without_run_on(plain) != plain:
        return replace(chain, fault=RUNS_ON)
    if _only_says(chain, answer if stated or is_reply else None):
        return replace(chain, fault=NO_STEPS)
    return chain if answer else replace(chain, fault=NO_ANSWER)


def _only_says(chain: Chain, answer: str | None) -> bool:
    """Tell whether the chain has no steps beside this answer."""
    return len(chain.working.split()) <= 2 and normal(chain.working) in ("", normal(answer or ""))


def _with_decimal_mark_of(text: str, example: Example) -> Example:
    """A chain that writes its answer of 2,375 as 2.375 uses points, whatever its file does."""
    uses_points = example.decimal_mark == "," and any("." in answer and answer in text for answer in example.answers)
    return replace(example, decimal_mark=None) if uses_points else example


def chain_of(example: Example, reply: Reply, sample: int) -> Chain:
    """Return a teacher's reply as a chain."""
    text = reply.text or ""
    if reply.cut_off:
        return Chain(example, example.id, sample, text, working=text, answer=None, fault=CUT_OFF)
    logprob = sum(reply.logprobs) / len(reply.logprobs) if reply.logprobs else None
    return replace(read_chain(example, text, sample), logprob=logprob)


def settle_unstated(chains: Sequence[Chain], rows: Sequence[Example] | None = None) -> list[Chain]:
    """Decide, set by set, what becomes of the chains that mark no answer. `rows` held them, unless a teacher did.

    Where most of a set's chains state an answer, the others are unusable, except a trace that a model was seen to end.
    Where most state none, bare rationales are explanations, which take their row's answer unchecked. A model's reply
    never does: it keeps the one it ends on.
    """
    settled = list(chains)
    for indices in grouped(range(len(chains)), lambda index: chains[index].example.benchmark).values():
        has_traces = any(is_trace(chains[index]) for index in indices)
        readable = [index for index in indices if chains[index].fault in (None, NO_ANSWER)]
        most_state = sum(chains[index].stated for index in readable) > len(readable) / 2
        broken = {index for index in readable if _breaks_off(chains[index])}
        if len(broken) > len(readable) / 2:  # then it is only how this set's chains end
            broken = set()
        for index in readable:
            chain = chains[index]
            is_whole_trace = is_trace(chain) and not rows  # in a file, its reply may have been cut short
            if index in broken:
                settled[index] = replace(chain, answer=None, fault=CUT_OFF)
            elif has_traces and _may_be_a_broken_thought(chain):
                settled[index] = replace(chain, answer=None, fault=CUT_OFF if chain.stated else NO_ANSWER)
            elif most_state and not chain.stated and not is_whole_trace:
                settled[index] = replace(chain, answer=None, fault=NO_ANSWER)
            elif rows and not chain.stated:
                settled[index] = _unstated(chain, rows[index], is_reply=has_traces or rows[index].is_reply)
    return settled


def is_trace(chain: Chain) -> bool:
    """Tell whether a model thought and then replied."""
    return all(split_normal_form(chain.text))


def _may_be_a_broken_thought(chain: Chain) -> bool:
    """A thought that its prompt opened has no tag until it ends, and may name answers on its way.

    So among traces, a text without a thought is whole only if its last words state the answer.
    """
    if thought_of(chain):
        return False
    steps = split_steps(chain.text)
    last_words = max((index for index, step in enumerate(steps) if any(map(str.isalpha, step))), default=0)
    return not read_reply("\n".join(steps[last_words:]), chain.example).stated


def _breaks_off(chain: Chain) -> bool:
    """Tell whether a chain states an answer, goes on with a further sentence, and stops within it."""
    visible = visible_of(chain).rstrip()
    if chain.example.multiline or not (visible[-1:].isalnum() or visible.endswith((",", ":", "=", "("))):
        return False
    statement = next(find_statements(visible), None)
    if statement is None:
        return False
    *earlier, last = split_steps(visible[statement.start :])
    is_a_field = ": " in last[:_FIELD_NAME]  # such as "Confidence: high"
    return bool(earlier) and not is_a_field and last not in first_sentence(statement.text)


def _unstated(chain: Chain, row: Example, is_reply: bool) -> Chain:
    """Return a chain that marks no answer, in a file where most mark none."""
    if row.answers and not is_reply:
        answer = row.answers[0]
        fault = NO_STEPS if _only_says(chain, answer) else None
        return replace(chain, answer=answer, steps_only=True, unchecked=True, fault=fault)
    if not chain.example.answers and chain.example.kind in _IN_WORDS:
        return replace(chain, unchecked=True, fault=None)
    return chain


def with_numbers(chains: Sequence[Chain]) -> list[Chain]:
    """Where most of a question's chains end in a number, read them all so: no gold answer says what kind it is."""
    settled = list(chains)
    for indices in by_question(chains).values():
        example = chains[indices[0]].example
        if example.kind not in _IN_WORDS or example.answers:
            continue
        numeric = replace(example, kind="number")
        numbers = {index: _number_of(chains[index], numeric) for index in indices}
        if sum(bool(number) and _is_numeric(chains[index]) for index, number in numbers.items()) > len(indices) / 2:
            for index, number in numbers.items():
                fault = None if number else NO_ANSWER
                settled[index] = replace(chains[index], example=numeric, answer=number, unchecked=False, fault=fault)
    return settled


def _number_of(chain: Chain, numeric: Example) -> str | None:
    said = conclusion(chain.answer) if chain.answer else chain.working
    number = read_reply(said, numeric).answer
    return number if value(number or "") is not None else None


def _is_numeric(chain: Chain) -> bool:
    """Tell whether its answer is plainly a number, as "18 eggs" is and "3 March" is not, or its last step a sum."""
    if chain.answer is None:
        return "=" in chain.steps[-1]
    first, _, rest = chain.answer.partition(" ")
    return bool(as_number(first)) and not is_padded(first) and not rest[:1].isupper()


def thought_of(chain: Chain) -> str:
    return split_normal_form(chain.text)[0] or ""


def visible_of(chain: Chain) -> str:
    return split_normal_form(chain.text)[1]
