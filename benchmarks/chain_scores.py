"""Does the score tell right chains from wrong ones, without seeing a gold answer?

python benchmarks/chain_scores.py ../shared/data development   # fits the weights on half of GSM8K's questions
python benchmarks/chain_scores.py ../shared/data test          # the other half, with the weights of conf/
python benchmarks/chain_scores.py ../shared/data mistakes      # BIG-Bench Mistake
python benchmarks/chain_scores.py ../shared/data inflation     # are chains that CSBert trained on favoured?
"""

import argparse
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cotwise.data.chains import Chain, Triple
from cotwise.data.example import Example
from cotwise.data.splits import group_split
from cotwise.data_prep.release import Release, parse, read
from cotwise.distill.checking import check_answers
from cotwise.distill.context import Compute
from cotwise.distill.csbert import Coefficients, score_chains
from cotwise.distill.rank import features, score
from cotwise.distill.reading import read_chain
from cotwise.distill.signals import measure
from cotwise.models.csbert import coefficients, load_encoder
from cotwise.models.hardware import pick_precision
from cotwise.models.reference import find_model
from cotwise.pipeline.cache import StageCache
from cotwise.pipeline.entry import configure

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


def alone(chains: Sequence[Chain]) -> list[Chain]:
    """Each chain as its question's only one. Folds still go by the question's text."""
    return [replace(chain, example=replace(chain.example, id=f"{chain.id}/{chain.sample}")) for chain in chains]


def csbert(chains: Sequence[Chain], *overrides: str) -> Coefficients:
    config = configure("+experiment=eccot_filter", "trainer.enable_progress_bar=false", *overrides)
    device = torch.device("cpu")
    compute = Compute(StageCache(config.cache_dir), device, pick_precision(device), progress=False)
    return score_chains(
        chains, check_answers(chains), find_model(config.csbert.encoder), config.csbert, compute, config.seed
    )


def auroc(scores: Any, right: Any, parts: Any) -> float:
    """The share of (right, wrong) pairs of one part that are in the right order."""
    pairs = {part: right[parts == part].sum() * (~right[parts == part]).sum() for part in set(parts)}
    hits = (n * roc_auc_score(right[parts == part], scores[parts == part]) for part, n in pairs.items() if n)
    return float(sum(hits) / sum(pairs.values()))


def table(labelled: Labelled, scores: dict[str, tuple[Any, str | None]], within: str) -> None:
    """Each score, with the name of the one that it has to beat. Intervals resample questions."""
    chains, right, parts = labelled
    _, unit = np.unique([str(chain.key) for chain in chains], return_inverse=True)
    members, rng = [np.flatnonzero(unit == one) for one in range(unit.max() + 1)], np.random.default_rng(0)
    draws = [np.arange(len(right))]
    draws += [np.concatenate([members[i] for i in rng.integers(len(members), size=len(members))]) for _ in range(400)]
    print(f"{len(right)} chains, {right.sum()} right, {sum(bool(c.fault) for c in chains)} unreadable")
    print(f"| Score | Overall | Against | Within {within} | Against |\n|---|---|---|---|---|")
    found = {
        name: [np.array([auroc(values[rows], right[rows], by[rows]) for rows in draws]) for by in (0 * unit, parts)]
        for name, (values, _) in scores.items()
    }

    def cell(values: Any, form: str) -> str:
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return f"{values[0]:{form}} [{low:{form}}, {high:{form}}]"

    for name, (_, rival) in scores.items():
        cells = [
            (cell(v, ".3f"), cell(v - found[rival][i], "+.3f") if rival else "") for i, v in enumerate(found[name])
        ]
        print(f"| {name} | {' | '.join(text for pair in cells for text in pair)} |", flush=True)


def single_scores(chains: list[Chain]) -> dict[str, tuple[Any, str | None]]:
    trained, untrained = csbert(chains).chains, csbert(chains, "csbert.epochs=0").chains
    return {
        "shorter is better": (np.array([-len(chain.text) for chain in chains]), None),
        "coefficient, untrained": (np.nan_to_num(untrained, nan=-1), "shorter is better"),
        "coefficient, one chain": (np.nan_to_num(trained, nan=-1), "shorter is better"),
        "combined, one chain": (score(chains, trained, configure().rank)[0], "shorter is better"),
    }


def fit_weights(chains: list[Chain], right: Any) -> None:
    """One logistic regression over both settings: four chains a question, and each alone."""
    columns = [features(c, {"coefficient": csbert(c).chains} | measure(c)) for c in (chains, alone(chains))]
    whole = np.tile([not chain.fault for chain in chains], 2)
    rows = np.vstack([np.column_stack(list(one.values())) for one in columns])
    model = LogisticRegression().fit(rows[whole], np.tile(right, 2)[whole])
    print("\n".join(f"{name}: {weight:.2f}" for name, weight in zip(columns[0], model.coef_[0], strict=True)))


def inflation(chains: list[Chain]) -> None:
    """Each fold's encoder scores the true triples of both folds."""
    found = csbert(chains)
    true = [chain for chain, reason in zip(chains, check_answers(chains), strict=True) if not reason]
    scored_by = {chain.key: folder for chain, folder in zip(chains, found.encoders, strict=True) if folder}
    for fold, folder in enumerate(dict.fromkeys(scored_by.values())):
        values = coefficients(load_encoder(folder, torch.device("cpu")), list(map(Triple.of, true)))[0].numpy()
        seen = np.array([scored_by[chain.key] != folder for chain in true])
        print(
            f"Encoder {fold}: {values[seen].mean():.3f} on chains that it trained on, {values[~seen].mean():.3f} on "
            f"others (sd {values[~seen].std():.3f}); AUROC for having been trained on {roc_auc_score(seen, values):.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("part", choices=["development", "test", "mistakes", "inflation"])
    arguments = parser.parse_args()
    if arguments.part == "mistakes":
        labelled = mistakes(arguments.root)
        return table(labelled, single_scores(labelled[0]), "task")
    labelled = chains, right, _ = gsm8k(arguments.root, arguments.part)
    if arguments.part == "inflation":
        return inflation(chains)
    if arguments.part == "development":
        fit_weights(chains, right)
    trained = csbert(chains).chains
    together = {
        "agreement": (np.nan_to_num(measure(chains)["agreement"]), None),
        "coefficient, four chains": (np.nan_to_num(trained, nan=-1), "agreement"),
        "combined, four chains": (score(chains, trained, configure().rank)[0], "agreement"),
    }
    return table(labelled, together | single_scores(alone(chains)), "solver")


if __name__ == "__main__":
    main()
