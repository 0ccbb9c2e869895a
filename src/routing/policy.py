"""The Router protocol, and the one loop that runs a router: on recorded trials and on a live model alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from ..data.trials import Reply, Trial, is_probe
from ..errors import InputError

STOP = None
Call = tuple[int, str]  # a question's index, and the mode to ask it in


@dataclass(frozen=True)
class State:
    """What a router may know of a question. No reply says whether it is right."""

    question: str
    replies: dict[str, Reply] = field(default_factory=dict)  # by mode, in the order in which they were asked for


class Router(Protocol):
    def next_modes(self, states: Sequence[State]) -> Sequence[str | None]:
        """For each question, the mode to ask it in next, or `STOP` to answer with its last reply."""
        ...


@runtime_checkable
class RouterMethod(Protocol):
    """What `router._target_` names."""

    def fit(self, trials: Sequence[Trial], seed: int) -> Router:
        """`trials` are the calibration questions, with a graded reply in every mode."""
        ...


@dataclass(frozen=True)
class FixedMode:
    """Asks once, in one mode."""

    mode: str

    def next_modes(self, states: Sequence[State]) -> list[str | None]:
        return [STOP if state.replies else self.mode for state in states]

    @property
    def reads(self) -> tuple[str, ...]:
        return ()


def token_limits(router: Router) -> Mapping[str, int]:
    """A router that reads only the start of some mode's reply says so in `limits`, and pays for no more."""
    return getattr(router, "limits", {})


def needs_calibration(method: RouterMethod | None) -> bool:
    """Not one whose router is fitted already. Then every question is a test question."""
    return getattr(method, "needs_calibration", True)


def may_discard(router: Router, mode: str) -> bool:
    """A router that lists the modes whose replies it `reads` lets a server stream the others as they grow."""
    return mode in getattr(router, "reads", (mode,))


def run_policy(
    router: Router, questions: Sequence[str], ask: Callable[[Sequence[Call]], Sequence[Reply]]
) -> list[dict[str, Reply]]:
    """Every reply that the router asked for, by mode. A question's last one is its answer."""
    states = [State(question) for question in questions]
    undecided = list(range(len(states)))
    while undecided:
        modes = router.next_modes([states[index] for index in undecided])
        calls = []
        for index, mode in zip(undecided, modes, strict=True):
            _check_step(states[index], mode)
            if mode is not STOP:
                calls.append((index, mode))
        for (index, mode), reply in zip(calls, ask(calls), strict=True):
            states[index].replies[mode] = reply
        # A question that a server refuses ends there.
        undecided = [index for index, mode in calls if not states[index].replies[mode].failed]
    return [state.replies for state in states]


def _check_step(state: State, mode: str | None) -> None:
    if mode in state.replies:
        raise InputError(f"The router asked for a question's {mode} reply twice. Have it return None to stop.")
    if mode is STOP and (not state.replies or is_probe(next(reversed(state.replies)))):
        raise InputError("The router stopped without a reply that answers the question. Have it name a mode first.")
