"""MAWPS and ASDiv-A as the SVAMP authors joined them, with rationales derived from the equations."""

import re
from collections.abc import Iterator
from pathlib import Path

from .release import Release, Row, Rows, parse, read
from .word_problems import show, steps, templates

_FILE = "mawps-asdiv-a_svamp/train.csv"
_URL = f"https://raw.githubusercontent.com/arkilpatel/SVAMP/main/data/{_FILE}"


def load(root: Path | None) -> dict[str, Rows]:
    def rows() -> Rows:
        found = [_row(record) for record in parse(read(Release(root, "svamp").path(_FILE, "train.csv", url=_URL)))]
        for row, group in zip(found, templates([row["question"] for row in found]), strict=True):
            yield row | {"group": group}

    return {"train": rows()}


def _row(record: Row) -> Row:
    numbers = [show(float(number)) for number in record["Numbers"].split()]

    def fill(text: str) -> str:
        return re.sub(r"number(\d+)", lambda found: numbers[int(found[1])], text)

    answer = float(record["Answer"])
    return {
        "question": re.sub(r" (?=[,?!]|\.(?!\d)|'s\b|n't\b)|(?<=\$) ", "", fill(record["Question"])),
        "answer": show(answer),
        "rationale": steps(_infix(iter(fill(record["Equation"]).split())), answer),
    }


def _infix(prefix: Iterator[str]) -> str:
    token = next(prefix)
    return f"({_infix(prefix)} {token} {_infix(prefix)})" if token in ("+", "-", "*", "/") else token
