"""Rows of a user's JSONL, JSON, CSV, TSV or Parquet file, each with the place that it came from.

Text is parsed with `json` and `csv`: table libraries turn "007" into 7 and "NA" into a null.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ..errors import InputError

Row = tuple[str, Mapping[str, Any]]  # (file and line, cells by column name)
_SEPARATORS = ",;\t|"
_HEADER_ROWS = 50
_MAX_CELL = 16_000_000


def column_key(name: str) -> str:
    """Column names match whatever their letter case, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


FORMATS = dict.fromkeys((".jsonl", ".json", ".ndjson", ".csv", ".tsv", ".parquet"))


def file_format(path: Path) -> str:
    return path.suffix.lower()


def read_rows(path: Path, *names: str, sheet: str | None = None) -> Iterator[Row]:
    """Any of the question column's `names` tells a table's header from any title above it."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    match path.suffix.lower():
        case ".csv" | ".tsv":
            rows = _table(path, names)
        case ".json" | ".jsonl" | ".ndjson":
            rows = _json(path)
        case ".parquet":
            rows = _parquet(path)
        case _:
            raise InputError(f"{path}: save the questions as .jsonl, .json, .csv, .tsv or .parquet.")
    for where, row in rows:
        if not isinstance(row, dict):
            raise InputError(f'{where}: expected an object such as {{"question": "...", "answer": "..."}}.')
        yield where, row


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = dict(pairs)
    if len(row) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} stands twice")
    return row


def _json(path: Path) -> Iterator[tuple[str, Any]]:
    """One array, one object that holds an array, or objects one after another, whatever the file's ending."""
    with open_text(path) as file:
        text = file.read()
    # Numbers stay as typed: 1.10 is not 1.1 in an id or a text answer.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=lambda _: None, object_pairs_hook=_unique_keys
    )
    filled = re.compile(r"\S")
    end, line = 0, 1
    counted = 0
    while found := filled.search(text, end):
        line += text.count("\n", counted, found.start())
        counted, first = found.start(), not end
        try:
            item, end = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            at = getattr(error, "lineno", line) if text[counted] == "[" else line
            raise InputError(f"{path}, line {at}: not valid JSON ({getattr(error, 'msg', error)}). Mend it.") from None
        if isinstance(item, dict) and first and not filled.search(text, end):
            lists = [v for k, v in item.items() if k != "choices" and isinstance(v, list) and v and type(v[0]) is dict]
            item = lists[0] if len(lists) == 1 else item
        if isinstance(item, list):
            yield from ((f"{path}, record {number}", row) for number, row in enumerate(item, 1))
        else:
            yield f"{path}, line {line}", item


def _parquet(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        rows = (row for batch in pyarrow.parquet.ParquetFile(path).iter_batches(64) for row in batch.to_pylist())
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None


def _find_header(path: Path, head: list[str], names: Sequence[str]) -> tuple[int, str]:
    """The header's line index and the separator: the widest of the first rows that names the question column."""
    own = "\t" if path.suffix.lower() == ".tsv" else ","
    rows = [
        (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), index, separator)
        for index, line in enumerate(head)
        for separator in own + _SEPARATORS
    ]
    named = [row for row in rows if set(map(column_key, names)).intersection(map(column_key, row[0]))]
    if not named:
        first = next((line.strip() for line in head if line.strip()), None)
        if first is None:
            raise InputError(f"{path} is empty. Give it a header row and a row for each question.")
        raise InputError(
            f"{path} has no column {names[0]!r}; it starts with {first[:120]!r}. "
            "Name the question's column with data.columns.question=NAME, or add a header row if there is none."
        )
    # A title may be the very word "question", but then it stands alone on its row.
    _, index, separator = next((row for row in named if sum(map(bool, row[0])) > 1), named[0])
    return index, separator


def _table(path: Path, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(_MAX_CELL)
    with open_text(path) as file:
        skipped, separator = _find_header(path, list(islice(file, _HEADER_ROWS)), names)
        file.seek(0)
        reader = csv.reader(
            islice(file, skipped, None), delimiter=separator, skipinitialspace=separator != "\t", strict=True
        )
        line = skipped + 1
        try:
            header = [name.strip() for name in next(reader)]
            while not header[-1]:
                header.pop()
            if twice := [name for name, count in Counter(header).items() if name and count > 1]:
                raise InputError(f"{path}, line {line}: two columns are named {twice[0]!r}. Rename one.")
            line += 1
            for cells in reader:
                where, line = f"{path}, line {line}", skipped + reader.line_num + 1
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(
                        f"{where}: {len(cells)} cells under a header of {len(header)}. "
                        f"Put double quotes around text that holds {separator!r}."
                    )
                if list(map(column_key, cells[: len(header)])) != list(map(column_key, header)):  # joined files
                    yield where, dict(zip(header, cells + [""] * len(header), strict=False))
        except csv.Error as error:
            raise InputError(
                f'{path}, line {line}: {error}. Close the quote, and write a quote inside quoted text as "".'
            ) from None
