"""Turn rows into examples: map the columns and tidy the cells."""

import ast
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from ..errors import InputError
from ..settings import Settings, default
from .example import LETTERS, Example
from .images import ImageStore
from .kinds import Kind, Metric
from .tables import Row, column_key

LABEL = re.compile(r"\(?([A-Za-z])[).:]\s*")
_OPTION = re.compile(r"(?:option|choice)([a-j\d])|([a-j])")
_NEAR = {
    "choices": ("options", "choice"),
    "context": ("passage",),
    "rationale": ("rationales",),
    "image": ("images", "imagepath", "imagefile", "imgname", "img"),
}
_SHEET_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")


class Columns(Settings):
    """The file's name for each field; None ignores a column."""

    question: str = default("data.columns.question")
    answer: str | None = default("data.columns.answer")
    id: str | None = default("data.columns.id")
    group: str | None = default("data.columns.group")
    rationale: str | None = default("data.columns.rationale")
    choices: str | None = default("data.columns.choices")
    context: str | None = default("data.columns.context")
    image: str | None = default("data.columns.image")


class Layout(Settings):
    columns: Columns = Columns()
    kind: Kind | Literal["auto"] = default("data.kind")
    first_choice: Literal[0, 1] | None = None  # where answers are positions: the number of the first choice
    metric: Metric | None = None
    decimal_mark: Literal[".", ","] | None = default("data.decimal_mark")

    @model_validator(mode="after")
    def _scores_text(self) -> "Layout":
        if self.metric and self.kind not in ("auto", "text"):
            raise ValueError("a metric scores text answers; leave out `kind`")
        return self


def read_examples(
    rows: Iterable[Row], layout: Layout, source: str, need_answers: bool, image_store: ImageStore | None = None
) -> list[tuple[str, Example]]:
    """Examples with their places, and with answers as typed: `settle_answers` needs all of a set's files.

    An image's path starts at the folder of `source`.
    """
    image_store = image_store or ImageStore()
    columns = {field: name for field, name in layout.columns if name}
    names: dict[str, None] = {}
    found = []
    for where, row in rows:
        names.update(dict.fromkeys(row))
        if has_content(row):
            cells = _cells(where, row, columns)
            try:  # at once, so that no more than one image's bytes are held
                cells["image"] = (
                    image_store.picture(cells["image"], Path(source).parent) if _filled(cells.get("image")) else None
                )
            except ValueError as error:
                raise InputError(f"{where}: {error}") from None
            found.append((where, cells))
    if not found:
        raise InputError(f"{source} holds no questions. Add a row for each.")
    have = set(map(column_key, names))
    for field, name in columns.items():
        needed = name != field or field == "question" or (field == "answer" and need_answers)
        # Left out in silence, a column of options, passages or images would change what is asked.
        if column_key(name) not in have and (needed or have.intersection(_NEAR.get(field, ()))):
            raise InputError(
                f"{source} has no column {name!r}; it has {', '.join(filter(None, names))[:300]}. "
                f"Name the right one with data.columns.{field}=NAME" + ("." if needed else ", or set that to null.")
            )
    examples = []
    for where, cells in found:
        try:
            examples.append((where, _example(cells, need_answers)))
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
    return examples


def has_content(row: Mapping[str, Any]) -> bool:
    return any(map(_filled, row.values()))


def _filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None and cell != []


