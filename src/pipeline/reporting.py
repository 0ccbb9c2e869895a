"""Put a run's evidence together as report.json."""

from dataclasses import dataclass

from ..data.splits import CONFLICTS
from ..data.trees import TOO_LONG
from ..data.trials import Trial
from ..distill.reading import CUT_OFF
from ..models.reference import ModelRef
from ..report.chains import chain_figures, chain_verdict
from ..report.student import student_figures, student_verdict
from ..report.summary import FORMAT, Figures, summarise
from ..report.verdict import verdict
from ..routing.contest import Contest
from .config import Config
from .distillation import Distilled
from .inputs import Inputs
from .stages import History

_FEW_STEPS = 50


@dataclass(frozen=True)
class Evidence:
    source: ModelRef | None
    history: History
    trials: list[Trial]
    voters: dict[str, list[Trial]]
    distilled: Distilled | None


def build_report(config: Config, inputs: Inputs, evidence: Evidence, contest: Contest | None) -> Figures:
    """A run that stops after the rank stage has no contest."""
    report: Figures = {"format": FORMAT, "router": None, "benchmarks": {}, "routers": {}, "notes": []}
    if contest:
        report = summarise(contest, config.window, config.seed)
        targets = (getattr(config.router, name, None) for name in ("max_loss", "budget"))
        report["verdict"] = verdict(report, *targets)
        metrics = {example.benchmark: example.metric for example in inputs.splits.test}
        for name, figures in report["benchmarks"].items():
            figures |= {"metric": metrics.get(name), "out_of_domain": name in config.data.out_of_domain}
    report["notes"] = _notes(config, inputs, report, contest, evidence.history) + report["notes"]
    if evidence.distilled:
        _add_distillation(report, config, inputs, evidence.distilled, contest)
    model = inputs.source.name if inputs.source else config.model.name
    return report | {
        "model": config.trials.name if config.trials else model,
        "seed": config.seed,
        "counts": inputs.counts(),
        "training": evidence.history,
        "settings": config.hashed_settings(),
    }


def _notes(config: Config, inputs: Inputs, report: Figures, contest: Contest | None, history: History) -> list[str]:
    notes = [source.note for name, source in config.data.sets.items() if source.note and name in report["benchmarks"]]
    stressed = (f"{'train' if config.only_filters else 'test'} rows dropped", "test rows whose context", CONFLICTS)
    notes += [f"{count:,} {reason}." for reason, count in inputs.counts().items() if reason.startswith(stressed)]
    if not config.distills and inputs.train and all(len(tree.branches) == 1 for tree in inputs.train):
        notes.append(
            "No train row has a rationale, so the long mode was not trained. Add a `rationale` column, or a teacher."
        )
    if 0 < (steps := max((int(record["step"]) for record in history), default=0)) < _FEW_STEPS:
        notes.append(
            f"Training took only {steps} optimizer steps, so wrong or rambling replies may mean an undertrained model. "
            "Add rows, or raise trainer.max_epochs or optimizer.lr."
        )
    if config.per_benchmark and contest and contest.router:
        notes.append(f"Each benchmark has routers of its own here. The bundle holds {contest.chosen}_pooled.")
    return notes


def _add_distillation(
    report: Figures, config: Config, inputs: Inputs, distilled: Distilled, contest: Contest | None
) -> None:
    recipe, notes = config.distill.recipe, report["notes"]
    if contest:
        options = [len(example.choices) for example in inputs.splits.test]
        figures = student_figures(contest.test, distilled.references, recipe.mode, options)
        report["student"] = {"method": config.distill.method, "model_labelled": distilled.labelled} | figures
        if not (contest.router or (config.distill.short_targets and recipe.writer)):
            report["student"]["one_mode"] = True
            report["verdict"] = student_verdict(report)
            untaught = "short" if recipe.writer else "long"
            notes[:] = [note for note in notes if f" {untaught} replies " not in note]
    if "test" in distilled.labelled:
        report["verdict"]["text"] += " (Right means agreeing with the teacher.)"
    for split in distilled.labelled:
        notes.append(f"The {split} questions have no gold answers, and are model-labelled with the teacher's majority.")
    if distilled.ranking.chains:
        report["chains"] = chains = chain_figures(distilled.ranking, distilled.topics)
        summary = chain_verdict(chains)
        report.setdefault("verdict", summary)
        if contest:
            report["verdict"]["details"].append(summary["text"])
        if (share := chains["rejected"].get(CUT_OFF, 0) / chains["total"]) > 0.1:
            notes.append(
                f"{share:.0%} of the teacher's replies were cut off, and are no chains. Raise teacher.max_tokens."
            )
        if dropped := inputs.splits.counts[TOO_LONG]:
            notes.append(f"{dropped:,} kept chains are longer than limits.long, and were not trained on. Raise it.")
    if inputs.topic_encoder and not distilled.topics:
        notes.append("The questions are too few, or share too few words, to have topics. None were used.")
    if recipe.keeps == "ranked" and recipe.trains_encoder and config.csbert.epochs and not distilled.encoders:
        notes.append("Too few questions have a chain that passes the answer check, so CSBert was not trained.")
