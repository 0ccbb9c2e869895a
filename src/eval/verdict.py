"""Say in plain words what the figures show."""

from collections.abc import Mapping

from ..data.modes import LONG, SHORT
from .report import Benchmark, Lead, Policy, Verdict

MIN_SAVING = 0.05  # a smaller share of the tokens does not pay for running a router
MAX_LOSS = 0.02  # nor does a larger loss of accuracy, even where too few questions make it insignificant
_ADVICE = {SHORT: "always answer short", LONG: "always reason"}
_BLIND = {"random": "reasoning at random as often", SHORT: "always answering short"}


def points(difference: float, interval: list[float] | None = None) -> str:
    text = f"{100 * difference + 0:+.1f}"  # adding 0 turns -0.0 into 0.0
    return f"{text} [{100 * interval[0] + 0:+.1f}, {100 * interval[1] + 0:+.1f}]" if interval else text


def prediction(benchmark: Benchmark) -> str:
    indicator = benchmark.signature.aggregated if benchmark.signature else None
    if indicator is None:
        return "no prediction"
    return "reasoning should help" if indicator > 0 else "reasoning should not help"


def probe_verdict(benchmarks: Mapping[str, Benchmark]) -> Verdict:
    parts = "; ".join(f"{name}: {prediction(benchmark)}" for name, benchmark in benchmarks.items())
    details = ["This is the sign of Aggregated SC. No answer was graded, so nothing here is measured."]
    return Verdict(pays=None, text=f"Predicted from probes. {parts}.", details=details)


def routing_verdict(
    overall: Benchmark, chosen: str | None, recommended: str | None, max_loss: float | None, budget: float | None
) -> Verdict:
    details = [_reasoning(overall)]
    if recommended:
        advice = _ADVICE.get(recommended, f"router={recommended}")
        details.append(f"Recommended by cross-validation on calibration: {advice}.")
    if not chosen:
        return Verdict(pays=None, text=details[0], details=details[1:])
    pays, text, facts = _routing(overall.policies, chosen, max_loss or 0, budget)
    if lead := overall.policies[chosen].against_by_set:
        details.insert(0, _against_sets(lead))
    return Verdict(pays=pays, text=text, details=[facts, *details])


def _against_sets(lead: Lead) -> str:
    """A router may only be telling the sets apart, which needs no confidence at all."""
    low, high = lead.interval
    loss_is_acceptable = high >= 0 and lead.difference >= -MAX_LOSS
    cheaper = loss_is_acceptable and lead.saving >= MIN_SAVING and lead.saving_interval[0] > 0
    beats_blind = lead.within_sets is not None and lead.within_sets[0] > 0
    if (low > 0 or cheaper) and beats_blind:
        finding = "it gains from telling questions apart"
    else:
        finding = "no gain from telling questions apart is shown"
    return (
        f"Against each set's better mode (by_set) it is at {points(lead.difference, lead.interval)} points with "
        f"{abs(lead.saving):.0%} {'fewer' if lead.saving >= 0 else 'more'} tokens, so {finding}."
    )


def _reasoning(overall: Benchmark) -> str:
    effect = overall.reasoning
    assert effect
    low, high = effect.interval
    size = f"{points(effect.gain, effect.interval)} points against short answers on {overall.n:,} questions"
    if (cut_off := overall.policies[LONG].cut_off) > 0.1:
        size += f", with {cut_off:.0%} of reasoned replies cut off"
    if effect.verdict == "none" or low <= 0 <= high:  # the interval allows for groups, and McNemar's test does not
        return f"Reasoning has no significant effect: {size}. That does not rule out a difference within the interval."
    return f"Reasoning {'helps' if effect.gain > 0 else 'hurts'}: {size}."


def _routing(policies: Mapping[str, Policy], name: str, max_loss: float, budget: float | None) -> tuple[bool, str, str]:
    """Whether routing pays, the headline, and the facts behind it."""
    router, short, long = policies[name], policies[SHORT], policies[LONG]
    assert router.edge
    low, high = router.interval
    change = f"{points(router.difference)} points [{100 * low:+.1f}, {100 * high:+.1f}]"
    saves = f"{'saves' if router.saving >= 0 else 'adds'} {abs(router.saving):.0%} of tokens at {change}"
    facts = (
        f"The chosen router, {name}, reasons on {router.long_share:.0%} of test questions: {router.accuracy:.1%} "
        f"right at {router.tokens:.1f} tokens, against {long.accuracy:.1%} at {long.tokens:.1f} when always "
        f"reasoning and {short.accuracy:.1%} at {short.tokens:.1f} when always short."
    )
    if not short.accuracy and not long.accuracy:
        return False, "Routing does not pay here: neither mode gets any test question right.", facts
    loss_is_acceptable = bool(budget) or (high >= -max_loss and router.difference >= -max(max_loss, MAX_LOSS))
    if router.long_share == 0 and router.saving > 0 and loss_is_acceptable:
        return False, f"Routing does not pay here: always answer short, which {saves}.", facts
    more_accurate = low > 0
    cheaper = loss_is_acceptable and router.saving >= MIN_SAVING and router.saving_interval[0] > 0
    if (more_accurate or cheaper) and router.edge.interval[0] > 0:
        return True, f"Routing {saves}.", facts
    better_mode, its_long_share = (SHORT, 0) if short.accuracy >= long.accuracy else (LONG, 1)
    if router.long_share != its_long_share:
        if more_accurate or cheaper:
            lack = f"it is not shown to beat {_BLIND[router.edge.against]}"
        elif loss_is_acceptable:
            lack = "that saving is too small or too uncertain"
        else:
            lack = "that loss is too large"
        facts += f" It {saves}, but {lack}."
        facts += f" A bundle follows its router, which calibration chose, unless you pass it the mode {better_mode}."
    return False, f"Routing does not pay here: {_ADVICE[better_mode]}.", facts
