"""How often `router.max_loss` is broken, and how often it saves tokens. simulation.py describes the regimes."""

import argparse
import itertools

from simulation import LIMIT, REGIMES, simulate

from cotwise.routing.methods import Gain, Quantile

ROUTERS = {"gain": Gain, "quantile": Quantile}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--router", choices=ROUTERS, default="gain")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=list(REGIMES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 1000, 5000], help="calibration questions")
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    for regime, size in itertools.product(arguments.regimes, arguments.sizes):
        fits = simulate(ROUTERS[arguments.router](max_loss=LIMIT), regime, size, range(arguments.runs))
        broken, saves = (fits.loss > LIMIT).mean(), (fits.saving > 0).mean()
        print(f"{regime:10} {size:5} questions: broken {broken:6.1%}, saves tokens {saves:6.1%}", flush=True)
