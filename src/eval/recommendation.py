"""Which policy to use, judged on calibration questions alone."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Floats, group_numbers
from ..data.modes import LONG, SHORT
from ..data.splits import folds
from ..data.trials import Trial
from ..routing.methods import Gain
from ..routing.outcomes import Outcomes, mix, outcomes_of
from ..routing.policy import RouterMethod

_MOST_TRIALS = 4000  # more would take long, and change little


def recommend(methods: Mapping[str, RouterMethod], calibration: Sequence[Trial], seed: int) -> str:
    """A router's name, or "short" or "long" unless some router is shown to be better.

    Each router decides on questions that it was not fitted on. It must beat a blind mix of the modes at its own cost
    by two standard errors, and keep up with the better mode. Of those, the cheapest near the best is chosen.
    """
    tolerance = Gain().tolerance + 1e-12
    sampled = calibration[:: math.ceil(len(calibration) / _MOST_TRIALS)]
    fold_of = np.array(folds([trial.unit for trial in sampled], (seed, "advice")))
    parts = [[sampled[row] for row in np.flatnonzero(fold_of == fold).tolist()] for fold in np.unique(fold_of)]
    trials = [trial for part in parts for trial in part]
    units = group_numbers([trial.unit for trial in trials])
    short, long = Outcomes.of(trials, SHORT), Outcomes.of(trials, LONG)
    short_will_do = short.accuracy.mean() >= long.accuracy.mean() - tolerance
    better_mode, better = (SHORT, short) if short_will_do else (LONG, long)
    if len(parts) < 2:
        return better_mode

    def standard_error(differences: Floats) -> float:
        return float(np.linalg.norm(np.bincount(units, differences - differences.mean())) / len(differences))

    proven = {}
    for name, method in methods.items():
        routed = _out_of_fold(method, parts, seed)
        share = (routed.tokens - short.tokens).mean() / max((long.tokens - short.tokens).mean(), 1e-9)
        blind = short if short_will_do else mix(short, long, np.clip(share, 0, 1))
        edge, gap = routed.accuracy - blind.accuracy, routed.accuracy - better.accuracy
        beats_blind = edge.mean() > 2 * standard_error(edge) + 1e-12
        keeps_up = gap.mean() >= -max(tolerance, standard_error(gap))
        if beats_blind and keeps_up:
            proven[name] = routed
    best = max((routed.accuracy.mean() for routed in proven.values()), default=0)
    near_best = [name for name, routed in proven.items() if routed.accuracy.mean() >= best - tolerance]
    return min(near_best, key=lambda name: proven[name].tokens.mean(), default=better_mode)


def _out_of_fold(method: RouterMethod, parts: Sequence[list[Trial]], seed: int) -> Outcomes:
    outcomes = []
    for held_out in parts:
        others = [trial for part in parts if part is not held_out for trial in part]
        outcomes.append(outcomes_of(method.fit(others, seed), held_out))
    return Outcomes(*np.hstack(outcomes))
