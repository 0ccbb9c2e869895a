"""PIQA: which of two solutions reaches a physical goal?"""

from pathlib import Path

from .release import Release, Rows, read


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "piqa", "baber/piqa")

    def rows(split: str, name: str) -> Rows:
        records = list(release.records(split, f"{name}.jsonl"))
        labels = read(release.path(f"{name}-labels.lst")).split() if root else [record["label"] for record in records]
        for record, label in zip(records, labels, strict=True):
            choices = [record["sol1"], record["sol2"]]
            yield {"question": record["goal"], "choices": choices, "answer": f"({'AB'[int(label)]})"}

    return {"train": rows("train", "train"), "test": rows("validation", "valid")}
