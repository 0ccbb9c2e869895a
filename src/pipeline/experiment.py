"""One run, from the questions to the report and the bundle."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import yaml

from ..data.prompts import Mode
from ..data.trials import Trial, write_trials
from ..models.source import Source
from ..report.page import report_page
from ..report.plots import draw_plots
from ..report.summary import Figures, summarise
from ..report.tables import flat_rows
from ..report.terminal import print_report
from ..report.verdict import verdict
from ..routing.contest import Contest, enter_vote, hold_contest
from ..routing.methods import NoRouter, Signature
from ..serve.bundle import Manifest, write_bundle
from ..storage import digest, write_json, write_text
from ..trainers.ranks import launch
from ..trainers.tracking import Tracker
from .config import Config
from .inputs import Inputs, gather
from .preview import preview
from .run_folder import check_free, claimed
from .runner import Runner
from .stages import VERSIONS, History, run_trials, tuned_model


@dataclass(frozen=True)
class Evidence:
    source: Source | None
    history: History
    trials: list[Trial]
    voters: dict[str, list[Trial]]


def run_experiment(config: Config, in_sweep: bool = False) -> Path | None:
    """Returns the run folder on the rank that wrote it. In a sweep, `run_dir` is the parent of all run folders."""
    inputs = gather(config)
    if config.dry_run:
        preview(config, inputs)
        return None
    run_id = digest(version("cotwise"), VERSIONS, config.effects(), inputs.contents)
    folder = (config.run_dir or Path("runs")).expanduser()
    if in_sweep or not config.run_dir:
        folder /= f"{config.name}-{run_id[:8]}"
    check_free(folder, run_id)
    runner = Runner(config.cache_dir.expanduser().resolve(), launch(config.trainer))
    if runner.ranks.rank > 0:
        _collect(runner, config, inputs, lambda _: None)
        return None
    with claimed(folder, run_id):
        settings = config.model_dump(mode="json")
        write_text(folder / "config.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        with Tracker(config.logger, folder, run_id, settings) as tracker:
            evidence = _collect(runner, config, inputs, tracker.log)
            write_trials(folder / "trials.jsonl", evidence.trials)
            contest = _contest(config, evidence)
            report = _report(config, inputs, evidence, contest) | {"run": run_id}
            plots = draw_plots(report)
            if contest.router and not ((folder / "report.json").exists() and (folder / "bundle").exists()):
                manifest = _manifest(config, inputs, evidence.source)
                trained = inputs.seen | {example.identity for example in inputs.splits.train}
                write_bundle(folder / "bundle", contest.router, manifest, evidence.source, trained)
            write_text(folder / "report.html", report_page(report, plots))
            write_json(folder / "report.json", report)  # last: it marks the run as finished
            tracker.results(int(evidence.history[-1]["step"]) if evidence.history else 0, flat_rows(report), plots)
    print_report(report)
    print(f"\nReport: {folder / 'report.html'}" + (f"\nBundle: {folder / 'bundle'}" if contest.router else ""))
    return folder


def _collect(runner: Runner, config: Config, inputs: Inputs, log: Callable[[dict[str, float]], None]) -> Evidence:
    """The stages that every rank takes part in."""
    source, history, splits = inputs.source, History(), inputs.splits
    if source and config.trains:
        source, history = tuned_model(runner, config, inputs, source, log)
    every: tuple[Mode, ...] = ("probe", "short", "long")
    ballot = {"calibration": (splits.calibration, every), "test": (splits.test, every[:1])}
    voters = {
        name: run_trials(runner, config, voter, ballot) if isinstance(voter, Source) else voter
        for name, voter in inputs.voters.items()
    }
    plan = {
        "train": (splits.train if config.fits_on_train else [], every[1:2]),
        "calibration": ([] if voters else splits.calibration, config.modes),  # the voters calibrate for this model
        "test": (splits.test, config.modes),
    }
    return Evidence(
        source, history, inputs.trials if config.trials else run_trials(runner, config, source, plan), voters
    )


def _contest(config: Config, evidence: Evidence) -> Contest:
    chosen = NoRouter() if evidence.voters else config.router
    contest = hold_contest(evidence.trials, chosen, config.window, config.per_benchmark, config.seed)
    if evidence.voters and isinstance(config.router, Signature):
        enter_vote(contest, evidence.voters, config.router, config.seed)
    return contest


def _report(config: Config, inputs: Inputs, evidence: Evidence, contest: Contest) -> Figures:
    report = summarise(contest, config.window, config.seed)
    notes = [source.note for name, source in config.data.sets.items() if source.note and name in report["benchmarks"]]
    notes += [
        f"{count:,} {reason}." for reason, count in inputs.counts().items() if reason.startswith("test rows dropped")
    ]
    if inputs.train and all(len(tree.branches) == 1 for tree in inputs.train):
        notes.append("No train row has a rationale, so the long mode was not trained. Add a `rationale` column.")
    if config.per_benchmark and contest.router:
        notes.append(f"Each benchmark has routers of its own here. The bundle holds {contest.chosen}_pooled.")
    model = inputs.source.name if inputs.source else config.model.name
    return report | {
        "verdict": verdict(report, getattr(config.router, "max_loss", None), getattr(config.router, "budget", None)),
        "notes": notes + report["notes"],
        "model": config.trials.name if config.trials else model,
        "seed": config.seed,
        "counts": inputs.counts(),
        "training": evidence.history,
        "settings": config.effects(),
    }


def _manifest(config: Config, inputs: Inputs, source: Source | None) -> Manifest | None:
    if config.trials:
        return None
    base = inputs.source
    kinds = Counter(example.kind for example in inputs.splits.calibration if not example.choices)
    return Manifest(
        holds="server" if not source else "adapter" if source.adapter else "model" if config.trains else "name",
        model=base.name if base else config.model.name or "",
        revision=base.revision if base else config.model.revision,
        prompts=config.prompts,
        limits=config.limits,
        sampling=config.sampling,
        seed=config.seed,
        float32=config.trainer.precision == "32-true",
        kind=next(iter(kinds)) if len(kinds) == 1 else "text",
    )
