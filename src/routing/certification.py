"""Certify that a router loses at most some accuracy to always-long, by Learn-then-Test."""

import math
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, group_numbers
from ..data.modes import LONG
from ..data.trials import Trial
from .outcomes import Outcomes

RISK = 0.1  # the chance that a certified router breaks its limit
_BETS = np.array([0.99, 0.8, 0.6, 0.4, 0.25, 0.15, 0.08, 0.04])  # shares of the largest bet that cannot go broke
_GROWTH = 1.1 ** np.arange(1, 150)


def log_wealths(losses: Floats, units: NDArray[np.intp], limit: float) -> Floats:
    """The log wealth of each fixed bet against "the mean loss is above `limit`". Returns (bets,).

    A question's loss is 1 where only long is right, -1 where only the router is, else 0. A unit's stake is
    Σ(limit - loss) over the largest unit's size, so it is at least limit - 1 and, if the claim holds, at most 0 on
    average. The mean wealth then has expectation 1 or less, and reaches 1/RISK with a chance of at most RISK.
    """
    stakes, counts = np.unique(np.bincount(units, limit - losses) / np.bincount(units).max(), return_counts=True)
    return np.asarray(np.log1p(np.outer(_BETS / (1 - limit), stakes)) @ counts)


def certify(candidates: Sequence[Outcomes], trials: Sequence[Trial], limit: float, have: int) -> tuple[int | None, str]:
    """The index of the cheapest candidate that is certified and saves anything, and a note that says so or why not.

    They are tested in turn until one fails. Neither they nor their order may come from these `trials`, which are a
    part of the calibration questions that the user has.
    """
    long, units = Outcomes.of(trials, LONG), group_numbers([trial.unit for trial in trials])
    wealths = [log_wealths(long.accuracy - outcomes.accuracy, units, limit) for outcomes in candidates]
    costs = [outcomes.cost.mean() for outcomes in candidates]
    saving = [index for index, cost in enumerate(costs) if cost < long.cost.mean()]
    passed = len(list(takewhile(_certifies, wealths)))
    goal = f"a loss of at most {100 * limit:g} points with {1 - RISK:.0%} confidence"
    if certified := [index for index in saving if index < passed]:
        return min(certified, key=costs.__getitem__), f"Certified for {goal}, on {len(trials):,} questions."
    return (
        None,
        f"No saving could be certified for {goal}. {_shortfall(wealths[: saving[0] + 1] if saving else [], have)}",
    )


def _certifies(wealths: Floats) -> bool:
    return bool(np.logaddexp.reduce(wealths) >= math.log(len(wealths) / RISK))


def _shortfall(needed: Sequence[Floats], have: int) -> str:
    """How many questions would certify the first candidate that saves anything, and so all before it."""
    if not needed:
        return "No threshold is cheaper than always reasoning."
    for factor in _GROWTH:
        if all(_certifies(wealths * factor) for wealths in needed):
            return f"At these rates it would take about {math.ceil(have * factor):,} calibration questions."
    return "The loss seen is about that large or larger, so more calibration questions are unlikely to help."
