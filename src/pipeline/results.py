"""What an experiment gives, and the report and the bundle that are made of it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..data.served import ServedKinds, served_system
from ..data.settings import SPLITS
from ..data.splits import Splits
from ..data.trials import Trial, write_trials
from ..distill.collect import Distilled
from ..distill.dataset import SFTDataset, rationale_counts
from ..distill.rank import Rank
from ..eval.notes import data_notes, distillation_notes, training_notes
from ..eval.report import Report
from ..generation.redaction import redact
from ..models.reference import ModelRef
from ..routing.policy import Router
from ..routing.threshold_router import ThresholdRouter
from ..serve.bundle import Base, Manifest, write_bundle
from .config import Config
from .inputs import Inputs
from .job import History, Job


@dataclass(frozen=True)
class Results:
    report: Report  # its figures and verdict. `describe` adds what was run
    splits: Splits
    trials: list[Trial] = field(default_factory=list)
    failed: list[Trial] = field(default_factory=list)  # left out, as a server refused them
    router: Router | None = None
    model: ModelRef | None = None  # the one that was evaluated
    distilled: Distilled | None = None
    dataset: SFTDataset | None = None
    history: History = field(default_factory=list)

    def with_training(self, dataset: SFTDataset, history: History) -> "Results":
        return replace(self, dataset=dataset, history=history)


def describe(results: Results, config: Config, inputs: Inputs, job: Job, run_id: str) -> Report:
    report, splits, distilled = results.report.model_copy(deep=True), results.splits, results.distilled
    sizes = Counter(trial.split for trial in inputs.logged_trials) or {
        name: len(getattr(splits, name)) for name in SPLITS
    }
    counts = Counter({f"{name} rows": sizes[name] for name in SPLITS}) + splits.counts
    counts.update(f"{trial.split} rows dropped: the server refused them, or sent no reply" for trial in results.failed)
    if results.dataset and distilled:
        counts += results.dataset.counts + (Counter() if config.distills else rationale_counts(distilled.chains))
    report.run, report.seed, report.counts, report.training = run_id, config.seed, dict(counts), results.history
    report.settings = redact(config.hashed_settings())
    report.model = config.trials.name if config.trials else inputs.model.name if inputs.model else config.model.name
    metrics = {example.benchmark: example.metric for example in splits.test}
    for name, benchmark in report.benchmarks.items():
        benchmark.metric, benchmark.out_of_domain = metrics.get(name), name in config.data.out_of_domain
    notes = [source.note for name, source in config.data.sets.items() if source.note and name in report.benchmarks]
    notes += data_notes(counts, "train" if config.only_filters else "test", results.failed)
    if results.dataset:
        notes += training_notes(results.dataset, report.steps, config.distills)
    if distilled:
        trains_encoder = any(isinstance(own, Rank) and own.trains_encoder for own in inputs.filters)
        notes += distillation_notes(distilled, bool(inputs.topic_encoder), trains_encoder)
    report.notes = [*notes, *job.notes(), *report.notes]
    report.columns = splits.notes
    return report


def save_results(folder: Path, results: Results, report: Report, config: Config, inputs: Inputs, job: Job) -> None:
    if results.trials:
        write_trials(folder / "trials.jsonl", results.trials)
    router = results.router
    if not router and report.student:  # its bundle always answers in the mode that it was taught
        router = ThresholdRouter.fixed(report.student.mode)
    if not router:
        return
    model, base, manifest = results.model, inputs.model, None
    if not config.trials:
        holds = "server" if not model else "adapter" if model.adapter else "model" if config.trains else "name"
        manifest = Manifest(
            holds=holds,
            model=base.name if base else config.model.name or "",
            revision=base.revision if base else config.model.revision,
            base=Base(fingerprint=model.fingerprint, contents=model.contents()) if model and model.revision else None,
            prompts=redact(inputs.prompts.model_dump())
            | {"system": served_system(results.splits, inputs.prompts.system)},
            limits=config.limits,
            sampling=config.sampling,
            seed=config.seed,
            vision=bool(model and model.vision),
            bits=config.model.bits,
            columns=config.data.columns,
            float32=bool(model) and job.compute.precision == "32-true",
            **dict(ServedKinds.of(results.splits)),
            server={}
            if model
            else redact(config.model.reply_settings()) | {"allow_thinking": config.model.allow_thinking},
        )
    trained = inputs.seen | {own for e in results.splits.train for own in (e.identity, e.identity_without_system)}
    write_bundle(folder / "bundle", router, manifest, model, trained, report.stored())
