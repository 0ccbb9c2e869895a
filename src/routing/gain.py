"""Route on the gain: reason where that is likely to fix the answer, not wherever the answer is in doubt."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from ..data.trials import Trial
from ..eval.significance import Floats
from ..storage import digest
from .router import Fit
from .scorers import Features, GainScorer, Logistic, ends_known
from .thresholds import cheapest_near_best

_FOLDS = 5
_STRENGTHS = (0.003, 0.03, 0.3, 3.0)  # scikit-learn's C, on standardised features


def fit_gain(trials: Sequence[Trial], tolerance: float, seed: int) -> Fit:
    replies = [trial.replies["short"] for trial in trials]
    features = Features(with_end=ends_known(replies), with_prompt=all(r.prompt_tokens is not None for r in replies))
    table = features.of(replies)
    units = sorted({trial.unit for trial in trials}, key=lambda unit: digest(seed, unit))
    fold_of = {unit: index % _FOLDS for index, unit in enumerate(units)}
    folds = np.array([fold_of[trial.unit] for trial in trials])
    (short, p_short), (long, p_long) = (
        _cross_validated(table, np.array([trial.replies[mode].correct for trial in trials], dtype=float), folds)
        for mode in ("short", "long")
    )
    scorer, scores = GainScorer(features=features, short=short, long=long), p_long - p_short
    return Fit(scorer, scores, cheapest_near_best(scorer, scores, trials, tolerance))


def _cross_validated(features: Floats, right: Floats, folds: Floats) -> tuple[Logistic, Floats]:
    """The model whose penalty gives the least out-of-fold log loss, and its out-of-fold probabilities."""

    def out_of_fold(strength: float) -> Floats:
        predicted = np.empty(len(right))
        for fold in np.unique(folds):
            held = folds == fold
            predicted[held] = _logistic(features[~held], right[~held], strength).probability(features[held])
        return predicted

    tried = {strength: out_of_fold(strength) for strength in _STRENGTHS}
    best = min(tried, key=lambda strength: log_loss(right, tried[strength], labels=[0, 1]))
    return _logistic(features, right, best), tried[best]


def _logistic(features: Floats, right: Floats, strength: float) -> Logistic:
    if len(np.unique(right)) < 2:
        odds = (right.sum() + 0.5) / (len(right) - right.sum() + 0.5)
        return Logistic(weights=[0.0] * features.shape[1], bias=float(np.log(odds)))
    mean, spread = features.mean(0), features.std(0)
    spread[spread < 1e-9] = np.inf  # a constant feature gets no weight
    model = LogisticRegression(C=strength, max_iter=1000).fit((features - mean) / spread, right)
    weights = model.coef_[0] / spread
    return Logistic(weights=weights.tolist(), bias=float(model.intercept_[0] - weights @ mean))
