"""The one grader: read a reply's final answer and compare it with the gold one."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from ..data.example import LETTERS, TRUTH
from ..data.kinds import Kind
from ..data.numbers import as_number, find_numbers, same_number

_MARKER = re.compile(
    r"\\boxed\s*\{(?P<boxed>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
    r"|<answer>(?P<tagged>[^<]*)</answer>"
    r"|(?:(?<!#)####(?!#)|^(?-i:A):)(?=[^\n]*\s*(?:\Z|\n(?:Q|Question):))"
    r"|\b(?:answer(?: letter choice| choice)?|(?:correct|best) (?:option|choice))\**"
    r"(?: to (?:the|this|your) (?:question|problem))?(?: (?:is|would be)\b(?! not\b)\s*:?|\s*:)",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_QUESTION = re.compile(r"\n\s*(?:Q|Question):")
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


@dataclass(frozen=True, slots=True)
class Reading:
    answer: str | None  # None when the reply cannot be parsed
    stated: bool = False  # the reply marks it as its answer, as in "Answer: 18"


def split_thinking(reply: str) -> tuple[str, str]:
    """(think block, the rest). A template may have opened the block, and a cut-off reply never closes it."""
    thought, closed, rest = reply.rpartition("</think>")
    if not closed and reply.lstrip().startswith("<think>"):
        thought, rest = reply, ""
    return thought.replace("<think>", "", 1).strip(), rest.strip()


def reasoning_of(reply: str) -> str:
    """The reply without think tags and without a closing `Answer:` line."""
    thought, rest = split_thinking(reply)
    return "\n".join(
        filter(None, (thought, re.sub(r"(?:^|\n)\**(?:Final a|Final A|A)nswer\**:\**\s*[^\n]*\Z", "", rest).strip()))
    )


def without_run_on(reply: str) -> str:
    """The reply up to any question that it goes on to invent after stating an answer."""
    marker = _MARKER.search(reply, reply.rfind("</think>") + 1)
    run_on = marker and _NEXT_QUESTION.search(reply, marker.end())
    return reply[: run_on.start()] if run_on else reply


def read_answer(reply: str, kind: Kind, choices: Sequence[str] = ()) -> Reading:
    """The last answer that the reply states or, failing that, the one that it ends on."""
    text = without_run_on(split_thinking(reply)[1])
    for marker in reversed(list(_MARKER.finditer(text))):
        enclosed = marker["boxed"] or marker["tagged"]
        if not enclosed and _introduces_steps(marker):
            continue
        statement = _tidy(enclosed or text[marker.end() :]).partition("\n")[0].strip()
        if kind == "number":
            answer = _stated_number(statement)
        else:
            answer = _leading_choice(statement, choices) if kind == "choice" else statement
        if answer:
            return Reading(answer, stated=True)
    text = _tidy(text)
    if kind == "number":
        return Reading(_last_number(text))
    return Reading(_unstated_choice(text, choices) if kind == "choice" else text or None)


def matches(answer: str | None, golds: Sequence[str], kind: Kind, choices: Sequence[str] = ()) -> bool:
    if answer is None:
        return False
    if kind == "number":
        return any(same_number(answer, as_number(gold) or _gold_number(gold)) for gold in golds)
    if kind == "choice":
        letters = {gold.strip("(). ").upper() for gold in golds}
        texts = dict(zip(LETTERS, choices, strict=False))  # two options may have the same text
        return answer in letters or any(texts.get(letter, letter) == texts.get(answer) for letter in letters)
    return any(_same_text(answer, gold) for gold in golds)


def grade(reply: str, gold: str | float | Sequence[str], kind: Kind, choices: Sequence[str] = ()) -> bool:
    """Whether `reply` gives `gold`, or one of several. With `choices`, an option's text counts for its letter."""
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be 'number', 'choice' or 'text', not {kind!r}")
    golds = [str(gold)] if isinstance(gold, str | int | float) else [str(item) for item in gold]
    return matches(read_answer(reply, kind, choices).answer, golds, kind, choices)


def _introduces_steps(marker: re.Match[str]) -> bool:
    """As in "Let's work out the answer:" or "Answer:" above a numbered list, with several lines after it."""
    line, _, rest = marker.string[marker.end() :].partition("\n")
    if line.strip("* ") or "\n" not in rest.strip():
        return False
    before = marker.string[: marker.start()].rpartition("\n")[2]
    in_a_sentence = len(before.split()) > 2 and not re.search(r"\b(?:is|be)\b", marker[0])
    return in_a_sentence or bool(re.match(r"\W*(?:1[.)] |step 1\b)", rest, re.IGNORECASE))


def _tidy(text: str) -> str:
    text = re.sub(r"\\(?:text|textbf|mathbf|mathrm)\{([^{}]*)\}", r"\1", text)
    return re.sub(r"\*\*|`|\\[()\[\]]|<Your Answer[^<>]*>", "", text).strip()  # the last: a format, echoed


def _gold_number(gold: str) -> str:
    """A gold answer with a unit or a whole solution around it."""
    if number := read_answer(gold, "number").answer:
        return number
    raise ValueError(f"the gold answer {gold!r} is not a number")


