"""Write every chain with its fate, and the kept ones as chat JSONL; read them back as rationales."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from ..data.example import Example
from ..data.modes import Mode
from ..data.prompts import conclusion
from ..data.tables import read_rows
from ..errors import InputError
from ..grading.answers import reasoning_of
from ..storage import atomic, write_json
from .checking import OTHER_ANSWER, is_right
from .rank import KEPT, Ranking
from .reading import spelt_out

FORMAT = 1
FILES = ("chains.jsonl", "kept.jsonl", "dataset_info.json")
_LLAMA_FACTORY = {
    "file_name": "kept.jsonl",
    "formatting": "sharegpt",
    "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
}


def write_chains(folder: Path, ranking: Ranking, topics: Mapping[tuple[str, str], int], long: Mode) -> None:
    """chains.jsonl is a question file too: its `rationale` ends in the chain's own answer."""
    with atomic(folder / "chains.jsonl") as file:
        for place, (chain, reason) in enumerate(zip(ranking.chains, ranking.reasons, strict=True)):
            example = chain.example
            signals = {name: float(values[place]) for name, values in ranking.signals.items()}
            row = {
                "format": FORMAT,
                "id": chain.id,
                "sample": chain.sample,
                "score": None if ranking.scores is None else float(ranking.scores[place]),
                "kept": reason == KEPT,
                "reason": reason,
                "identity": example.identity,
                "benchmark": example.benchmark,
                "topic": topics.get(chain.key),
                "question": example.question,
                **{name: getattr(example, name) for name in ("choices", "context", "group") if getattr(example, name)},
                **({"image": str(example.image.file)} if example.image else {}),
                "answer": example.answers,
                "draft" if chain.fault else "rationale": _reply(chain.text, chain.answer),
                "chain_answer": chain.answer,
                "signals": {name: round(value, 4) for name, value in signals.items() if not math.isnan(value)},
            }
            file.write(to_json(row) + b"\n")
    plain = replace(long, shots=0)
    pictured = any(chain.example.image for chain in ranking.kept)
    with atomic(folder / "kept.jsonl") as file:
        for chain in ranking.kept:
            image, asked = chain.example.image, plain.prompt(chain.example).texts[-1]
            reply = _reply(chain.text, spelt_out(chain.example, chain.answer or ""))
            talk = {
                "messages": [
                    {"role": "user", "content": "<image>" * bool(image) + asked},
                    {"role": "assistant", "content": reply},
                ]
            }
            file.write(to_json(talk | ({"images": [str(image.file)] if image else []} if pictured else {})) + b"\n")
    columns = {name: name for name in ("messages", "images")[: 1 + pictured]}
    write_json(folder / "dataset_info.json", {"kept": _LLAMA_FACTORY | {"columns": columns}})


def with_kept_chains(examples: Sequence[Example], path: Path, counts: Counter[str]) -> list[Example]:
    """Give examples without a rationale the chains that another run kept for them, if those end in the gold answer.

    A question is found by its identity or, where it was asked about text and is now about an image, by id and words.
    """
    kept: dict[object, list[Mapping[str, Any]]] = {}
    for where, row in read_rows(path, "question"):
        if not {"kept", "identity"} <= row.keys():
            raise InputError(f"{where}: data.rationales takes the chains.jsonl of a run. Give that file.")
        for key in (row["identity"], (row["id"], row["question"])) if row["kept"] else ():
            kept.setdefault(key, []).append(row)
    taught = []
    for example in examples:
        rows = kept.get(example.identity) or (example.image and kept.get((example.id, example.question))) or []
        right = [row for row in rows if not example.rationale and is_right(example, row["chain_answer"])]
        counts[OTHER_ANSWER] += 0 if example.rationale else len(rows) - len(right)
        taught += [replace(example, rationale=reasoning_of(row["rationale"])) for row in right] or [example]
    if taught == examples:
        raise InputError(f"{path} has no kept chain with the gold answer of a train question. Check that it is theirs.")
    return taught


def _reply(steps: str, answer: str | None) -> str:
    return conclusion(answer, steps).strip() if answer else steps
