"""Public chains with labels, and the AUROC of scores on them."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cotwise.data.chains import Chain
from cotwise.data.example import Example
from cotwise.data.splits.splits import group_split
from cotwise.data_prep.release import Release, parse, read
from cotwise.distill.reading import read_chain
from cotwise.grading.numbers import as_number
from cotwise.storage import digest

SOLVERS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
TASKS = ("multistep_arithmetic", "logical_deduction", "tracking_shuffled_objects", "word_sorting")
Labelled = tuple[list[Chain], Any, Any]  # chains without gold answers, which are right, and their solvers or tasks


def gsm8k(root: Path, half: str) -> Labelled:
    """Without calculator notes, and in an order that hides the solver."""
    records = parse(read(Release(root, "gsm8k").path("example_model_solutions.jsonl")))
    halves = group_split(records, len(records) / 2, lambda record: record["question"], "halves")
    chains, right, solvers = [], [], []
    for number, record in enumerate(halves[half == "test"]):
        example = Example(str(number), record["question"], kind="number")
        for sample, solver in enumerate(random.Random(number).sample(SOLVERS, 4)):
            chains.append(read_chain(example, re.sub(r"<<.*?>>", "", record[solver]["solution"]), sample))
            right.append(record[solver]["is_correct"])
            solvers.append(solver)
    return chains, np.array(right), np.array(solvers)


def mistakes(root: Path) -> Labelled:
    """The chains that reach the right answer; `right` says that people found no mistake on the way."""
    chains, right, tasks = [], [], []
    for task in TASKS:
        for number, record in enumerate(parse(read(Release(root, "bigbench_mistake").path(f"{task}.jsonl")))):
            if (record["answer"] or "").strip() == record["target"]:
                question, _, options = record["input"].partition("\nOptions:\n")
                choices = tuple(option[4:] for option in options.splitlines())
                kind: Any = "choice" if choices else "number" if "arithmetic" in task else "text"
                example = Example(str(number), question, kind=kind, choices=choices, benchmark=task)
                chains.append(read_chain(example, "\n".join(record["steps"]), 0))
                right.append(record["mistake_index"] is None)
                tasks.append(task)
    return chains, np.array(right), np.array(tasks)


def processbench(root: Path, name: str = "math") -> tuple[list[Chain], Any, Any]:
    """A set's chains, which have a right answer, and in which no step is wrong. The release has no gold answers."""
    records = parse(read(Release(root, "processbench").path(f"{name}.jsonl")))
    chains = []
    for record in records:
        example = Example(digest(record["problem"]), record["problem"], ("withheld",), "math")
        chain = read_chain(example, "\n".join(record["steps"]), 0)
        if number := as_number(chain.answer or ""):  # as a file's row with that answer is read
            chain = replace(chain, answer=number, example=replace(example, kind="number"))
        chains.append(replace(chain, id=record["id"]))
    return chains, np.array([r["final_answer_correct"] for r in records]), np.array([r["label"] == -1 for r in records])


def alone(chains: Sequence[Chain]) -> list[Chain]:
    """Each chain as its question's only one. Folds still go by the question's text."""
    return [replace(chain, example=replace(chain.example, id=f"{chain.id}/{chain.sample}")) for chain in chains]


def auroc(scores: Any, right: Any, parts: Any) -> float:
    """The share of (right, wrong) pairs of one part that are in the right order."""
    hits = pairs = 0
    for part in np.unique(parts):
        good = scores[(parts == part) & right]
        bad = np.sort(scores[(parts == part) & ~right])
        hits += (np.searchsorted(bad, good, "left") + np.searchsorted(bad, good, "right")).sum() / 2  # a tie is half
        pairs += len(good) * len(bad)
    return float(hits / pairs)


def table(labelled: Labelled, scores: dict[str, Any], rival: str) -> None:
    """Each score's AUROC within the parts, and its lead over `rival`'s. Intervals resample questions."""
    chains, right, parts = labelled
    _, unit = np.unique([chain.example.question for chain in chains], return_inverse=True)
    members, rng = [np.flatnonzero(unit == one) for one in range(unit.max() + 1)], np.random.default_rng(0)
    draws = [np.arange(len(right))]
    draws += [np.concatenate([members[i] for i in rng.integers(len(members), size=len(members))]) for _ in range(400)]
    print(f"{len(right)} chains, {right.sum()} right, {sum(bool(c.fault) for c in chains)} unreadable")
    print(f"| Score | AUROC | Against {rival} |\n|---|---|---|")
    draws = [rows for rows in draws if 0 < right[rows].sum() < len(rows)]  # a rare label may be missing from one
    found = {name: np.array([auroc(s[rows], right[rows], parts[rows]) for rows in draws]) for name, s in scores.items()}

    def cell(values: Any, form: str) -> str:
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return f"{values[0]:{form}} [{low:{form}}, {high:{form}}]"

    for name, values in found.items():
        print(f"| {name} | {cell(values, '.3f')} | {cell(values - found[rival], '+.3f')} |", flush=True)
