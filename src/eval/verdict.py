"""Say in plain words what the figures show."""

from collections.abc import Mapping

from ..data.modes import LONG, SHORT
from ..routing.gain import MAX_LOSS, MIN_SAVING
from .report import Benchmark, Lead, Policy, Report, Verdict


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


def finding(interval: list[float]) -> str:
    """The one test behind the report's words on reasoning. Unlike McNemar's and the z-test, it allows for groups."""
    return "helps" if interval[0] > 0 else "hurts" if interval[1] < 0 else "has no significant effect"


def routing_verdict(report: Report, max_loss: float) -> Verdict:
    """The headline is about the chosen policy, which the bundle holds. Test questions never pick another."""
    overall, chosen = report.overall, report.router
    assert overall
    details = [_reasoning(overall)]
    if report.recommended and chosen != "gain":
        details.append(f"Calibration supports {_policy_words(report.recommended)}: use router=gain.")
    if not chosen:
        return Verdict(pays=None, text=details[0], details=details[1:])
    router = overall.policies[chosen]
    needed = max((fitted.questions_needed or 0 for fitted in report.routers.get(chosen, {}).values()), default=0)
    pays, text = _headline(overall.policies, router, max_loss, needed)
    guess = max(overall.chance or 0, overall.majority.accuracy if overall.majority else 0)
    if router.accuracy and router.accuracy_interval and router.accuracy_interval[0] <= guess:
        pays = False
        text += f" At {router.accuracy:.1%} right, it is not shown to beat a guess, which gets {guess:.1%}."
    if router.against_by_set:
        details.insert(0, _against_sets(router.against_by_set))
    if report.output_price:
        after, before = ((policy.cost or 0) * report.output_price / 1000 for policy in (router, overall.policies[LONG]))
        text += f" At your prices, 1,000 questions cost {after:,.4g}, against {before:,.4g} when always reasoning."
    return Verdict(pays=pays, text=text, details=[_facts(overall.policies, chosen), *details])


def _policy_words(policy: str) -> str:
    known = {SHORT: "always answering short", LONG: "always reasoning", "gain": "routing"}
    return known.get(policy, f"always answering in the {policy} mode")


def _against_sets(lead: Lead) -> str:
    """A router may only be telling the sets apart, which needs no confidence at all."""
    low, high = lead.interval
    loss_is_acceptable = high >= 0 and lead.difference >= -MAX_LOSS
    cheaper = loss_is_acceptable and lead.saving >= MIN_SAVING and lead.saving_interval[0] > 0
    beats_blind = lead.within_sets is not None and lead.within_sets[0] > 0
    if (low > 0 or cheaper) and beats_blind:
        shown = "it gains from telling questions apart"
    else:
        shown = "no gain from telling questions apart is shown"
    return (
        f"Against each set's better mode (by_set) it is at {points(lead.difference, lead.interval)} points with "
        f"{abs(lead.saving):.0%} {'less' if lead.saving >= 0 else 'more'} cost, so {shown}."
    )


def _reasoning(overall: Benchmark) -> str:
    effect = overall.reasoning
    assert effect
    size = f"{points(effect.gain, effect.interval)} points against short answers on {overall.n:,} questions"
    if (cut_off := overall.policies[LONG].cut_off) > 0.1:
        size += f", with {cut_off:.0%} of reasoned replies cut off"
    caution = " That does not rule out a difference within the interval."
    return f"Reasoning {finding(effect.interval)}: {size}.{caution * (effect.interval[0] <= 0 <= effect.interval[1])}"


def _facts(policies: Mapping[str, Policy], name: str) -> str:
    router, short, long = policies[name], policies[SHORT], policies[LONG]
    routes = ", ".join(f"{share:.0%} {mode}" for mode, share in (router.routes or {}).items())
    return (
        f"The chosen policy, {name}, answers the test questions {routes}: {router.accuracy:.1%} "
        f"right at {router.tokens:.1f} generated tokens, against {long.accuracy:.1%} at {long.tokens:.1f} when always "
        f"reasoning and {short.accuracy:.1%} at {short.tokens:.1f} when always short."
    )


def _headline(policies: Mapping[str, Policy], router: Policy, max_loss: float, needed: int) -> tuple[bool, str]:
    """Whether routing pays, and the sentence. `needed` is the size of calibration that might show a saving."""
    assert router.edge
    assert router.cost_saving is not None
    assert router.cost_saving_interval
    if not policies["oracle"].accuracy:
        return False, "Routing does not pay here: no mode gets any test question right. This model is not fit to serve."
    routes = router.routes or {}
    fixed = next((mode for mode in routes if len(routes) == 1 and router.cost == policies[mode].cost), None)
    if fixed == LONG and needed:
        return False, f"No saving is shown to be safe yet: always reason, or calibrate on about {needed:,} questions."
    if fixed == LONG:
        return False, "Routing does not pay here: always reason."
    low, high = router.interval
    interval = f"[{100 * low:+.1f}, {100 * high:+.1f}]"
    effect = _cost_words(router.cost_saving, router.saving)
    if router.difference < -max(max_loss, MAX_LOSS):
        subject = _policy_words(fixed or "gain").capitalize()
        return False, f"{subject} loses {-100 * router.difference:.1f} points {interval}, and {effect}."
    effect += f" at {points(router.difference)} points {interval}"
    if fixed:
        return False, f"No routing is needed: {_policy_words(fixed)} {effect}."
    cheaper = router.cost_saving >= MIN_SAVING and router.cost_saving_interval[0] > 0
    if not (low > 0 or cheaper):
        return False, f"Routing is not shown to pay: it {effect}."
    if router.edge.interval[0] <= 0:
        return False, f"Routing {effect}, but is not shown to beat a blind mix of the modes at that cost."
    return True, f"Routing {effect}."


def _cost_words(cost: float, tokens: float) -> str:
    """Of the shares that are saved. The whole cost comes first, as it can rise while generated tokens fall."""
    if abs(cost - tokens) < 1e-9:
        return f"{'saves' if cost >= 0 else 'adds'} {abs(cost):.0%} of tokens"
    whole = f"saves {cost:.0%} of the cost" if cost >= 0 else f"adds {-cost:.0%} to the cost"
    return f"{whole} ({abs(tokens):.0%} {'fewer' if tokens >= 0 else 'more'} generated tokens)"
