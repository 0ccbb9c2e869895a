"""GPQA: graduate science questions. The release lists the right answer first, so the options are shuffled."""

import random
from pathlib import Path

from .release import Release, Rows


def load(root: Path | None) -> dict[str, Rows]:
    def rows() -> Rows:
        for record in Release(root, "gpqa", "Idavidrein/gpqa", "gpqa_main").records("train", "gpqa_main.csv"):
            options = [record["Correct Answer"], *(record[f"Incorrect Answer {index}"] for index in (1, 2, 3))]
            order = random.Random(record["Question"]).sample(range(4), 4)
            yield {
                "id": record["Record ID"],
                "question": record["Question"],
                "choices": [options[index] for index in order],
                "answer": f"({'ABCD'[order.index(0)]})",
            }

    return {"test": rows()}
