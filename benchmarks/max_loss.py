"""How often `router.max_loss` is broken, and how often it saves tokens, in seeded simulations.

A question has a difficulty d, uniform in 0..1, which is also its short answer's log-PPL. A regime gives the
chances that only long and only short are right, each linear in d. A fitted router's true loss and tokens are then
integrals over d, not estimates from a test sample.
"""

import argparse
import itertools

import numpy as np

from cotwise.data.trials import Reply, Trial
from cotwise.routing.methods import Gain, Quantile, ThresholdMethod

LIMIT = 0.02
SHORT_TOKENS, LONG_TOKENS = 2, 60
# (only long is right at d = 0 and at d = 1), (only short is right at d = 0 and at d = 1)
REGIMES = {
    "helps": ((0.0, 0.6), (0.02, 0.02)),
    "borderline": ((0.071, 0.071), (0.05, 0.05)),  # always-short loses 2.1 points
    "nothing": ((0.05, 0.05), (0.05, 0.05)),
    "hurts": ((0.03, 0.03), (0.2, 0.05)),
}
ROUTERS = {"gain": Gain, "quantile": Quantile}
_GRID = (np.arange(1000) + 0.5) / 1000
_POPULATION = [Reply(SHORT_TOKENS, logprobs=[-d]) for d in _GRID]
_LONG = {right: Reply(LONG_TOKENS, correct=right) for right in (False, True)}


def simulate(method: ThresholdMethod, regime: str, size: int, runs: int) -> tuple[float, float]:
    """The shares of runs whose router breaks the limit, and whose router saves tokens."""

    def chances(difficulty: np.ndarray) -> list[np.ndarray]:
        return [np.interp(difficulty, (0, 1), ends) for ends in REGIMES[regime]]

    broken = saves = 0
    for run in range(runs):
        difficulty, draw, both = np.random.default_rng([run, size]).uniform(size=(3, size))
        only_long, only_short = chances(difficulty)
        agree = draw >= only_long + only_short
        long = np.where(agree, both > difficulty, draw < only_long)
        short = np.where(agree, long, ~long)
        trials = [
            Trial(str(index), {"short": Reply(SHORT_TOKENS, logprobs=[-d], correct=s), "long": _LONG[right]})
            for index, (d, s, right) in enumerate(zip(difficulty.tolist(), short.tolist(), long.tolist(), strict=True))
        ]
        router = method.fit(trials, run)
        reasons = router.reasons(_POPULATION)
        broken += (np.subtract(*chances(_GRID)) * ~reasons).mean() > LIMIT
        saves += router.constant != "long" and SHORT_TOKENS + LONG_TOKENS * reasons.mean() < LONG_TOKENS
    return broken / runs, saves / runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--router", choices=ROUTERS, default="gain")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=list(REGIMES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 1000, 5000], help="calibration questions")
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    for regime, size in itertools.product(arguments.regimes, arguments.sizes):
        broken, saves = simulate(ROUTERS[arguments.router](max_loss=LIMIT), regime, size, arguments.runs)
        print(f"{regime:10} {size:5} questions: broken {broken:6.1%}, saves tokens {saves:6.1%}", flush=True)
