"""Which topic description the teacher is given with each question.

A question keeps the one that it was first asked with. Its prompt then stays the same when the topics are fitted
again, and its chains come from the reply cache.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..data.example import Example
from ..grouping import grouped
from ..storage import digest, write_json
from .teacher import Teacher, chain_prompt
from .topics import Topics

Guidance = dict[tuple[str, str], str | None]  # by question


@dataclass(frozen=True)
class GuidanceLog:
    """One file a job. A job reads only the others', so that all its ranks find the same questions new."""

    folder: Path
    job: str
    writes: bool

    def read(self) -> dict[str, str | None]:
        earlier = [path for path in self.folder.glob("*.json") if path.stem != self.job]
        earlier.sort(key=lambda path: path.stat().st_mtime, reverse=True)  # the oldest has the last word
        return {name: told for path in earlier for name, told in json.loads(path.read_bytes()).items()}

    def add(self, entries: dict[str, str | None]) -> None:
        if self.writes and entries:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_json(self.folder / f"{self.job}.json", entries)


def guide(
    questions: Sequence[Example], topics: Topics | None, teacher: Teacher, log: GuidanceLog
) -> tuple[Guidance, Topics | None]:
    """Only the topics of new questions are explained. Each of the others shows what most of its questions were told."""
    names = {question.key: digest(chain_prompt(teacher.settings, question).hashed_form()) for question in questions}
    told = log.read()
    new = [question for question in questions if names[question.key] not in told]
    topics = topics and teacher.explain(topics, new)
    added = {
        names[question.key]: topics.all[topics.of[question.key]].description
        if topics and question.key in topics.of
        else None
        for question in new
    }
    log.add(added)
    guidance = {key: told.get(name, added.get(name)) for key, name in names.items()}
    return guidance, topics and _with_commonest_descriptions(topics, guidance)


def _with_commonest_descriptions(topics: Topics, guidance: Guidance) -> Topics:
    described = list(topics.all)
    for index, keys in grouped((key for key in topics.of if guidance.get(key)), topics.of.__getitem__).items():
        commonest = Counter(guidance[key] for key in keys).most_common(1)[0][0]
        described[index] = replace(described[index], description=described[index].description or commonest)
    return replace(topics, all=described)