def _stated_number(statement: str) -> str | None:
    statement = re.sub(r"(?<=[\w.%]) \([^()]*[a-z=][^()]*\)", "", statement)  # asides: "7 (3 + 4 = 7)"
    sentence = re.split(r"(?<=[.!])\s+(?=[A-Z])|\b(?:because|since)\b", statement)[0]
    if sentence.rstrip().endswith(":"):  # "the answer is found in 2 steps:"
        return None
    numbers = find_numbers(sentence.rpartition("=")[2])
    if len(numbers) > 1 and re.search(r"\d\W*\s+or\s+\W*\d", sentence) and not same_number(*numbers[:2]):
        return " or ".join(numbers[:2])  # a hedge equals no gold answer
    if not numbers:
        return _number_word(sentence[:12])
    in_prose = "=" not in sentence and re.match(r"(?:After|If|When|With|Given|Out of|Of the|From)\b", sentence)
    return numbers[-1 if in_prose else 0]  # "After losing 2, Ben has 7", but "7 pens in 2 bags"


def _last_number(text: str) -> str | None:
    numbers = find_numbers(text)
    return numbers[-1] if numbers else _number_word(text) if len(text.split()) <= 3 else None


def _number_word(text: str) -> str | None:
    word = re.match(r"([a-z]+)\b(?![- ](?:hundred|thousand|million|dozen|half|of)|-)", text.lower())
    return str(_WORDS.index(word[1])) if word and word[1] in _WORDS else None


def _leading_choice(text: str, choices: Sequence[str]) -> str | None:
    """The option that the text starts with, by letter or by wording."""
    text = re.sub(r"^[\s:<\[\"'$*]*(?:(?:option|choice|letter)\s+)?", "", text, flags=re.IGNORECASE)
    if re.match(r"\(?[A-Z]\)?\s*(?:/|or|and)\s*\(?[A-Z]\b", text):
        return None
    letters = LETTERS[: len(choices)] or LETTERS
    marked = re.match(r"\(([A-Za-z])\)|([A-Za-z])(?:[):>\]]|\.(?!\w)|\W*$)", text)
    if marked and (letter := (marked[1] or marked[2]).upper()) in letters:
        return letter
    said = normal(text)
    by_length = sorted(zip(letters, map(normal, choices), strict=False), key=lambda pair: -len(pair[1]))
    for letter, choice in by_length:
        if choice and re.match(re.escape(choice) + r"(?![\w']|\.\d)", said):
            return letter
    # "A" and "I" are words too.
    bare = re.match(r"([B-HJ-Z])(?![\w'.-])|([AI])(?=\s+(?:because|since|is|as)\b|,|\s+[^a-z\s])", text)
    return letter if bare and (letter := bare[1] or bare[2]) in letters else None


def _unstated_choice(text: str, choices: Sequence[str]) -> str | None:
    letters = LETTERS[: len(choices)] or LETTERS
    label = r"\(([A-Z])\)|^([A-Z])[).:]|\b(?:[Oo]ption|[Cc]hoice) ([A-Z])\b"
    last = re.split(r"(?<=[a-z][.!?])\s+|\n+", text)[-1]

    def named(part: str) -> set[str]:
        return {"".join(found) for found in re.findall(label, part, re.MULTILINE)}.intersection(letters)

    if len(named(text)) > 1:  # it goes through the options, so only a closing sentence can pick one
        return named(last).pop() if len(named(last)) == 1 and not re.match(label, last) else None
    if answer := next(iter(named(text)), None) or _leading_choice(text.partition("\n")[0], choices):
        return answer
    said = normal(last)
    mentioned = {
        choice: letter
        for letter, choice in zip(letters, map(normal, choices), strict=False)
        if choice and re.search(rf"(?<!\w)(?<!not ){re.escape(choice)}(?!\w)", said)
    }
    return next(iter(mentioned.values())) if len(mentioned) == 1 else None


def normal(text: str) -> str:
    """Without case, articles and the punctuation around words. `C++`, `-5` and `3.5` keep theirs."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    words = [
        word.rstrip(".").strip(",;:!?\"'()*\u201c\u201d").rstrip(".")
        for word in re.split(r"\s+|(?<=[a-z])-(?=[a-z])", text)
    ]
    words = [word for word in words if word]
    return " ".join(words[1:] if len(words) > 1 and words[0] in ("a", "an", "the") else words)


def _same_text(answer: str, gold: str) -> bool:
    """The gold answer must be the answer, its first sentence, or what its first or last sentence says is."""
    sentences = re.split(r"(?<=[.!])\s+(?=[A-Z])|\n+", answer)
    said, first, last, wanted = map(normal, (answer, sentences[0], sentences[-1], gold))
    if wanted in TRUTH:  # "Yes, because ..." is a yes; "No one knows" is not a no
        clause = "it|he|she|they|there|that|this|the|you|because|since|as|for|but"
        opening = rf"\W*(yes|no|true|false)\b(?! (?!(?:{clause})\b)[a-z])"
        closing = r"(?:\b(?:so|thus|therefore),? |\bis )(yes|no|true|false)(?:,[^.]*)?\W*$"
        verdict = re.match(opening, answer.casefold()) or re.search(closing, answer.casefold())
        return bool(verdict and TRUTH[verdict[1]] == TRUTH[wanted])
    if not wanted:
        return answer.strip() == gold.strip()
    name = re.escape(wanted)
    claim = rf"\b(?:is|are|was|were|be) (?:the |an? )?{name}$|^{name} (?:is|are|was|were) (?:the|an?)\b"
    return wanted in (said, first, last) or bool(re.search(claim, last))
