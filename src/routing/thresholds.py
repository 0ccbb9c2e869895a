"""Choose a threshold on calibration trials. Always-long and always-short are always candidates."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, group_numbers
from ..data.modes import LONG, SHORT
from ..data.trials import Trial
from .outcomes import Curve, Outcomes
from .scorers import Scorer
from .threshold_router import ALWAYS_LONG, ALWAYS_SHORT, Fit, scorer_branches, scores_of

RISK = 0.1  # the chance that a certified threshold breaks its limit
_BETS = np.array([0.99, 0.8, 0.6, 0.4, 0.25, 0.15, 0.08, 0.04])  # shares of the largest bet that cannot go broke
_GROWTH = 1.1 ** np.arange(1, 150)
_LEVELS = np.linspace(0, 1, 41)[1:-1]  # the shares of questions kept short that certification tries


def candidates(scorer: Scorer, scores: Floats, trials: Sequence[Trial]) -> Curve:
    """The router's curve, with its two ends as constant policies, which pay for one reply only."""
    curve = Curve.of(scores, *scorer_branches(scorer, trials))
    curve.tokens[[0, -1]] = [Outcomes.of(trials, mode).tokens.mean() for mode in (SHORT, LONG)]
    return curve


def cheapest_near_best(scorer: Scorer, scores: Floats, trials: Sequence[Trial], tolerance: float) -> float:
    curve = candidates(scorer, scores, trials)
    near = curve.accuracy >= curve.accuracy.max() - tolerance - 1e-12
    return float(curve.thresholds[np.where(near, curve.tokens, np.inf).argmin()])


def within_budget(fit: Fit, trials: Sequence[Trial], budget: float) -> Fit:
    """The most accurate threshold whose mean tokens are within `budget`; the cheapest of equals."""
    curve = candidates(fit.scorer, fit.scores, trials)
    affordable_accuracy = np.where(curve.tokens <= budget, curve.accuracy.round(12), -1)
    best = np.lexsort((curve.tokens, -affordable_accuracy))[0]
    note = f"Chosen for a budget of {budget:g} tokens; calibration took {curve.tokens[best]:.1f}."
    if curve.tokens[best] > budget:
        note = f"No policy meets a budget of {budget:g} tokens; the cheapest takes {curve.tokens[best]:.1f}."
    return replace(fit, threshold=float(curve.thresholds[best]), note=note)


def log_wealths(losses: Floats, units: NDArray[np.intp], limit: float) -> Floats:
    """The log wealth of each fixed bet against "the mean loss is above `limit`". Returns (bets,).

    A question's loss is 1 where only long is right, -1 where only the router is, else 0. A unit's stake is
    Σ(limit - loss) over the largest unit's size, so it is at least limit - 1 and, if the claim holds, at most 0 on
    average. The mean wealth then has expectation 1 or less, and reaches 1/RISK with a chance of at most RISK.
    """
    stakes, counts = np.unique(np.bincount(units, limit - losses) / np.bincount(units).max(), return_counts=True)
    return np.asarray(np.log1p(np.outer(_BETS / (1 - limit), stakes)) @ counts)


class _Step(NamedTuple):
    tokens: float
    threshold: float
    wealths: Floats


def _certifies(wealths: Floats) -> bool:
    return bool(np.logaddexp.reduce(wealths) >= math.log(len(wealths) / RISK))


def certified(fit: Fit, trials: Sequence[Trial], limit: float) -> Fit:
    """The cheapest threshold that loses at most `limit` of accuracy to always-long, with 90% confidence.

    Learn-then-Test: thresholds come from the trials that the scorer was fitted on, and are tested on other
    `trials` from most reasoning to least, until one fails.
    """
    scores = scores_of(fit.scorer, trials)
    kept, escalated = scorer_branches(fit.scorer, trials)
    short, long = Outcomes.of(trials, SHORT), Outcomes.of(trials, LONG)
    units = group_numbers([trial.unit for trial in trials])
    steps = []
    for threshold in [*np.unique(np.quantile(fit.scores, _LEVELS)).tolist(), ALWAYS_SHORT]:
        stays = scores <= threshold
        tokens = short.tokens if threshold == ALWAYS_SHORT else np.where(stays, kept.tokens, escalated.tokens)
        steps.append(
            _Step(tokens.mean(), threshold, log_wealths(stays * (long.accuracy - short.accuracy), units, limit))
        )
    saving = [step for step in steps if step.tokens < long.tokens.mean()]
    passed = {step.threshold for step in takewhile(lambda step: _certifies(step.wealths), steps)}
    goal = f"a loss of at most {100 * limit:g} points with {1 - RISK:.0%} confidence"
    if best := min((step for step in saving if step.threshold in passed), key=lambda step: step.tokens, default=None):
        return replace(fit, threshold=best.threshold, note=f"Certified for {goal}, on {len(trials):,} questions.")
    needed = [step for step in steps if saving and step.threshold <= saving[0].threshold]
    why = _shortfall(needed, len(fit.scores) + len(trials))
    return replace(fit, threshold=ALWAYS_LONG, note=f"No saving could be certified for {goal}. {why}")


def _shortfall(needed: Sequence[_Step], have: int) -> str:
    """How many questions would certify the first threshold that saves tokens, and so all before it."""
    if not needed:
        return "No threshold is cheaper than always reasoning."
    for factor in _GROWTH:
        if all(_certifies(step.wealths * factor) for step in needed):
            return f"At these rates it would take about {math.ceil(have * factor):,} calibration questions."
    return "The loss seen is about that large or larger, so more calibration questions are unlikely to help."
