"""Learn what each step up a ladder gains: it pays where it fixes the answer, not wherever that is in doubt."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..data.trials import Trial
from .climbs import Climbs, path_outcomes
from .ladder import Asked, Evidence, Rung, Step
from .outcomes import Outcomes
from .scorers import Features, Logistic, is_numeric

_STRENGTHS = (0.0, 0.003, 0.03, 0.3, 3.0)  # scikit-learn's C, on standardised features. At 0 it reads none
_OF_A_KIND = 50  # the fewest replies that a second set of weights is fitted on
Mask = NDArray[np.bool_]
Folds = NDArray[np.intp]  # each row's, numbered from 0


class FittedSteps(NamedTuple):
    climbs: Climbs  # by the models of all the trials
    by_fold: list[Climbs]  # by the models that never saw each fold
    held_out: Climbs  # each question's by those that never saw it
    # What the last step of each path earns on each question. Where the two replies differ, it is the expected gain and
    # not the observed 1 or -1, so a few lucky questions move its sum little.
    credits: dict[Asked, Floats]


def rungs_of(modes: Sequence[str], trials: Sequence[Trial]) -> list[Rung]:
    """From cheap to dear.

    The prompt's length is not read, so that a system prompt moves no route by its size. Nor is the end token's
    log-probability, which Ollama and hosted services do not give.
    """
    rungs = []
    for mode in sorted(modes, key=lambda mode: Outcomes.of(trials, mode).cost.mean()):
        replies = [trial.replies[mode] for trial in trials]
        kinds = Counter(map(is_numeric, replies))
        by_kind = not kinds[None] and min(kinds[True], kinds[False]) >= _OF_A_KIND
        features = Features(with_end=False, with_prompt=False, by_kind=by_kind)
        rungs.append(Rung(mode=mode, features=features if all(r.logprobs is not None for r in replies) else None))
    return rungs


def fit_steps(rungs: Sequence[Rung], trials: Sequence[Trial], fold_of: Folds) -> FittedSteps:
    paths = path_outcomes([rung.mode for rung in rungs], trials)
    evidence = Evidence(rungs[:-1], [trial.replies for trial in trials])
    steps, gains, fold_gains, credits = [], [], [], {}
    for path in paths:
        if asked := path[:-1]:
            table, before, after = evidence.of(asked), paths[asked], paths[path]
            differ = before.accuracy != after.accuracy
            # The first model always reads the features, so that questions have an order and a share of them can stop.
            differs, p_differs = _cross_validated(table, differ, np.ones_like(differ), fold_of, _STRENGTHS[1:])
            fixes, p_fixes = _cross_validated(table, after.accuracy > 0, differ, fold_of, _STRENGTHS)
            cost = max(1e-9, float((after.cost - before.cost).mean()))
            steps.append(Step(after=asked, mode=path[-1], cost=cost, differs=differs, fixes=fixes))
            gains.append(steps[-1].gain(table))
            fold_gains.append(p_differs * (2 * p_fixes - 1))
            credits[path] = differ * (2 * fixes.probability(table) - 1)
    by_fold = [Climbs(paths, steps, own) for own in zip(*fold_gains, strict=True)]
    held_out = [gain[fold_of, np.arange(len(trials))] for gain in fold_gains]
    return FittedSteps(Climbs(paths, steps, gains), by_fold, Climbs(paths, steps, held_out), credits)


def _cross_validated(
    features: Floats, target: Mask, used: Mask, fold_of: Folds, strengths: Sequence[float]
) -> tuple[Logistic, Floats]:
    """A model of the `used` rows, and the probabilities by a model without each fold: (folds, rows).

    Its penalty is the one with the least out-of-fold log loss.
    """

    knowns = [used & (fold_of != fold) for fold in range(fold_of.max() + 1)]
    models = [[_logistic(features[known], target[known], strength) for known in knowns] for strength in strengths]
    tried = np.array([[model.probability(features) for model in own] for own in models])
    held_out = tried[:, fold_of, np.arange(len(target))]
    losses = -np.log(np.where(target, held_out, 1 - held_out).clip(1e-9))[:, used]
    best = int(losses.sum(1).argmin())
    return _logistic(features[used], target[used], strengths[best]), tried[best]


def _logistic(features: Floats, target: Mask, strength: float) -> Logistic:
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    if not strength or len(np.unique(target)) < 2:
        odds = (target.sum() + 0.5) / (len(target) - target.sum() + 0.5)
        return Logistic(weights=[0.0] * features.shape[1], bias=float(np.log(odds)))
    mean, spread = features.mean(0), features.std(0)
    spread[spread < 1e-9] = np.inf  # a constant feature gets no weight
    # Where Newton's method stalls, scikit-learn warns and goes on with L-BFGS.
    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=strength, solver="newton-cholesky").fit((features - mean) / spread, target)
    weights = model.coef_[0] / spread
    return Logistic(weights=weights.tolist(), bias=float(model.intercept_[0] - weights @ mean))
