"""The report's tables as text cells, for the terminal and the page alike."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..data.modes import LONG, SHORT
from ..eval.comparison import ALL
from ..eval.report import Benchmark, Chains, Policy, Report
from ..eval.verdict import finding, points, prediction

_METRICS = {"anls": "ANLS", "f1": "F1", "rouge_l": "ROUGE-L"}


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, str]]  # by column heading
    marked: str | None = None  # the first cell of the row to stress

    @property
    def columns(self) -> list[str]:
        """Those with something in them."""
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in headings if any(row.get(heading) for row in self.rows)]


def shown(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def summary_table(report: Report) -> Table | None:
    """The chosen policy beside always reasoning, and beside what needs no model."""
    overall = report.overall
    if not (overall and report.router and report.compares_modes):
        return None
    rows = []
    for name, policy in (("before: always reason", LONG), (f"after: {report.router}", report.router)):
        figures = overall.policies[policy]
        row = {
            "policy": name,
            "accuracy": f"{figures.accuracy:.1%}",
            "generated tokens": f"{1000 * figures.tokens:,.0f}",
        }
        if figures.cost and report.output_price:
            row["cost"] = f"{figures.cost * report.output_price / 1000:,.4g}"
        elif figures.cost:
            row["cost, in generated tokens"] = f"{1000 * figures.cost:,.0f}"
        if policy in report.seconds:
            row["minutes"] = f"{1000 * report.seconds[policy] / 60:,.1f}"
        rows.append(row)
    if untuned := report.untuned:
        for mode, accuracy in untuned.accuracy.items():
            rows.append({"policy": f"untuned, {mode}, on {untuned.n:,} questions", "accuracy": f"{accuracy:.1%}"})
    if majority := overall.majority:
        rows.append({"policy": f"the commonest answer, {majority.label[:20]}", "accuracy": f"{majority.accuracy:.1%}"})
    if overall.chance:
        rows.append({"policy": "a blind guess", "accuracy": f"{overall.chance:.1%}"})
    return Table("For 1,000 questions", rows, rows[1]["policy"])


def next_command(report: Report, folder: str) -> str | None:
    """For a run whose bundle can answer. There is none where it gets nothing right."""
    if report.overall and not any(policy.accuracy for policy in report.overall.policies.values()):
        return None
    server = " --base-url URL" if report.settings.get("model", {}).get("base_url") else ""
    return f"cotwise serve {shlex.quote(folder)}{server}"


def policy_tables(report: Report) -> list[Table]:
    tables = [_policy_table(name, part, report.router) for name, part in report.sections.items() if part.policies]
    if report.compares_modes or not report.student:
        return tables
    against = dict.fromkeys(("points against long", "saved", "cost saved", "reasons on"), "")
    return [
        Table(table.title, [row | against for row in table.rows if row["policy"] == report.student.mode])
        for table in tables
    ]


def _policy_table(name: str, benchmark: Benchmark, chosen: str | None) -> Table:
    policies = benchmark.policies
    scored = any(p.score is not None and abs(p.score - p.accuracy) > 1e-9 for p in policies.values())
    metric = _METRICS.get(benchmark.metric or "", "score") if scored else None
    title = f"{name}: {benchmark.n:,} test questions"
    if benchmark.out_of_domain:
        title += ", out of domain"
    return Table(title, [_policy_cells(policy, figures, metric) for policy, figures in policies.items()], chosen)


def _policy_cells(name: str, policy: Policy, metric: str | None) -> dict[str, str]:
    interval, pays_for_probes = policy.accuracy_interval, policy.tokens_without_probe != policy.tokens
    return {
        "policy": name,
        "accuracy": f"{policy.accuracy:.1%}",
        "95% interval": "[{:.1%}, {:.1%}]".format(*interval) if interval else "",
        metric or "score": f"{100 * (policy.score or 0):.1f}" if metric else "",
        "macro-F1": shown(policy.macro_f1, ".1%"),
        "points against long": "" if name == LONG else points(policy.difference, policy.interval),
        "tokens": f"{policy.tokens:.1f}",
        "saved": "" if name == LONG else f"{policy.saving:.0%}",
        "cost saved": "" if name == LONG or policy.cost == policy.tokens else shown(policy.cost_saving, ".0%"),
        "reasons on": f"{policy.long_share:.0%}",
        "unparsed": f"{policy.unparsed:.1%}",
        "cut off": f"{policy.cut_off:.1%}",
        "without probe": f"{policy.tokens_without_probe:.1f}" if pays_for_probes else "",
        "prompt tokens": shown(policy.prompt_tokens, ".0f"),
        "area above random": "" if policy.area_above_random is None else points(policy.area_above_random),
    }


def perplexity_table(report: Report) -> Table:
    """The analyses of CAR's pilot: across sets, and within each."""
    rows = [
        {
            "benchmark": name,
            "domain": "out" if benchmark.out_of_domain else "",
            "short accuracy": f"{benchmark.policies[SHORT].accuracy:.1%}",
            "mean PPL": shown(perplexity.mean, ".2f"),
            "PPL when right": shown(perplexity.right.mean, ".2f"),
            "PPL when wrong": shown(perplexity.wrong.mean, ".2f"),
            "AUROC": shown(perplexity.auroc, ".2f"),
        }
        for name, benchmark in report.benchmarks.items()
        if (perplexity := benchmark.perplexity)
    ]
    return Table("PPL of short answers", rows)