def _cells(where: str, row: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    keys = {name: column_key(name) for name in row}
    cells = {}
    for field, name in columns.items():
        key = column_key(name)
        matches = [name] if name in row else [other for other in row if keys[other] == key]
        if len(matches) > 1:
            raise InputError(f"{where}: {matches} could each be the {field}. Pick one with data.columns.{field}=NAME.")
        cells[field] = row[matches[0]] if matches else _option_columns(row, keys) if name == "choices" else None
    return cells


def _option_columns(row: Mapping[str, Any], keys: Mapping[str, str]) -> list[Any] | None:
    """Choices that have a column each: A, B, C or option_a, option_b or choice1, choice2."""
    options = {found[1] or found[2]: row[name] for name, key in keys.items() if (found := _OPTION.fullmatch(key))}
    labels = "".join(sorted(options))
    if len(labels) < 2 or not any(run.startswith(labels) for run in ("abcdefghij", "0123456789", "123456789")):
        return None
    cells = [options[label] for label in labels]
    while cells and cells[-1] in (None, ""):  # a question with fewer options than the others
        cells.pop()
    return cells


def _example(cells: Mapping[str, Any], need_answers: bool) -> Example:
    question = _text(cells["question"], "question")
    if not question:
        raise ValueError("the question is empty. Fill it in or delete the row.")
    answers = tuple(filter(None, (_text(item, "answer") for item in _items(cells.get("answer")))))
    if need_answers and not answers:
        raise ValueError("the answer is empty. Fill it in or delete the row.")
    example = Example(
        id=_text(cells.get("id"), "id"),
        question=question,
        answers=answers,
        rationale=_lines(cells.get("rationale"), "rationale"),
        choices=_choices(cells.get("choices")),
        context=_lines(cells.get("context"), "context"),
        group=_text(cells.get("group"), "group") or (cells["image"] and cells["image"].sha),  # one image is one group
        image=cells["image"],
    )
    return example if example.id else replace(example, id=example.identity)


def _text(cell: Any, field: str) -> str:
    if isinstance(cell, dict | list | tuple | bytes):
        raise ValueError(f"the {field} is a {type(cell).__name__}, not text. Store it as plain text.")
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    text = str(cell).lower() if isinstance(cell, bool) else re.sub(r"\r\n?", "\n", str(cell)).strip()
    if _SHEET_ERROR.fullmatch(text):
        raise ValueError(f"the {field} is the spreadsheet error {text}. Mend the formula.")
    if re.search(r"[\ud800-\udfff]", text):
        raise ValueError(f"the {field} holds half of a surrogate pair. Remove it.")
    return unicodedata.normalize("NFC", text.replace("\u00a0", " "))


def _lines(cell: Any, field: str) -> str | None:
    return "\n".join(_text(item, field) for item in (cell if isinstance(cell, list) else [cell])) or None


def _items(cell: Any) -> list[Any]:
    """A list, also where a table cell holds it as `["a", "b"]`. `[2011, 2012]` there is one piece of text."""
    if isinstance(cell, str) and re.fullmatch(r"\s*\[\s*['\"].*['\"]\s*\]\s*", cell, re.DOTALL):
        # NumPy prints arrays without commas, which Python would read as one joined string.
        literal = cell if re.search(r"['\"]\s*,\s*['\"]", cell) else re.sub(r"(['\"])\s+(['\"])", r"\1, \2", cell)
        try:
            cell = ast.literal_eval(literal.strip())
        except (SyntaxError, ValueError):
            raise ValueError(f'{cell[:60]!r} is not a valid list. Write it as ["first", "second"].') from None
    return list(cell) if isinstance(cell, list | tuple) else [cell]


def _choices(cell: Any) -> tuple[str, ...]:
    if isinstance(cell, dict):  # the hub's {"label": [...], "text": [...]}, or {"A": "...", "B": "..."}
        cell = cell.get("text") or [cell[key] for key in sorted(cell)]
    items = [item.get("text") if isinstance(item, dict) else item for item in _items(cell)]
    choices = [_text(item, "choice") for item in items]
    if not any(choices):
        return ()
    if len(choices) == 1:
        numbers = re.fullmatch(r"\[([-\d.,\s]+)\]", choices[0])
        separator = next((mark for mark in "\n|;" if mark in choices[0]), ",")
        text = numbers[1] if numbers else choices[0]
        choices = [part.strip() for part in (text.split(separator) if numbers or separator != "," else [text])]
    if not 2 <= len(choices) <= len(LETTERS) or not all(choices):
        raise ValueError(f'give 2 to 26 choices, none empty, as ["red", "blue"] or red|blue, not {str(cell)[:60]!r}.')
    labels = [LABEL.match(choice) for choice in choices]
    if tuple(label and label[1].upper() for label in labels) == LETTERS[: len(choices)]:
        return tuple(LABEL.sub("", choice, count=1) for choice in choices)
    return tuple(choices)
