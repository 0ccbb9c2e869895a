"""MultiArith: two-step arithmetic word problems."""

from pathlib import Path

from .release import Release, Rows


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "multiarith", "ChilleD/MultiArith")

    def rows(split: str) -> Rows:
        for record in release.records(split, f"{split}.json"):
            yield {"question": record["question"], "answer": record["final_ans"]}

    return {"train": rows("train"), "test": rows("test")}
