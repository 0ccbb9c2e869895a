"""How much of a run's result is the luck of its split? Fits `gain` on random halves of its trials, and scores the rest.

python benchmarks/resplit.py RUN
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from cotwise.data.splits.splits import folds
from cotwise.data.splits.trials_file import read_trials
from cotwise.data.trials import Trial
from cotwise.routing.methods import Gain
from cotwise.routing.outcomes import Outcomes
from cotwise.routing.replay import outcomes_of


def saving_and_change(calibration: list[Trial], test: list[Trial]) -> tuple[float, float]:
    """Return the percentage of generated tokens that is saved, and the points won or lost."""
    routed = outcomes_of(Gain().fit(calibration, 0), test)
    whole = Outcomes.of(test, test[0].reference)
    return 100 * (1 - routed.tokens.mean() / whole.tokens.mean()), 100 * (routed.accuracy - whole.accuracy).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--splits", type=int, default=20, help="each is used both ways round")
    arguments = parser.parse_args()
    trials = read_trials(arguments.run / "trials.jsonl")
    alone = [replace(trial, replies={trial.reference: trial.replies[trial.reference]}) for trial in trials]
    for name, own in {"All modes": trials, "Exits alone": alone}.items():
        results = []
        for seed in range(arguments.splits):
            half_of = folds([trial.unit for trial in own], seed, 2)
            halves = [[trial for trial, half in zip(own, half_of, strict=True) if half == side] for side in (0, 1)]
            results += [saving_and_change(*halves), saving_and_change(*halves[::-1])]
        saved, change = np.array(results).T
        print(
            f"{name}, {len(results)} fits: {saved.mean():.1f}% fewer tokens ({saved.min():.0f}% to {saved.max():.0f}%) "
            f"at {change.mean():+.1f} points ({change.min():+.1f} to {change.max():+.1f}). "
            f"{(change.round(6) < -2).sum()} lose over 2 points."
        )


if __name__ == "__main__":
    main()
