"""One run, from the questions to the report and the bundle."""

import json
import shutil
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import yaml

from ..data.trials import write_trials
from ..distill.export import write_chains
from ..models.reference import ModelRef
from ..report.page import report_page
from ..report.plots import draw_plots
from ..report.summary import Figures
from ..report.tables import flat_rows
from ..report.terminal import print_report
from ..routing.contest import Contest, enter_vote, hold_contest
from ..routing.methods import NoRouter, Signature
from ..routing.router import Router
from ..routing.scorers import PerplexityScorer
from ..serve.bundle import Base, Manifest, write_bundle
from ..storage import digest, write_json, write_text
from ..trainers.ranks import launch
from ..trainers.tracking import Tracker
from .config import Config
from .distillation import Distilled, distil
from .inputs import Inputs, gather
from .lessons import teach, teach_rationales
from .memory import check_models
from .preview import preview
from .reporting import Evidence, build_report
from .run_folder import check_free, claimed
from .runner import Runner
from .stages import VERSIONS, History, Log, run_trials, tuned_model


def run_experiment(config: Config, in_sweep: bool = False) -> Path | None:
    """Returns the run folder on the rank that wrote it. In a sweep, `run_dir` is the parent of all run folders."""
    inputs = gather(config)
    if config.trains and not config.distills:
        teach_rationales(config, inputs)
    if config.dry_run:
        preview(config, inputs)
        return None
    run_id = digest(version("cotwise"), VERSIONS, config.hashed_settings(), inputs.contents)
    folder = (config.run_dir or Path("runs")).expanduser()
    if in_sweep or not config.run_dir:
        folder /= f"{config.name}-{run_id[:8]}"
    check_free(folder, run_id)
    finished = (folder / "report.json").exists  # then nothing is made anew: the bundle stays the one reported on
    if config.distills and not finished():  # before the teacher is paid for
        check_models(config, inputs)
    runner = Runner(config.cache_dir.expanduser().resolve(), launch(config.trainer))
    if runner.ranks.rank > 0:
        with runner.failing_together():
            if not finished():
                _collect(runner, config, inputs, lambda _: None, None)
        return None
    with runner.failing_together(), claimed(folder, run_id, config.paths()):
        settings = config.model_dump(mode="json")
        write_text(folder / "config.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        with Tracker(config.logger, folder, run_id, settings) as tracker:
            if finished():
                print(f"{folder} is finished already.", file=sys.stderr)
                report = json.loads((folder / "report.json").read_bytes())
                for record in report["training"]:
                    tracker.log(record)
            else:
                report = _results(runner, config, inputs, tracker.log, folder, run_id)
            plots = draw_plots(report)
            write_text(folder / "report.html", report_page(report, plots))
            write_json(folder / "report.json", report)  # last: it marks the run as finished
            tracker.results(max((int(r["step"]) for r in report["training"]), default=0), flat_rows(report), plots)
    print_report(report)
    results = {"Report": "report.html", "Chains": "chains.jsonl", "Kept chains": "kept.jsonl", "Bundle": "bundle"}
    print("", *(f"{title}: {folder / name}" for title, name in results.items() if (folder / name).exists()), sep="\n")
    return folder


def _results(runner: Runner, config: Config, inputs: Inputs, log: Log, folder: Path, run_id: str) -> Figures:
    """Write the trials and the bundle, and return the report."""
    evidence = _collect(runner, config, inputs, log, folder)
    contest = None if config.only_filters else _contest(config, evidence)
    report = build_report(config, inputs, evidence, contest) | {"run": run_id}
    if contest:
        write_trials(folder / "trials.jsonl", evidence.trials)
    if router := contest and (contest.router or _taught_mode(config)):
        trained = inputs.seen | {example.identity for example in inputs.splits.train}
        write_bundle(
            folder / "bundle", router, _manifest(config, inputs, evidence.source), evidence.source, trained, report
        )
    return report


def _collect(runner: Runner, config: Config, inputs: Inputs, log: Log, folder: Path | None) -> Evidence:
    """The stages that every rank takes part in. Chains go to `folder` at once, for a look while the student trains."""
    source, history, splits = inputs.source, History(), inputs.splits
    distilled = distil(runner, config, inputs) if config.distills else None
    if distilled and distilled.ranking.chains and folder:
        _save_chains(folder, distilled, config)
    if config.only_filters:
        return Evidence(None, history, [], {}, distilled)
    if distilled:
        teach(config, inputs, distilled.ranking)
    if source and config.trains:
        source, history = tuned_model(runner, config, inputs, source, log)
    every: tuple[str, ...] = ("probe", "short", "long")
    ballot = {"calibration": (splits.calibration, every), "test": (splits.test, every[:1])}
    voters = {
        name: run_trials(runner, config, voter, ballot) if isinstance(voter, ModelRef) else voter
        for name, voter in inputs.voters.items()
    }
    plan = {
        "train": (splits.train if config.fits_on_train else [], every[1:2]),
        "calibration": ([] if voters else splits.calibration, config.modes),  # the voters calibrate for this model
        "test": (splits.test, config.modes),
    }
    trials = inputs.trials if config.trials else run_trials(runner, config, source, plan)
    return Evidence(source, history, trials, voters, distilled)


def _save_chains(folder: Path, distilled: Distilled, config: Config) -> None:
    write_chains(folder, distilled.ranking, distilled.topics.of if distilled.topics else {}, config.all_modes["long"])
    for fold, encoder in enumerate(distilled.encoders):
        shutil.copytree(encoder, folder / "csbert" / str(fold), dirs_exist_ok=True)


def _taught_mode(config: Config) -> Router | None:
    """A student without a router still gets a bundle, which always answers in the mode that it was taught."""
    if not config.distills:
        return None
    return Router(name="none", scorer=PerplexityScorer(with_end=True), constant=config.distill.recipe.mode)


def _contest(config: Config, evidence: Evidence) -> Contest:
    chosen = NoRouter() if evidence.voters else config.router
    contest = hold_contest(evidence.trials, chosen, config.window, config.per_benchmark, config.seed)
    if evidence.voters and isinstance(config.router, Signature):
        enter_vote(contest, evidence.voters, config.router, config.seed)
    return contest


def _manifest(config: Config, inputs: Inputs, source: ModelRef | None) -> Manifest | None:
    if config.trials:
        return None
    base = inputs.source
    kinds = Counter(example.kind for example in inputs.splits.calibration if not example.choices)
    return Manifest(
        holds="server" if not source else "adapter" if source.adapter else "model" if config.trains else "name",
        model=base.name if base else config.model.name or "",
        revision=base.revision if base else config.model.revision,
        base=Base(fingerprint=source.fingerprint, contents=source.contents()) if source and source.revision else None,
        prompts=config.prompts,
        limits=config.limits,
        sampling=config.sampling,
        seed=config.seed,
        vision=bool(source and source.vision),
        bits=config.model.bits,
        columns=config.data.columns,
        float32=config.trainer.precision == "32-true",
        kind=next(iter(kinds)) if len(kinds) == 1 else "text",
    )
