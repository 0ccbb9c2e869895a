"""Route on the gain: reason where that is likely to fix the answer, not wherever the answer is in doubt."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from ..data.modes import LONG, SHORT
from ..data.splits import folds
from ..data.trials import Trial
from .scorers import Features, GainScorer, Logistic, ends_known, is_numeric
from .threshold_router import Fit
from .thresholds import cheapest_near_best

_STRENGTHS = (0.003, 0.03, 0.3, 3.0)  # scikit-learn's C, on standardised features
_OF_A_KIND = 50  # the fewest replies that a second set of weights is fitted on


def fit_gain(trials: Sequence[Trial], tolerance: float, seed: int) -> Fit:
    replies = [trial.replies[SHORT] for trial in trials]
    kinds = Counter(map(is_numeric, replies))
    features = Features(
        with_end=ends_known(replies),
        with_prompt=all(reply.prompt_tokens is not None for reply in replies),
        by_kind=not kinds[None] and min(kinds[True], kinds[False]) >= _OF_A_KIND,
    )
    table = features.of(replies)
    fold_of = np.array(folds([trial.unit for trial in trials], seed))
    (short, p_short), (long, p_long) = (
        _cross_validated(table, np.array([trial.replies[mode].correct for trial in trials], dtype=float), fold_of)
        for mode in (SHORT, LONG)
    )
    scorer, scores = GainScorer(features=features, short=short, long=long), p_long - p_short
    return Fit(scorer, scores, cheapest_near_best(scorer, scores, trials, tolerance))


def _cross_validated(features: Floats, right: Floats, fold_of: Floats) -> tuple[Logistic, Floats]:
    """The model whose penalty gives the least out-of-fold log loss, and its out-of-fold probabilities."""
    from sklearn.metrics import log_loss

    def out_of_fold(strength: float) -> Floats:
        predicted = np.empty(len(right))
        for fold in np.unique(fold_of):
            held = fold_of == fold
            predicted[held] = _logistic(features[~held], right[~held], strength).probability(features[held])
        return predicted

    tried = {strength: out_of_fold(strength) for strength in _STRENGTHS}
    best = min(tried, key=lambda strength: log_loss(right, tried[strength], labels=[0, 1]))
    return _logistic(features, right, best), tried[best]


def _logistic(features: Floats, right: Floats, strength: float) -> Logistic:
    from sklearn.linear_model import LogisticRegression

    if len(np.unique(right)) < 2:
        odds = (right.sum() + 0.5) / (len(right) - right.sum() + 0.5)
        return Logistic(weights=[0.0] * features.shape[1], bias=float(np.log(odds)))
    mean, spread = features.mean(0), features.std(0)
    spread[spread < 1e-9] = np.inf  # a constant feature gets no weight
    model = LogisticRegression(C=strength, max_iter=1000).fit((features - mean) / spread, right)
    weights = model.coef_[0] / spread
    return Logistic(weights=weights.tolist(), bias=float(model.intercept_[0] - weights @ mean))
