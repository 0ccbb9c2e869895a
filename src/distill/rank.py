"""ECCoT's rank filter: score the chains, sort each set's, and cut the tails."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from ..arrays import Floats
from ..data.chains import Chain
from ..grouping import grouped
from ..models.reference import ModelRef, find_model
from ..settings import Settings
from ..trainers.settings import CSBertSettings
from .context import FilterContext
from .filters import answer_faults, kept_by_benchmark, kept_count
from .settings import RankSettings
from .signals import measure

ABOVE_CUT, BELOW_CUT = "score above the cut", "score below the cut"
_UNITLESS = ("coefficient", "length")  # their spread differs from task to task


class Rank(Settings):
    rank: RankSettings
    csbert: CSBertSettings
    trained: bool = True  # false scores with the pretrained encoder, as in the paper's ablation

    @cached_property
    def encoder(self) -> ModelRef:
        return find_model(self.csbert.encoder)

    @property
    def trains_encoder(self) -> bool:
        return self.trained and self.csbert.epochs > 0

    def __call__(self, chains: list[Chain], context: FilterContext) -> list[Chain]:
        from .csbert import score_chains  # it needs PyTorch, and these settings are checked without

        assert context.compute
        settings = self.csbert if self.trained else self.csbert.model_copy(update={"epochs": 0})
        reasons = answer_faults(chains, context.grader)
        found = score_chains(chains, reasons, self.encoder, settings, context.compute, context.seed)
        chains = [replace(chain, encoder=folder) for chain, folder in zip(chains, found.encoders, strict=True)]
        chains = with_scores(chains, found.chains, self.rank)
        return cut_steps(chains, found.steps, self.rank) if self.rank.unit == "steps" else cut_chains(chains, self.rank)


def features(chains: Sequence[Chain], signals: dict[str, Floats]) -> dict[str, Floats]:
    """Signals less their benchmark's mean. One that does not apply is 0, so it neither helps nor harms a chain."""
    centred = {name: np.zeros(len(chains)) for name in signals}
    for indices in grouped(range(len(chains)), lambda index: chains[index].example.benchmark).values():
        for name, values in signals.items():
            known = np.array(indices)[~np.isnan(values[indices])]
            if len(known):
                spread = max(values[known].std(), 1e-6) if name in _UNITLESS else 1
                centred[name][known] = ((values[known] - values[known].mean()) / spread).clip(-3, 3)
    return centred


def score(chains: Sequence[Chain], coefficients: Floats, settings: RankSettings) -> tuple[Floats, dict[str, Floats]]:
    """The scores and the signals behind them. A reply that is no chain gets the lowest score possible."""
    if settings.score == "coefficient":
        return np.nan_to_num(coefficients, nan=-1), {"coefficient": coefficients}
    signals = {"coefficient": coefficients} | measure(chains)
    centred = features(chains, signals)
    total = sum(weight * centred[name] for name, weight in settings.weights)
    return np.where([bool(chain.fault) for chain in chains], 0, scipy.special.expit(total)), signals


def with_scores(chains: Sequence[Chain], coefficients: Floats, settings: RankSettings) -> list[Chain]:
    scores, signals = score(chains, coefficients, settings)
    scored = []
    for index, chain in enumerate(chains):
        known = {name: float(values[index]) for name, values in signals.items() if not math.isnan(values[index])}
        scored.append(replace(chain, score=float(scores[index]), signals=known))
    return scored


def cut_chains(chains: Sequence[Chain], settings: RankSettings) -> list[Chain]:
    filtered = list(chains)
    for indices in kept_by_benchmark(chains).values():
        indices.sort(key=lambda index: (-(chains[index].score or 0), chains[index].text))
        count = kept_count(len(indices), settings.keep)
        first = min(int(settings.drop_top * len(indices)), len(indices) - count)
        for index in indices[:first]:
            filtered[index] = chains[index].reject(ABOVE_CUT)
        for index in indices[first + count :]:
            filtered[index] = chains[index].reject(BELOW_CUT)
    return filtered


def cut_steps(chains: Sequence[Chain], step_coefficients: Sequence[Floats], settings: RankSettings) -> list[Chain]:
    filtered, top = list(chains), 1 - settings.drop_top
    for indices in kept_by_benchmark(chains).values():
        values = np.concatenate([step_coefficients[index] for index in indices])
        low, high = np.quantile(values, [max(0, top - settings.keep), top])
        for index in indices:
            chain, own = chains[index], step_coefficients[index]
            left = [step for step, value in zip(chain.steps, own, strict=True) if low <= value <= high]
            if not left:
                filtered[index] = chain.reject("every step is cut")
            elif len(left) < len(own):
                filtered[index] = replace(chain, text="\n".join(left), step_nll=())
    return filtered
