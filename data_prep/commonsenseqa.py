"""CommonsenseQA, with PaLM 540B's chains as rationales where a local release has them."""

import re
from itertools import count, takewhile
from pathlib import Path

from .release import Release, Rows, parse, read


def load(root: Path | None) -> dict[str, Rows]:
    release = Release(root, "commonsenseqa", "tau/commonsense_qa")

    def rows(split: str, name: str) -> Rows:
        chains = _palm_chains(root) if root and split == "train" else {}
        for record in release.records(split, name):
            question = record["question"]
            nested = isinstance(question, dict)  # the release's layout; the hub's is flat
            yield {
                "id": record["id"],
                "question": question["stem"] if nested else question,
                "choices": question["choices"] if nested else record["choices"],
                "answer": f"({record['answerKey']})",
                "rationale": _steps(chains.get(record["id"], ""), record["answerKey"]),
            }

    # The test split has no labels.
    return {"train": rows("train", "train_rand_split.jsonl"), "test": rows("validation", "dev_rand_split.jsonl")}


def _palm_chains(root: Path) -> dict[str, str]:
    """Chains by question id, from `palm_rationales/cqa` inside the release or beside it."""
    for place in (root, root.resolve().parent):
        palm = Release(place, "palm_rationales/cqa")
        if questions := palm.find("cqa_train.json"):
            shards = takewhile(bool, (palm.find(f"llm/train_CoT_{index}.json") for index in count()))
            chains = [chain for shard in shards if shard for chain in parse(read(shard))]
            return dict(zip((record["id"] for record in parse(read(questions))), chains, strict=True))
    return {}


def _steps(chain: str, answer: str) -> str | None:
    """The chain up to its conclusion, if that is right. Nearly all run on into an invented next question."""
    found = re.match(r"(.*?)(?:So |Thus, )?[Tt]he answer is \(([a-e])\)", chain.split("Q:")[0], re.DOTALL)
    return found[1] if found and found[2].upper() == answer else None
