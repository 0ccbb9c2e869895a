"""Choose among each question's chains: the best that work their answer out, and the controls that this must beat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median_high

import scipy

from ..data.chains import Chain
from ..data.modes import DRAFT
from ..grouping import grouped
from ..settings import Settings
from ..storage import digest
from .context import FilterContext
from .cuts import kept_by_benchmark, kept_count
from .settings import RankSettings

FALSE_ARITHMETIC, NOT_CHOSEN = "false arithmetic", "another chain is better"


def choose(chains: Sequence[Chain], settings: RankSettings, drafts: bool) -> list[Chain]:
    """`chains` have their scores. With `drafts`, a question with several finished ones teaches two modes."""
    chains = [chain.reject(FALSE_ARITHMETIC) if chain.signals.get("false_arithmetic") else chain for chain in chains]
    chosen = [chain.reject(NOT_CHOSEN) for chain in chains]

    def length(index: int) -> float:
        return chains[index].signals["length"]

    def rank(index: int) -> tuple[float, float, str]:
        chain = chains[index]
        merit = scipy.special.logit(chain.score) - settings.brevity * length(index)
        return chain.signals["unfinished"], -merit, chain.text

    for indices in _kept_by_question(chains):
        indices.sort(key=rank)
        finished = [index for index in indices if rank(index)[0] == rank(indices[0])[0]]
        if drafts and len(finished) > 1:
            briefest, middle = min(finished, key=length), median_high(map(length, finished))
            chosen[briefest] = replace(chains[briefest], teaches=DRAFT)
            indices.remove(briefest)
            indices.sort(key=lambda index: index not in finished or length(index) < middle)  # the full ones first
        for index in indices[: settings.per_question]:
            chosen[index] = chains[index]
    return chosen


def shortest(chains: list[Chain], context: FilterContext) -> list[Chain]:
    """A control: each question's chain of the fewest tokens, whatever it says."""
    return _first(
        chains, _kept_by_question(chains), lambda c: (context.size(c.text), c.text), lambda _: 1, "not shortest"
    )


class Random(Settings):
    """A control: as many chains as the rank filter keeps, of each question or of each set, drawn at random."""

    rank: RankSettings

    def __call__(self, chains: list[Chain], context: FilterContext) -> list[Chain]:
        def lot(chain: Chain) -> tuple[str]:
            return (digest(context.seed, chain.example.identity, chain.text),)

        if self.rank.cuts_sets:
            sets = list(kept_by_benchmark(chains).values())
            return _first(chains, sets, lot, lambda size: kept_count(size, self.rank.share), "not drawn")
        return _first(chains, _kept_by_question(chains), lot, lambda _: self.rank.per_question, "not drawn")


def _first(
    chains: Sequence[Chain],
    parts: Sequence[list[int]],
    order: Callable[[Chain], tuple[object, ...]],
    count: Callable[[int], int],
    reason: str,
) -> list[Chain]:
    """Of each part, all but the first `count(its size)` are rejected."""
    filtered = list(chains)
    for indices in parts:
        for index in sorted(indices, key=lambda index: order(chains[index]))[count(len(indices)) :]:
            filtered[index] = chains[index].reject(reason)
    return filtered


def _kept_by_question(chains: Sequence[Chain]) -> list[list[int]]:
    kept = (index for index, chain in enumerate(chains) if chain.kept)
    return list(grouped(kept, lambda index: chains[index].key).values())
