"""Intervals that allow for the questions and for the seeds. `right` is (seeds, questions), with 1 for right."""

import math

import numpy as np

from ..arrays import Floats
from . import significance as tests
from .report import Record


class Difference(Record):
    difference: float
    interval: list[float]
    p: float
    holm_p: float | None = None


def accuracy_interval(right: Floats, units: list[str]) -> list[float]:
    return tests.percentile_interval(_resampled(right.mean(0), units, _seed_variance(right)).clip(0, 1))


def _seed_variance(right: Floats) -> float:
    return float(right.mean(1).var(ddof=1) / len(right)) if len(right) > 1 else 0.0


def _resampled(values: Floats, units: list[str], seed_variance: float) -> Floats:
    means = tests.bootstrap_means(values[:, None], units, 0)[:, 0]
    return means + np.random.default_rng(0).normal(0, math.sqrt(seed_variance), len(means))


def paired(right: Floats, base: Floats, units: list[str], same_runs: bool = False) -> Difference:
    """Exact McNemar for single runs on independent questions; else the normal test that matches the interval.

    With `same_runs` both are policies of one model a seed, so that the seeds are paired too.
    """
    differences = right.mean(0) - base.mean(0)
    noise = _seed_variance(right - base) if same_runs else _seed_variance(right) + _seed_variance(base)
    resampled = _resampled(differences, units, noise)
    low, high = tests.paired_interval(differences, resampled)
    if len(right) == len(base) == 1 and len(set(units)) == len(units):
        p = tests.mcnemar(int((differences < 0).sum()), int((differences > 0).sum()))
    else:
        p = math.erfc(abs(differences.mean()) * tests.Z / ((high - low) / 2) / math.sqrt(2))
    return Difference(difference=float(differences.mean()), interval=[low, high], p=float(p))
