"""StrategyQA: true-or-false questions, as two choices, with their supporting facts as the rationale."""

from pathlib import Path

from .release import Release, Rows


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "strategyqa", "ChilleD/StrategyQA")

    def rows(split: str, name: str) -> Rows:
        for record in release.records(split, name):
            yield {
                "id": record["qid"],
                "question": record["question"],
                "choices": ["True", "False"],
                "answer": str(record["answer"]),
                "rationale": record["facts"],
            }

    return {"train": rows("train", "train.json"), "test": rows("test", "dev.json")}
