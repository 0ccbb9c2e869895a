"""ECCoT's path, from bare questions to what the student is taught."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ..data.chains import Chain
from ..data.example import Example
from ..data.sources import SPLITS
from ..distill.checking import by_question, majority
from ..distill.rank import Ranking, select, truncate
from ..distill.reading import with_numbers
from ..distill.teacher import Teacher, chain_prompt
from ..distill.topics import Topics
from ..errors import InputError
from .config import Config
from .inputs import Inputs
from .lessons import teach
from .runner import Runner
from .scoring import score_chains
from .stages import tuned_model
from .teaching import compared, gather_chains, held_out_chains, teacher_of, unchained
from .topics import find_topics


@dataclass
class Distilled:
    ranking: Ranking = field(default_factory=lambda: Ranking([], []))
    topics: Topics | None = None
    encoders: list[Path] = field(default_factory=list)
    references: list[Chain] = field(default_factory=list)  # the teacher's chains for test questions
    labelled: list[str] = field(default_factory=list)  # splits with the teacher's answers, for lack of gold ones


def distil(runner: Runner, config: Config, inputs: Inputs) -> Distilled:
    """Topics, chains and their ranking."""
    recipe, distilled = config.distill.recipe, Distilled()
    chains = _ask_teacher(runner, config, inputs, distilled)
    if recipe.writer == "student":
        chains = _own_chains(runner, config, inputs)
    distilled.ranking = select(chains, recipe, config.rank, config.seed)
    if recipe.keeps == "ranked" and inputs.encoder:
        found = score_chains(runner, config, inputs.encoder, chains)
        distilled.ranking = truncate(distilled.ranking, found.chains, found.steps, config.rank)
        distilled.encoders = found.encoders
    return distilled


def _ask_teacher(runner: Runner, config: Config, inputs: Inputs, distilled: Distilled) -> list[Chain]:
    """All that the teacher does, so that its weights are freed before anything else is trained."""
    settings, splits = config.distill, inputs.splits
    teacher = teacher_of(runner, config, inputs.teacher) if config.teacher.name else None
    descriptions = {}
    if inputs.topic_encoder and (topics := find_topics(runner, config, inputs.topic_encoder, splits.train)):
        distilled.topics = topics
        if teacher and (asked := unchained(inputs, splits.train)):
            needed = [topics.all[index] for index in sorted({topics.of[e.key] for e in asked if e.key in topics.of})]
            for topic, text in zip(needed, teacher.explain([(t.words, t.typical) for t in needed]), strict=True):
                topic.description = text
            descriptions = {key: topics.all[index].description or "" for key, index in topics.of.items()}
    chains = gather_chains(config, inputs, teacher, descriptions) if settings.recipe.writer == "teacher" else []
    chains = _settle_kinds(config, inputs, chains)
    if config.trains:
        distilled.labelled = [split for split in ("calibration", "test") if _label(config, inputs, teacher, split)]
        references = held_out_chains(config, inputs, teacher, compared(config, splits.test), 1)
        distilled.references = [chain for chain in references if not chain.fault]
    return chains


def _settle_kinds(config: Config, inputs: Inputs, chains: list[Chain]) -> list[Chain]:
    if any(source.kind != "auto" or source.metric for source in (config.data, *config.data.sets.values())):
        return chains
    chains = with_numbers(chains)
    numeric = {chain.key: chain.example for chain in chains if chain.example.kind == "number"}
    for split in SPLITS:
        setattr(inputs.splits, split, [numeric.get(e.key, e) for e in getattr(inputs.splits, split)])
    return chains


def _label(config: Config, inputs: Inputs, teacher: Teacher | None, split: str) -> bool:
    """Give held-out questions without a gold answer their chains' majority one. Returns whether there were any."""
    bare = [question for question in getattr(inputs.splits, split) if not question.answers]
    chains = _settle_kinds(config, inputs, held_out_chains(config, inputs, teacher, bare, config.distill.samples))
    winners = {key: majority([chains[place] for place in places]) for key, places in by_question(chains).items()}
    answers = {key: (found[0].answer or "",) for key, found in winners.items() if found}
    questions: list[Example] = getattr(inputs.splits, split)
    kept = [replace(e, answers=e.answers or answers[e.key]) for e in questions if e.answers or e.key in answers]
    if not kept:
        raise InputError(f"The chains agree on no {split} question's answer. Give data.{split}=FILE with answers.")
    inputs.splits.counts[f"{split} rows dropped: no gold answer and no majority one"] = len(questions) - len(kept)
    setattr(inputs.splits, split, kept)
    return bool(bare)


def _own_chains(runner: Runner, config: Config, inputs: Inputs) -> list[Chain]:
    """Self-Knowledge: each round's student starts from the base model, and learns the last one's right chains."""
    assert inputs.source
    source = inputs.source
    for round_number in range(1, config.distill.rounds + 1):
        asked = [
            (e, chain_prompt(config.distill, e) if round_number == 1 else config.all_modes["long"].prompt(e))
            for e in inputs.splits.train
        ]
        chains = teacher_of(runner, config, source, is_student=True).write(asked, config.distill.samples)
        if round_number < config.distill.rounds:
            teach(config, inputs, select(chains, config.distill.recipe, config.rank, config.seed))
            source, _ = tuned_model(runner, config, inputs, inputs.source, lambda _: None)
    return chains
