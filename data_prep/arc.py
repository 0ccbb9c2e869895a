"""ARC: school science questions, in the hub's layout or as the Token Signature authors formatted them."""

import re
from pathlib import Path

from .release import Release, Row, Rows


def load(root: Path | None, part: str) -> dict[str, Rows]:
    config = f"ARC-{part.capitalize()}"
    release = Release(root, f"arc_{part}", "allenai/ai2_arc", config)

    def rows(split: str, *other_names: str) -> Rows:
        for record in release.records(split, f"{config}/{split}.jsonl", f"{split}.jsonl", *other_names):
            labels, row = _hub(record) if "choices" in record else _formatted(record)
            yield row | {"answer": f"({chr(ord('A') + labels.index(row['answer']))})"}  # some are labelled 1 to 4

    return {"train": rows("train"), "test": rows("test", f"token_signature/arc_{part}/data.jsonl", "data.jsonl")}


def _hub(record: Row) -> tuple[list[str], Row]:
    row = {"id": record["id"], "question": record["question"], "answer": record["answerKey"]}
    return record["choices"]["label"], row | {"choices": record["choices"]["text"]}


def _formatted(record: Row) -> tuple[list[str], Row]:
    question, *options = re.split(r"\n \((\w)\): ", record["question"])
    question = question.split("options provided. ", 1)[-1].strip().removesuffix(".")
    return options[::2], {"question": question, "choices": options[1::2], "answer": record["answer"]}
