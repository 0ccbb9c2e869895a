"""The pipeline on one page. Each stage takes values and returns values; the long ones are cached by `job`."""

from collections.abc import Callable
from dataclasses import replace

from ..data.chains import Chain
from ..data.modes import LONG, PROBE, SHORT
from ..data.served import ServedKinds
from ..data.trials import Trial
from ..distill.collect import Distilled, collect_chains, label_held_out, reference_chains, settle_kinds, without_chains
from ..distill.context import FilterContext
from ..distill.filters import apply_filters
from ..distill.mrf_etm import find_topics
from ..distill.teacher import chain_prompt
from ..eval.comparison import add_transfer_router, compare_routers
from ..eval.reporting import report_chains, report_routing
from ..eval.student import summarise_student
from ..eval.trials import grade_logged, grade_trials, run_trials, without_failed
from ..models.reference import ModelRef
from .config import Config
from .inputs import Inputs
from .job import Job
from .results import Results


def experiment_of(config: Config) -> Callable[[Config, Inputs, Job], Results]:
    if config.only_filters:
        return filter_chains
    return train if config.trains else evaluate


def train(config: Config, inputs: Inputs, job: Job) -> Results:
    """Chains, a student, and its routers. Plain CAR is this with the rows' own rationales and the answer check."""
    distilled = distill(config, inputs, job)
    job.save_chains(distilled, inputs.modes[LONG])  # for a look while the student trains
    dataset = inputs.sft_dataset(config, distilled.splits, distilled.chains)
    model, history = job.finetune(inputs.student, dataset)
    results = evaluate(config, replace(inputs, model=model, splits=distilled.splits), job, distilled)
    return results.with_training(dataset, history)


def filter_chains(config: Config, inputs: Inputs, job: Job) -> Results:
    distilled = distill(config, inputs, job)
    job.save_chains(distilled, inputs.modes[LONG])
    return Results(report_chains(distilled.chains, distilled.topics), distilled.splits, distilled=distilled)


def evaluate(config: Config, inputs: Inputs, job: Job, distilled: Distilled | None = None) -> Results:
    """Ask every held-out question in every mode, fit the routers on calibration, and score all policies on test."""
    splits, served = inputs.splits, ServedKinds.of(inputs.splits)
    questions = [*splits.train, *splits.calibration, *splits.test]

    def graded_trials(model: ModelRef | None, **modes_by_split: tuple[str, ...]) -> list[Trial]:
        plan = {
            name: (getattr(splits, name), [inputs.modes[m] for m in modes]) for name, modes in modes_by_split.items()
        }
        trials = run_trials(job.mode_runner(model, inputs.prompts), plan, served)
        return grade_trials(trials, questions, served, inputs.grader)

    voters = {
        name: graded_trials(voter, calibration=(PROBE, SHORT, LONG), test=(PROBE,))
        if isinstance(voter, ModelRef)
        else voter
        for name, voter in inputs.voters.items()
    }
    if config.trials:
        trials = grade_logged(inputs.logged_trials, inputs.grader)
    else:
        trials = graded_trials(inputs.model, **config.trial_modes)
    trials, failed = without_failed(trials)

    chosen = (config.router.name, inputs.router) if inputs.router and not voters else None
    comparison = compare_routers(trials, chosen, config.window, config.per_benchmark, config.seed)
    if voters:
        comparison = add_transfer_router(comparison, voters, inputs.router, config.seed)

    student = None
    if distilled and config.distills:
        student = summarise_student(config.distill, comparison, distilled)
    report = report_routing(comparison, inputs.router, config.window, config.seed, student)
    if distilled and config.distills and distilled.chains:
        report = report_chains(distilled.chains, distilled.topics, report)
    return Results(report, splits, trials, failed, comparison.router, inputs.model, distilled)


def distill(config: Config, inputs: Inputs, job: Job) -> Distilled:
    """ECCoT: topics, the teacher's chains, and the filters. Without a teacher, the chains are the rows' rationales."""
    splits, settings, topics = inputs.splits, config.distill, None
    teacher = job.teacher(inputs.teacher) if config.teacher.name else None
    if inputs.topic_encoder:
        topics = find_topics(splits.train, inputs.topic_encoder, config.topics, job.compute, settings.seed)
    if topics and teacher:
        topics = teacher.explain(topics, without_chains(splits, splits.train))
    if settings.definition.writer == "student":
        chains = _students_own_chains(config, inputs, job)
    else:
        chains = collect_chains(splits, settings, teacher, topics)
    if config.infers_kinds:
        questions, chains = settle_kinds(splits.train, chains)
        splits = replace(splits, train=questions)
    context = FilterContext(config.seed, inputs.grader, teacher, job.compute if job.ranks else None)
    chains = apply_filters(chains, inputs.filters, context)
    if not (config.distills and config.trains):
        return Distilled(splits, chains, topics)
    splits, model_labelled = label_held_out(splits, settings, teacher, config.infers_kinds)
    return Distilled(
        splits, chains, topics, reference_chains(splits, settings, teacher, config.data.seed), model_labelled
    )


def _students_own_chains(config: Config, inputs: Inputs, job: Job) -> list[Chain]:
    """Self-Knowledge: each round's student starts from the base model, and learns the last one's kept chains."""
    splits, settings = inputs.splits, config.distill
    asked = [(question, chain_prompt(settings, question)) for question in splits.train]
    chains = job.teacher(inputs.student, is_student=True).write(asked, settings.samples)
    for _ in range(settings.rounds - 1):
        context = FilterContext(config.seed, inputs.grader, compute=job.compute)
        dataset = inputs.sft_dataset(config, splits, apply_filters(chains, inputs.filters, context))
        model, _ = job.finetune(inputs.student, dataset, logged=False)
        asked = [(question, inputs.modes[LONG].prompt(question)) for question in splits.train]
        chains = job.teacher(model, is_student=True).write(asked, settings.samples)
    return chains
