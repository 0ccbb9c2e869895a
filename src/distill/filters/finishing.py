"""How far a chain is from working its answer out: from 0, where it does, to 1, where it only asserts it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import regex

from ...data.chains import Chain
from ...grading.formulas import canonical
from ...grading.numbers import as_number, find_numbers, plain, same_number
from ...grading.sentences import WINDOW, sentences
from ...grading.texts import normal
from .arithmetic import Equation

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
# A word with some content, or two characters of a script whose words are short or unspaced.
_CONTENT = regex.compile(
    rf"[{_UNSPACED}]{{2}}"
    r"|\b(?!(?:answer|best|choice|clearly|correct|here|must|option|right|that|therefore|this|would)\b)"
    rf"[^\W{_UNSPACED}]{{4,}}"
)
_STOPS_SHORT = re.compile(r"= ?\?\W*$")
_LAYOUT = re.compile(r"\s|[${}&*,]|\\(?:boxed|[()\[\]])")
_STEM = 4  # letters, by which two forms of a word are one


def unfinished_number(
    chain: Chain, answer: float, sums: Sequence[Equation], given: set[float], used: set[float]
) -> float:
    """Return how far a chain is from working out its `answer`, a number.

    0: equations lead to it from the `given` numbers. 0.25: they do, with a number from elsewhere, or by algebra.
    0.5: the steps only name it. 1: they never get there, as in "90 / 5 = ?", or they hold no other number.
    """
    known = set(given)
    worked_out = False
    leaps = False
    for one in sums:
        result = round(abs(one.result), 4)
        leaps = leaps or not known.issuperset(round(operand, 4) for operand in one.operands)
        worked_out = worked_out or answer in (result, round(100 * result, 4))
        known.add(result)
    if worked_out:
        return 0.25 if leaps else 0

    def is_answer(number: str) -> bool:
        return same_number(number.removeprefix("-"), (chain.answer or "").removeprefix("-"))

    if len(used) < 2 or not (answer in used or any(map(is_answer, find_numbers(chain.working)))):
        return 1
    results = [find_numbers(side)[:1] for side in chain.working.split("=")[1:]]
    return 0.25 if len(results) > 1 and any(map(is_answer, results[-1])) else 0.5


def unfinished_in_words(chain: Chain, asked: str) -> float:
    """Return 1 for a bare assertion or a chain that stops at "= ?", and 0.5 if it misses the question or answer."""
    said = normal(chain.working)
    answer = normal(chain.answer_text)
    beside_answer = said.replace(answer, " ") if answer else said
    content = _CONTENT.findall(beside_answer)
    has_equation = "=" in chain.working
    if _STOPS_SHORT.search(chain.working[-20:]) or (len(content) < 2 and not has_equation):
        return 1
    stems = _stems(normal(asked))
    takes_up_question = has_equation or not stems or stems & _stems(beside_answer)
    return 0 if takes_up_question and _comes_to_answer(chain, said, answer) else 0.5


def closes_on_answer(chain: Chain, steps: str) -> bool:
    """Tell whether the last paragraph of these steps names the answer. For a number, their last numbers must.

    An earlier mention shows little, as the answer may also be a number of the question.
    """
    if number := as_number(chain.answer or ""):
        latest = next(filter(None, map(find_numbers, reversed(sentences(steps[-WINDOW:])))), [])
        return any(same_number(found.removeprefix("-"), number.removeprefix("-")) for found in latest)
    closing = steps.rpartition("\n\n")[2]
    return _comes_to_answer(replace(chain, working=closing), normal(closing), normal(chain.answer_text))


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _CONTENT.findall(text, overlapped=True)} | set(find_numbers(text))


def _bare(formula: str) -> str:
    return _LAYOUT.sub("", plain(canonical(formula)))


def _comes_to_answer(chain: Chain, said: str, answer: str) -> bool:
    if chain.example.kind in ("math", "number"):
        steps = _bare(chain.working)
        return all(_bare(part) in steps for part in (chain.answer or "").split(","))
    stems = [word[:5] for word in answer.split() if len(word) > 3] or [answer]
    return chain.example.kind not in ("choice", "text") or any(stem in said for stem in stems)