def benchmark_table(report: Report) -> Table:
    """Predicted against measured, after Token Signature's Table 1."""
    rows = []
    for name, benchmark in report.benchmarks.items():
        row = {"benchmark": name, "n": f"{benchmark.n:,}"}
        if signature := benchmark.signature:
            row |= {
                "Instance SC": shown(signature.instance, "+.3f"),
                "Aggregated SC": shown(signature.aggregated, "+.3f"),
                "no signature": str(signature.undefined or ""),
                "predicted": prediction(benchmark).removeprefix("reasoning "),
            }
        if effect := benchmark.reasoning:
            row |= {
                "gain in points": points(effect.gain, effect.interval),
                "measured": finding(effect.interval).replace("has no significant effect", "not significant"),
                "z": f"{effect.z:+.2f}",
                "z-test p": f"{effect.z_p:.2g}",
                "McNemar p": f"{effect.mcnemar_p:.2g}",
                "Holm p": shown(effect.holm_p, ".2g") if len(report.benchmarks) > 1 else "",
            }
        rows.append(row)
    return Table("Does reasoning help?", rows)


def chain_table(chains: Chains) -> Table:
    counts = {"kept": chains.kept, **chains.rejected}
    rows = [{"fate": fate, "chains": f"{n:,}", "share": f"{n / chains.total:.1%}"} for fate, n in counts.items()]
    return Table(f"{chains.total:,} chains for {chains.questions:,} questions", rows, "kept")


def router_notes(report: Report) -> Iterator[str]:
    if not report.compares_modes:
        return
    for name, fitted in report.routers.items():
        for benchmark, router in fitted.items():
            sentences = [router.note, router.constant and f"It always takes the {router.constant} mode."]
            if any(sentences):
                subject = name if benchmark == ALL else f"{name} on {benchmark}"
                yield f"{subject}: {' '.join(filter(None, sentences))}"


def flat_rows(report: Report) -> list[dict[str, Any]]:
    """The figures as numbers, for a logger."""
    keys = {"accuracy", "tokens", "long_share", "difference", "saving", "unparsed", "cut_off"}
    return [
        {"benchmark": benchmark, "policy": name, **policy.model_dump(include=keys)}
        | dict(zip(("low", "high"), policy.interval, strict=True))
        for benchmark, section in report.sections.items()
        for name, policy in section.policies.items()
    ]
