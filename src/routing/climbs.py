"""What a ladder does on recorded trials, from any opening and at any threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Floats
from ..data.trials import Trial
from .ladder import Asked, Evidence, LadderRouter, Step, best_steps
from .outcomes import Outcomes, recorded
from .thresholds import LEVELS


def path_outcomes(modes: Sequence[str], trials: Sequence[Trial]) -> dict[Asked, Outcomes]:
    """For every way up the ladder, the shorter ones first."""
    paths = [path for size in range(len(modes)) for path in combinations(modes, size + 1)]
    return {path: Outcomes.charge(trials, [recorded(trial, path, {}) for trial in trials]) for path in paths}


@dataclass(frozen=True)
class Climbs:
    paths: Mapping[Asked, Outcomes]
    steps: Sequence[Step]
    gains: Sequence[Floats]  # of each step, on each question

    @classmethod
    def of(cls, router: LadderRouter, trials: Sequence[Trial]) -> "Climbs":
        paths = path_outcomes([rung.mode for rung in router.rungs], trials)
        evidence = Evidence(router.rungs[:-1], [trial.replies for trial in trials])
        return cls(paths, router.steps, [step.gain(evidence.of(step.after)) for step in router.steps])

    def thresholds(self, opening: Asked, rows: NDArray[np.bool_] | slice = slice(None)) -> Floats:
        """For each of `LEVELS`, the threshold at which that share of these questions stops after the opening."""
        steps, gains = self._steps_after(opening)
        rates = np.max([gain[rows] / step.cost for step, gain in zip(steps, gains, strict=True)], axis=0)
        values = np.unique(rates.round(12))
        margin = max(1e-9, (values[-1] - values[0]) / len(rates))
        above = np.append((values[:-1] + values[1:]) / 2, values[-1] + margin)
        stopping = np.quantile(rates.round(12), LEVELS[1:], method="lower")
        return np.append(values[0] - margin, above[np.searchsorted(values, stopping)])

    def climb(self, opening: Asked, threshold: ArrayLike | None) -> tuple[Outcomes, float]:
        """The outcomes, and a smooth estimate of the accuracy: the opening's, plus the gain expected of each step."""
        outcomes, expected = np.array(self.paths[opening]), self.paths[opening].accuracy.copy()
        reached = {opening: np.ones(len(expected), dtype=bool)}
        for asked in self.paths:
            steps, gains = self._steps_after(asked)
            if threshold is None or asked not in reached or not steps:
                continue
            chosen = best_steps(steps, gains, threshold)
            for index, (step, gain) in enumerate(zip(steps, gains, strict=True)):
                path = (*asked, step.mode)
                rows = reached[path] = reached[asked] & (chosen == index)
                outcomes[:, rows] = np.array(self.paths[path])[:, rows]
                expected[rows] += gain[rows]
        return Outcomes(*outcomes), float(expected.mean())

    def _steps_after(self, asked: Asked) -> tuple[list[Step], list[Floats]]:
        own = [index for index, step in enumerate(self.steps) if step.after == asked]
        return [self.steps[index] for index in own], [self.gains[index] for index in own]
