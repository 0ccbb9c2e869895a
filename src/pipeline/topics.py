"""The topic stage: MRF-ETM on the training questions, never on their answers."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.chains import subject
from ..data.example import Example
from ..distill.teacher import TYPICAL_QUESTIONS
from ..distill.topics import Topic, Topics
from ..eval.coherence import diversity, npmi
from ..models.csbert import load_encoder
from ..models.mrf_etm import count_words
from ..models.reference import ModelRef
from ..storage import digest, write_json
from ..trainers.mrf_etm import fit_topics
from .config import Config
from .runner import Runner
from .stages import VERSIONS

_QUESTIONS_A_TOPIC = 10  # at the least: a small set gets fewer topics


def find_topics(runner: Runner, config: Config, encoder: ModelRef, questions: Sequence[Example]) -> Topics | None:
    """None where the questions are too few, or share too few words, for two topics."""
    settings, texts = config.topics, [subject(question) for question in questions]

    def work(out: Path) -> None:
        vocabulary, counts = count_words(texts, settings.vocabulary)
        count = min(settings.count, len(texts) // _QUESTIONS_A_TOPIC, len(vocabulary) // 2)
        if count < 2:
            return write_json(out / "topics.json", None)
        print(f"Topics: fitting {count} on {len(texts):,} questions and {len(vocabulary):,} words", file=sys.stderr)
        model, progress = load_encoder(encoder, runner.ranks.device), config.trainer.enable_progress_bar
        fitting = settings.model_copy(update={"count": count})
        beta, theta = fit_topics(vocabulary, counts, model, fitting, config.distill.seed, progress)
        top = np.argsort(-beta, axis=1, kind="stable")[:, : settings.words]
        assigned = np.where(counts.getnnz(1) > 0, theta.argmax(1), -1)
        topics = []
        for index, (words, coherence) in enumerate(zip(top, npmi(top, counts), strict=True)):
            members = np.flatnonzero(assigned == index)
            typical = members[np.argsort(-theta[members, index], kind="stable")[:TYPICAL_QUESTIONS]]
            said = [vocabulary[word] for word in words]
            topics.append(Topic(said, float(coherence), len(members), [questions[row].question for row in typical]))
        write_json(out / "topics.json", {"all": topics, "diversity": diversity(top), "of": assigned.tolist()})

    causes = (encoder.identity, digest(texts), settings.model_dump(exclude={"encoder"}), config.distill.seed)
    folder = runner.run("topics", (VERSIONS["topics"], causes), work, alone=True)
    if not (stored := json.loads((folder / "topics.json").read_bytes())):
        return None
    of = {question.key: index for question, index in zip(questions, stored["of"], strict=True) if index >= 0}
    return Topics([Topic(**topic) for topic in stored["all"]], stored["diversity"], of)
