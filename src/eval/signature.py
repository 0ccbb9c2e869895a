"""Token Signature: does a model grow more sure or less sure as its unprompted reply goes on?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata

from ..data.trials import Reply


@dataclass(frozen=True)
class Indicators:
    instance: float | None  # the mean signature, over the probes that have one
    aggregated: float | None  # the signature of `curve`
    undefined: int
    curve: list[float]  # the mean probability at each position, over the probes that reach it


def spearman(rows: ArrayLike) -> NDArray[np.float64]:
    """Spearman's correlation of each row with position, with average ranks for ties.

    rows: (n, time), NaN after a row's end. Returns (n,), NaN for a row that is constant or has under two values.
    """
    ranks = rankdata(rows, axis=1, nan_policy="omit")
    present = ~np.isnan(ranks)
    middle = (present.sum(1, keepdims=True) + 1) / 2
    ranks = np.where(present, ranks - middle, 0)
    positions = np.where(present, np.arange(1, ranks.shape[1] + 1) - middle, 0)
    spread = np.sqrt((ranks**2).sum(1) * (positions**2).sum(1))
    return np.divide((ranks * positions).sum(1), spread, out=np.full(len(ranks), np.nan), where=spread > 0)


def signature(probabilities: Sequence[float]) -> float | None:
    rho = spearman([probabilities])[0] if len(probabilities) > 1 else np.nan
    return None if np.isnan(rho) else float(rho)


def probabilities(probes: Sequence[Reply], window: int) -> NDArray[np.float64]:
    """The first `window` token probabilities of each probe, end token left out, padded with NaN."""
    rows = [(probe.logprobs or ())[:window] for probe in probes]
    table = np.full((len(rows), max(1, *map(len, rows))), np.nan)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return np.exp(table)


def indicators(probes: Sequence[Reply], window: int) -> Indicators:
    """Instance SC (Eq. 4) and Aggregated SC (Eq. 6). Above 0, each predicts that reasoning helps."""
    table = probabilities(probes, window)
    rhos = spearman(table)
    defined = rhos[~np.isnan(rhos)]
    # Rounded, so that a constant curve does not get a trend from the rounding errors of its means.
    curve = np.nanmean(table, 0).round(12).tolist() if not np.isnan(table).all() else []
    return Indicators(
        float(defined.mean()) if len(defined) else None, signature(curve), len(rhos) - len(defined), curve
    )


def predicts(indicator: float, verdict: str) -> bool:
    """The sign rule (Eq. 7): above 0 for a significant gain, and otherwise not."""
    return (indicator > 0) == (verdict == "positive")
