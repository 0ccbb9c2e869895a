"""The built-in scorers that ask a model. `rank.scorers` names them, beside any of the user's."""

import json
import math
from pathlib import Path

from ..data.chains import Chain
from ..models.reference import context_window
from ..storage import STAGE_VERSIONS, digest, write_json
from ..trainers.trees import reasoned_pairs, trees_of
from .checking import by_question
from .context import FilterContext
from .targets import rationale_of


def judge(chains: list[Chain], context: FilterContext) -> list[float]:
    """Return the judge's probability that the steps are sound."""
    return context.judge(chains) if context.judge else [math.nan] * len(chains)


def likelihood(chains: list[Chain], context: FilterContext) -> list[float]:
    """Return each chain's mean log-probability under the untrained student. One too long to learn has none."""
    from ..trainers.likelihood import reply_logprobs

    assert context.student
    assert context.compute
    student, mode = context.student
    compute = context.compute
    chat = student.chat()
    window = context_window(student.config())
    trees = []
    scored = []
    for indices in by_question(chains).values():
        example = chains[indices[0]].example
        pairs = reasoned_pairs(example, [rationale_of(chains[index]) for index in indices], chat, mode, window)
        scored += [index for index, pair in zip(indices, pairs, strict=True) if pair]
        trees += trees_of([pair for pair in pairs if pair], example.image)

    def work(out: Path) -> None:
        write_json(
            out / "scores.json", reply_logprobs(student, trees, compute.device, compute.precision, compute.progress)
        )

    key = (
        STAGE_VERSIONS["likelihood"],
        student.without_int8.identity,
        digest([tree.fingerprint() for tree in trees]),
        compute.precision,
    )
    folder = compute.cache.run("likelihood", key, work, alone=True)
    found = dict(zip(scored, json.loads((folder / "scores.json").read_bytes()), strict=True))
    return [found.get(index, math.nan) for index in range(len(chains))]


def coefficient(chains: list[Chain], context: FilterContext) -> list[float]:
    """Return how well each chain's question, steps and answer fit together, by CSBert."""
    from .eccot.csbert import score_candidates  # it needs PyTorch

    found = dict(zip(context.candidates, score_candidates(context).chains.tolist(), strict=True))
    return [found[chain] for chain in chains]
