"""Fit every router that the trials allow, and run all policies on the same test questions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..data.modes import LONG, PROBE, SHORT, TALE
from ..data.trials import Reply, Trial, by_benchmark, final_reply, graded_modes
from ..errors import InputError
from ..routing.dynamic_cot import Vote
from ..routing.ladder import LadderRouter
from ..routing.methods import BuiltInMethod, Car, Gain, Quantile, Signature, ThresholdMethod
from ..routing.outcomes import Outcomes, best_blind_mix, blend, oracle, pick, replay
from ..routing.policy import Router, RouterMethod, needs_calibration
from .sweeps import Sweep, sweep_of

ALL = "all"  # in place of a benchmark's name, for a router that is fitted on all of them
_ROUTERS = ("car", "quantile", "signature", "gain")
_POLICIES = {
    "random",
    "blind_mix",
    "oracle",
    "by_set",
    "transfer",
    "car_tale",
    *_ROUTERS,
    *(f"{n}_pooled" for n in _ROUTERS),
}
Named = tuple[str, RouterMethod]


@dataclass(frozen=True)
class Routed:
    """A router on the test questions."""

    outcomes: Outcomes
    final: list[tuple[str, Reply]]  # each question's last mode and reply
    sweep: Sweep | None


@dataclass(frozen=True)
class RouterComparison:
    test: list[Trial]  # in the order of their benchmarks
    chosen: str | None = None
    router: Router | None = None  # the chosen one, fitted on all benchmarks together
    routed: dict[str, Routed] = field(default_factory=dict)
    fitted: dict[str, dict[str, Router]] = field(default_factory=dict)  # by policy, then by benchmark or ALL
    recommended: str | None = None
    better_modes: dict[str, str] = field(default_factory=dict)  # on calibration, by benchmark, if there are several
    notes: list[str] = field(default_factory=list)

    @cached_property
    def modes(self) -> list[str]:
        """The graded modes that every test question has."""
        return graded_modes(self.test)

    def shares(self, policy: str, rows: NDArray[np.intp]) -> Floats:
        """1 where a router answers a question in a mode. Returns (rows, modes)."""
        final = self.routed[policy].final
        return np.array([[final[row][0] == mode for mode in self.modes] for row in rows], dtype=float)

    def policies(self, rows: NDArray[np.intp]) -> dict[str, Outcomes]:
        """On these test questions: the modes, the controls and the routers."""
        trials = [self.test[row] for row in rows]
        modes = {mode: Outcomes.of(trials, mode) for mode in self.modes}
        short, long, fixed = modes[SHORT], modes[LONG], list(modes.values())
        routed = {name: entry.outcomes.at(rows) for name, entry in self.routed.items()}
        controls = {"random": blend([short, long], [0.5, 0.5])}
        if self.chosen:
            controls["random"] = blend(fixed, self.shares(self.chosen, rows).mean(0))
            controls["blind_mix"] = best_blind_mix(fixed, routed[self.chosen].cost.mean())
        controls["oracle"] = oracle([short, *fixed])
        if self.better_modes:
            controls["by_set"] = pick(fixed, [self.modes.index(self.better_modes[t.benchmark]) for t in trials])
        return {SHORT: short, LONG: long} | modes | controls | routed


def check_names(modes: Iterable[str], chosen: Named | None) -> None:
    """Modes, controls and routers share the report's table, so no two may have one name."""
    own = {chosen[0]} if chosen and not isinstance(chosen[1], BuiltInMethod) else set()
    if taken := own & _POLICIES:
        raise InputError(f"The report has a policy {min(taken)!r} already. Give router.name another.")
    if taken := set(modes) & (_POLICIES | own):
        raise InputError(f"A mode is named {min(taken)!r}, as a policy of the report is. Rename the mode.")


def has_logprobs(trials: Sequence[Trial], mode: str) -> bool:
    return all(mode in trial.replies and trial.replies[mode].logprobs is not None for trial in trials)


def compare_routers(
    trials: Sequence[Trial], chosen: Named | None, window: int, per_benchmark: bool, seed: int
) -> RouterComparison:
    """The chosen method and the built-in ones are fitted on calibration, and never see a test trial's grade."""
    train, calibration, test = ([t for t in trials if t.split == split] for split in ("train", "calibration", "test"))
    if not test:
        raise InputError('There are no test trials. Give some "split": "test", or leave the splits out.')
    check_names({mode for trial in trials for mode in trial.replies}, chosen)
    test = [trial for part in by_benchmark(test).values() for trial in part]
    if not any(LONG in trial.replies for trial in trials):
        return RouterComparison(test)
    if lacking := next((trial for trial in (*calibration, *test) if LONG not in trial.replies), None):
        raise InputError(f"Trial {lacking.id!r} has only a probe. Give it short and long replies, as the others have.")

    chosen_name = chosen[0] if chosen else None
    methods: dict[str, RouterMethod] = {m.name: m for m in (Car(), Quantile(), Signature(window=window), Gain())}
    if chosen:
        methods[chosen[0]] = chosen[1]
    fitted, routed, notes = {}, {}, []
    for name, method in methods.items():
        basis = train if isinstance(method, Car) and method.fit_on == "train" else calibration
        if problem := _why_unfit(name, method, basis, test):
            if name == chosen_name:
                raise InputError(problem)
            continue
        try:
            routers = _fit_each(method, basis, test, seed) if per_benchmark else {ALL: method.fit(basis, seed)}
            routed[name] = _route(routers, test)
        except InputError as error:
            if name == chosen_name:
                raise
            notes.append(f"The router {name} is left out. {error}")
            continue
        fitted[name] = routers
        if name == "car" and all(TALE in trial.replies for trial in test):
            routed["car_tale"] = _route(routers, [_with_replies(t, {LONG: t.replies[TALE]}) for t in test])
        if name == chosen_name and per_benchmark:  # a served request names no benchmark, so the bundle gets this one
            fitted[f"{name}_pooled"] = {ALL: method.fit(basis, seed)}
            routed[f"{name}_pooled"] = _route(fitted[f"{name}_pooled"], test)

    recommended = None
    if isinstance(gain := fitted.get("gain", {}).get(ALL), LadderRouter):
        recommended = gain.constant or "gain"
    router = fitted[f"{chosen_name}_pooled" if per_benchmark else chosen_name][ALL] if chosen_name else None
    return RouterComparison(
        test, chosen_name, router, routed, fitted, recommended, _better_modes(calibration, test), notes
    )


