"""GSM8K: school word problems with written solutions."""

import re
from pathlib import Path

from .release import Release, Rows


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "gsm8k", "openai/gsm8k", "main")

    def rows(split: str) -> Rows:
        for record in release.records(split, f"{split}.jsonl"):
            steps, answer = record["answer"].rsplit("####", 1)
            yield {"question": record["question"], "answer": answer, "rationale": re.sub(r"<<.*?>>", "", steps)}

    return {"train": rows("train"), "test": rows("test")}
