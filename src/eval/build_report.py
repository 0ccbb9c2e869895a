"""Put a run's evidence together as its report."""

from collections.abc import Sequence

from ..data.chains import Chain
from ..data.modes import LONG
from ..data.trials import by_benchmark
from ..distill.reading import CUT_OFF
from ..distill.topics import Topics
from ..routing.ladder import LadderRouter
from ..routing.policy import RouterMethod
from ..routing.threshold_router import ThresholdRouter
from .chain_summary import chain_verdict, summarise_chains
from .comparison import ALL, RouterComparison
from .notes import shown_trials, trial_notes
from .report import FORMAT, FittedRouter, Report, Student, Verdict
from .student import student_verdict
from .summary import indicator_hits, perplexity_correlation, summarise
from .verdict import probe_verdict, routing_verdict


def report_routing(
    comparison: RouterComparison, method: RouterMethod | None, window: int, seed: int, student: Student | None = None
) -> Report:
    """`method` is the chosen one, whose limit on the loss the verdict goes by."""
    benchmarks, overall = summarise(comparison, window, seed)
    one_mode = student.mode if student and student.one_mode else None
    notes = list(comparison.notes)
    if comparison.router and ALL not in comparison.fitted[comparison.chosen or ""]:
        notes.append(f"Each benchmark has routers of its own here. The bundle holds {comparison.chosen}_pooled.")
    if overall.policies and overall.policies[LONG].prompt_tokens is None:
        notes.append("The trials lack `prompt_tokens`, so the cost leaves out the prompts.")
    for name, trials in by_benchmark(comparison.test).items():
        notes += trial_notes(name, trials, [one_mode] if one_mode else comparison.modes, window)
    report = Report(
        format=FORMAT,
        verdict=Verdict(pays=None, text="", details=[]),
        router=comparison.chosen,
        output_price=comparison.test[0].prices.output,
        recommended=comparison.recommended,
        benchmarks=benchmarks,
        overall=overall,
        routers=_fitted_routers(comparison),
        indicators=indicator_hits(list(benchmarks.values())),
        perplexity_correlation=perplexity_correlation(list(benchmarks.values())),
        notes=notes,
        examples=shown_trials(comparison),
    )
    if student and one_mode:
        report.verdict = student_verdict(student, overall)
    elif comparison.modes:
        report.verdict = routing_verdict(report, getattr(method, "max_loss", None) or 0)
    else:
        report.verdict = probe_verdict(benchmarks)
    if student:
        report.student = student
        for split in student.model_labelled:
            report.notes.append(
                f"The {split} questions have no gold answers, and are model-labelled with the teacher's majority."
            )
        if "test" in student.model_labelled:
            report.verdict.text += " (Right means agreeing with the teacher.)"
    return report


def report_chains(chains: Sequence[Chain], topics: Topics | None, routing: Report | None = None) -> Report:
    """The report of a run that only filters, or a student's `routing` report with its chains added."""
    summary = summarise_chains(chains, topics)
    verdict = chain_verdict(summary)
    if routing:
        report = routing.model_copy(deep=True)
        report.verdict.details.append(verdict.text)
    else:
        report = Report(format=FORMAT, verdict=verdict, router=None, benchmarks={}, routers={}, notes=[])
    report.chains = summary
    if (share := summary.rejected.get(CUT_OFF, 0) / max(1, summary.total)) > 0.1:
        report.notes.append(
            f"{share:.0%} of the teacher's replies were cut off, and are no chains. Raise teacher.max_tokens."
        )
    return report


def _fitted_routers(comparison: RouterComparison) -> dict[str, dict[str, FittedRouter]]:
    return {
        name: {
            benchmark: FittedRouter(**{field: getattr(router, field, None) for field in FittedRouter.model_fields})
            for benchmark, router in routers.items()
            if isinstance(router, ThresholdRouter | LadderRouter)
        }
        for name, routers in comparison.fitted.items()
    }
