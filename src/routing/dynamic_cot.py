"""Dynamic CoT (Token Signature, sections 3.2 and 3.3)."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from ..data.trials import Trial
from ..eval.signature import probabilities, spearman
from ..storage import digest
from .router import ALWAYS_LONG, ALWAYS_SHORT, Fit
from .scorers import Logistic, SignatureScorer


def fit_signature(trials: Sequence[Trial], window: int, samples: int, strength: float | None, seed: int) -> Fit:
    """Logistic regression on the signature, from `samples` questions that exactly one mode gets right."""
    decisive = [trial for trial in trials if trial.replies["short"].correct != trial.replies["long"].correct]
    decisive = sorted(decisive, key=lambda trial: digest(seed, trial.id))[:samples]
    labels = np.array([bool(trial.replies["long"].correct) for trial in decisive], dtype=bool)
    rhos = spearman(probabilities([trial.replies["probe"] for trial in decisive], window)) if decisive else np.empty(0)
    defined = ~np.isnan(rhos)
    share = float(labels.mean()) if decisive else 0.0
    note = f"Only {len(decisive)} calibration questions have exactly one right mode." * (len(decisive) < samples)
    if len(set(labels[defined])) == 2:
        fitted = LogisticRegression(C=strength or math.inf).fit(rhos[defined, None], labels[defined])
        model, threshold = Logistic(weights=fitted.coef_[0].tolist(), bias=fitted.intercept_[0]), 0.5
    else:
        clipped = min(max(share, 1e-6), 1 - 1e-6)
        model = Logistic(weights=[0.0], bias=math.log(clipped / (1 - clipped)))
        threshold = ALWAYS_LONG if share > 0.5 else ALWAYS_SHORT
        note = f"{note} The questions with a signature do not include wins for both modes.".strip()
    scorer = SignatureScorer(window=window, model=model, undefined=share)
    return Fit(scorer, scorer.score([trial.replies["probe"] for trial in trials]), threshold, note)
