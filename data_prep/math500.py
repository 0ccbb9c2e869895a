"""MATH-500: 500 competition problems with written solutions, whose answers are LaTeX."""

from pathlib import Path

from .release import Release, Rows


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "math500", "HuggingFaceH4/MATH-500")

    def rows() -> Rows:
        for record in release.records("test", "test.jsonl", "questions.jsonl"):
            yield {"question": record["problem"], "answer": record["answer"], "rationale": record["solution"]}

    return {"test": rows()}
