"""SVAMP: variations on a hundred word problems, so it is split by template and not as the hub splits it."""

from pathlib import Path

from .release import Release, Rows
from .word_problems import show, steps, templates


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "svamp", "ChilleD/SVAMP")

    def rows() -> Rows:
        records = list(release.records("train+test", "SVAMP.json"))
        questions = [f"{record['Body'].rstrip(' .,')}. {record['Question']}" for record in records]
        for record, question, group in zip(records, questions, templates(questions), strict=True):
            answer = float(record["Answer"])
            yield {
                "id": record["ID"],
                "question": question,
                "answer": show(answer),
                "rationale": steps(record["Equation"], answer),
                "group": group,
            }

    return {"train": rows()}
