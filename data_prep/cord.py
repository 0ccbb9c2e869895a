"""CORD v2's receipts: each item's count and price, and the sums."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .documents import field_rows, page, reading_order
from .release import Release, Rows

_OF_ITEMS = {"cnt": "count", "price": "price", "unitprice": "unit price"}


def load(root: Path | None, ocr: bool = False) -> dict[str, Rows]:
    release = Release(root, "cord", "naver-clova-ix/cord-v2")

    def rows(split: str) -> Rows:
        for number, record in enumerate(release.parquet(split, f"data/{split}-*.parquet")):
            truth = json.loads(record["ground_truth"])
            quads = [(word["quad"], word["text"]) for line in truth["valid_line"] for word in line["words"]]
            text = partial(reading_order, [(quad["x1"], quad["y1"], quad["y3"], word) for quad, word in quads])
            yield from field_rows(page(f"{split}-{number}", record["image"], text, ocr), _fields(truth["gt_parse"]))

    return {"train": rows("train"), "calibration": rows("validation"), "test": rows("test")}


def _fields(parse: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for item in _each(parse.get("menu")):
        name = " ".join(_each(item.get("nm")))
        if not name:
            continue
        for key, words in _OF_ITEMS.items():
            yield from ((f"{words} of {name}", value) for value in _each(item.get(key)))
    for sums in (*_each(parse.get("sub_total")), *_each(parse.get("total"))):
        for key, values in sums.items():
            yield from ((key.replace("_", " "), value) for value in _each(values) if not key.endswith("etc"))


def _each(part: Any) -> list[Any]:
    """The release writes a list of one as that one."""
    if isinstance(part, list):
        return part
    return [part] if part else []