def add_transfer_router(
    comparison: RouterComparison, voters: Mapping[str, Sequence[Trial]], method: RouterMethod | None, seed: int
) -> RouterComparison:
    """With the voters' vote as the chosen policy. Each voter's router is fitted on its own calibration trials."""
    assert isinstance(method, Signature)
    test, scorers = comparison.test, {}
    for name, trials in voters.items():
        own = {trial.key: trial for trial in trials if trial.split == "test"}
        if absent := next((trial for trial in test if trial.key not in own), None):
            raise InputError(f"{name} has no test trial {absent.id!r} of {absent.benchmark}. Run it on the same data.")
        calibration = [trial for trial in trials if trial.split == "calibration"]
        if not has_logprobs([*calibration, *own.values()], PROBE):
            raise InputError(f"{name} lacks probes with `logprobs`. Run it with 'modes=[probe,short,long]'.")
        probe = f"{PROBE} of {name}"
        parts = _parts_for(calibration, test)
        scorers[probe] = {benchmark: method.fit(part, seed).scorer for benchmark, part in parts.items()}
        test = [_with_replies(trial, {probe: own[trial.key].replies[PROBE]}) for trial in test]
    limits = dict.fromkeys(scorers, method.window)
    votes = {
        benchmark: Vote({probe: fitted[benchmark] for probe, fitted in scorers.items()}, limits)
        for benchmark in by_benchmark(test)
    }
    routed = comparison.routed | {"transfer": _route(votes, test)}
    return replace(comparison, routed=routed, chosen="transfer", router=None, recommended=None)


def _why_unfit(name: str, method: RouterMethod, basis: Sequence[Trial], test: Sequence[Trial]) -> str | None:
    if isinstance(method, ThresholdMethod):
        for trial in (*basis, *test):
            if not has_logprobs([trial], method.needs):
                return (
                    f"router={name} reads the `logprobs` of the {method.needs} reply, and trial {trial.id!r} "
                    "has none. Log them, or set router=gain, which can do without."
                )
    if not basis and needs_calibration(method):
        return f"There are no trials to fit router={name} on. Add questions, or set router=none."
    return None


def _fit_each(method: RouterMethod, basis: Sequence[Trial], test: Sequence[Trial], seed: int) -> dict[str, Router]:
    return {benchmark: method.fit(part, seed) for benchmark, part in _parts_for(basis, test).items()}


def _parts_for(basis: Sequence[Trial], test: Sequence[Trial]) -> dict[str, list[Trial]]:
    """Of `basis`, for each benchmark that is tested."""
    parts, tested = by_benchmark(basis), by_benchmark(test)
    if missing := tested.keys() - parts.keys():
        raise InputError(f"{min(missing)} has no calibration questions. Add some, or set per_benchmark=false.")
    return {benchmark: parts[benchmark] for benchmark in tested}


def _route(routers: Mapping[str, Router], test: Sequence[Trial]) -> Routed:
    """`routers` has one for ALL, or one for each benchmark."""
    parts = {ALL: test} if list(routers) == [ALL] else by_benchmark(test)
    paths = [path for name, part in parts.items() for path in replay(routers[name], part)]
    sweep = sweep_of([(routers[name], part) for name, part in parts.items()])
    return Routed(Outcomes.charge(test, paths), list(map(final_reply, paths)), sweep)


def _better_modes(calibration: Sequence[Trial], test: Sequence[Trial]) -> dict[str, str]:
    """Each set's most accurate mode on calibration, and the cheapest of equals."""
    sets = by_benchmark(calibration)
    if len(sets) < 2 or not sets.keys() >= by_benchmark(test).keys():
        return {}

    def merit(trials: Sequence[Trial], mode: str) -> tuple[float, float]:
        outcomes = Outcomes.of(trials, mode)
        return outcomes.accuracy.sum(), -outcomes.cost.sum()

    modes = graded_modes([*calibration, *test])
    return {name: max(modes, key=partial(merit, part)) for name, part in sets.items()}


def _with_replies(trial: Trial, replies: dict[str, Reply]) -> Trial:
    return replace(trial, replies=trial.replies | replies)
