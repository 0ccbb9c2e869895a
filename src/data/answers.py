"""Settle a set's kind of answer, and give its gold answers the form that is trained on and graded against."""

import re
from dataclasses import replace

from ..errors import InputError
from .example import LETTERS, Example
from .kinds import Kind
from .numbers import as_number
from .questions import LABEL, Layout

_SLIPS = 0.2  # a larger share of answers in words is a mixed workload


def infer_kind(found: list[tuple[str, Example]]) -> Kind:
    """The kind of the answers of examples that list no choices. A few odd ones out are more likely slips."""
    answers = [(where, answer) for where, example in found if not example.choices for answer in example.answers]
    if answers and all(re.fullmatch(r"\(?[A-Ja-j]\)?", answer) for _, answer in answers):
        return "choice"
    odd = [(where, answer) for where, answer in answers if as_number(answer) is None]
    if answers and not odd:
        return "text" if any(re.fullmatch(r"0\d+", answer) for _, answer in answers) else "number"  # 007 is a code
    if sum(not re.search(r"\d", answer) for _, answer in odd) > max(2, _SLIPS * len(answers)):
        return "text"
    commas = [(where, answer) for where, answer in odd if re.fullmatch(r"\D?\s?-?\d[\d. ]*[, ]\d+\s?\W?", answer)]
    if odd and (len(commas) == len(odd) or len(odd) <= len(answers) / 2):
        where, answer = (commas or odd)[0]
        raise InputError(
            f"{where}: the answers look like numbers, but {answer[:60]!r} is not one. "
            "Write numbers like 1234.5, or set data.kind=text to compare all answers as text."
        )
    return "text"


def settle_answers(where: str, example: Example, kind: Kind, layout: Layout) -> Example:
    """Give the example its kind, and its answers the form that is trained on and graded against."""
    if example.choices and layout.kind == "auto":
        kind = "choice"
    answers = []
    for answer in example.answers:
        if kind == "choice":
            answers.append(_letter(where, answer, example.choices, layout.first_choice))
        elif kind == "text":
            answers.append(answer.lower() if answer.lower() in ("true", "false") else answer)
        elif number := as_number(answer):
            answers.append(number)
        else:
            raise InputError(f"{where}: {answer[:60]!r} is not a number. Write it like 1234.5, or set data.kind=text.")
    return replace(
        example, kind=kind, answers=tuple(dict.fromkeys(answers)), metric=layout.metric if kind == "text" else None
    )


def _letter(where: str, answer: str, choices: tuple[str, ...], first_choice: int | None) -> str:
    letters = LETTERS[: len(choices)] or LETTERS
    if first_choice is not None and answer.isdecimal() and 0 <= int(answer) - first_choice < len(letters):
        return letters[int(answer) - first_choice]
    label = LABEL.match(answer + ")" if len(answer) == 1 else answer)
    bare = label and answer[label.end() :].casefold() in ("", *(choice.casefold() for choice in choices))
    by_letter = label[1].upper() if label and bare and label[1].upper() in letters else None
    by_text = [letter for letter, choice in zip(letters, choices, strict=False) if choice == answer] or [
        letter for letter, choice in zip(letters, choices, strict=False) if choice.casefold() == answer.casefold()
    ]
    if by_letter and by_text and by_letter not in by_text:
        raise InputError(f"{where}: {answer!r} is one choice's letter and another's text. Write the letter as (A).")
    if letter := by_letter or next(iter(by_text), None):
        return letter
    raise InputError(
        f"{where}: the answer {answer[:60]!r} is neither a letter from A to {letters[-1]} nor the text of a choice. "
        + ("For positions, set data.first_choice=0 or 1." if answer.isdecimal() else "Correct it.")
        + " If the row has no real choices, set data.columns.choices=null."
    )
