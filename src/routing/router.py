"""A fitted router: a scorer and a threshold, or a constant policy. It is stored as JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..data.trials import Reply, Trial
from ..eval.policies import Outcomes, mix
from ..eval.significance import Floats
from ..settings import Settings
from .scorers import Scorer, SignatureScorer

ALWAYS_LONG, ALWAYS_SHORT = -math.inf, math.inf  # as thresholds


@dataclass(frozen=True)
class Fit:
    """What a method learns from calibration trials, with the threshold that its own rule picks."""

    scorer: Scorer
    scores: Floats  # of those trials; out of fold where the scorer could overfit
    threshold: float
    note: str = ""


class Router(Settings):
    name: str
    scorer: Scorer
    threshold: float | None = None  # it reasons above this
    constant: Literal["short", "long"] | None = None  # or it always takes this mode, and reads no reply first
    note: str = ""

    @classmethod
    def of(cls, name: str, fit: Fit) -> "Router":
        if math.isfinite(fit.threshold):
            return cls(name=name, scorer=fit.scorer, threshold=fit.threshold, note=fit.note)
        return cls(name=name, scorer=fit.scorer, constant="long" if fit.threshold < 0 else "short", note=fit.note)

    def reasons(self, replies: Sequence[Reply]) -> NDArray[np.bool_]:
        """Whether to reason on each question, given its reply in the mode that `scorer.needs`."""
        if self.threshold is None:
            return np.full(len(replies), self.constant == "long")
        return self.scorer.score(replies) > self.threshold

    def outcomes(self, trials: Sequence[Trial], long: str = "long") -> Outcomes:
        if self.constant:
            return Outcomes.of(trials, long if self.constant == "long" else "short")
        return mix(*branches(self.scorer, trials, long), self.reasons(readings(self.scorer, trials)))


def readings(scorer: Scorer, trials: Sequence[Trial]) -> list[Reply]:
    return [trial.replies[scorer.needs] for trial in trials]


def branches(scorer: Scorer, trials: Sequence[Trial], long: str = "long") -> tuple[Outcomes, Outcomes]:
    """Each question's outcome if it stays short and if it goes long, charged for the reply that the scorer reads."""
    kept, escalated = Outcomes.of(trials, "short"), Outcomes.of(trials, long)
    if not isinstance(scorer, SignatureScorer):
        return kept, escalated.paying(kept.tokens, kept.prompt_tokens, probe=False)
    toll = probe_toll(readings(scorer, trials), scorer.window)
    return kept.paying(*toll, probe=True), escalated.paying(*toll, probe=True)


def probe_toll(probes: Sequence[Reply], window: int) -> Floats:
    """Generated and prompt tokens, (2, questions). A served probe stops at the window."""
    return np.array([(min(probe.tokens, window), probe.prompt_tokens) for probe in probes], dtype=float).T
