"""FOLIO: does a conclusion follow from a story's premises?"""

from pathlib import Path

from .release import Release, Rows


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "folio", "tasksource/folio")

    def rows(split: str) -> Rows:
        for record in release.records(split, f"folio_v2_{split}.jsonl"):
            yield {
                "id": record["example_id"],
                "context": f"Premises: {record['premises']}",
                "question": f"Conclusion: {record['conclusion']}\nIs the conclusion true, false or uncertain?",
                "choices": ["True", "False", "Uncertain"],
                "answer": record["label"],
                "group": record["story_id"],
            }

    return {"train": rows("train"), "test": rows("validation")}
