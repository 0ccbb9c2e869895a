"""A router of your own: answer a question briefly, unless it is longer than those that short answers get right.

cotwise train +experiment=car data.train=questions.csv router=own router._target_=examples.router.ByLength

What `fit` returns goes into the bundle, so it is a dataclass. Loading that bundle needs --trust-code.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cotwise.data.trials import Trial
from cotwise.routing.policy import STOP, State


@dataclass
class LengthRouter:
    longest_short: float  # in characters
    reads = ()  # it throws no reply away, so a server may stream each as it grows

    def next_modes(self, states: Sequence[State]) -> list[str | None]:
        return [STOP if state.replies else self.first_mode(state.question) for state in states]

    def first_mode(self, question: str) -> str:
        return "short" if len(question) <= self.longest_short else "long"


@dataclass
class ByLength:
    quantile: float = 0.5  # set it with +router.quantile=0.8

    def fit(self, trials: Sequence[Trial], seed: int) -> LengthRouter:
        lengths = [len(trial.question or "") for trial in trials if trial.replies["short"].correct]
        return LengthRouter(float(np.quantile(lengths or [0], self.quantile)))
