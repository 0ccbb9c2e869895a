"""Compare distilled students question by question, each in the mode that its method trains."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from ..arrays import Floats
from ..data.trials_file import read_trials
from . import seeds
from .overlap import OVERLAP
from .report import Record
from .runs import RunGroup
from .significance import holm


class StudentRow(Record):
    """The runs of one method, which differ only in their seed."""

    settings: dict[str, str]  # those that set it apart
    method: str
    mode: str
    chance: float | None
    n: int  # test questions
    steps: int
    kept: int | None  # chains
    training_tokens: float | None  # the mean over the seeds
    tokens: float  # of the student's reply
    accuracy: float
    by_seed: list[float]
    interval: list[float]
    reference: bool  # the others are compared with this one
    against: seeds.Difference | None = None  # from the reference, where both have the same test questions
    bleu4: float | None = None
    rouge1: float | None = None
    rouge2: float | None = None
    rougeL: float | None = None


def compare_students(groups: Sequence[RunGroup]) -> list[StudentRow]:
    """Each group against the first ECCoT one, or else the first.

    There are no rows where the seeds of a group were tested on different questions.
    """
    students = [[report.student for report in group.reports if report.student] for group in groups]
    graded = [_grades(group, own[0].mode) for group, own in zip(groups, students, strict=True)]
    if not all(questions for questions, _, _ in graded):
        return []
    reference = next((index for index, own in enumerate(students) if own[0].method == "eccot"), 0)
    reference_questions, _, reference_right = graded[reference]
    rows = []
    for index, (group, own, (questions, units, right)) in enumerate(zip(groups, students, graded, strict=True)):
        first = group.reports[0]
        trained_on = [report.training_tokens for report in group.reports if report.training_tokens]
        row = StudentRow(
            settings=group.settings,
            method=own[0].method,
            mode=own[0].mode,
            chance=own[0].chance,
            n=len(questions),
            steps=first.steps,
            kept=first.chains.kept if first.chains else None,
            training_tokens=fmean(trained_on) if trained_on else None,
            tokens=fmean(report.overall.policies[own[0].mode].tokens for report in group.reports if report.overall),
            accuracy=float(right.mean()),
            by_seed=right.mean(1).tolist(),
            interval=seeds.accuracy_interval(right, units),
            reference=index == reference,
        )
        overlaps = [student.overlap for student in own if student.overlap]
        if len(overlaps) == len(own):
            row = row.model_copy(update={name: fmean(overlap[name] for overlap in overlaps) for name in OVERLAP})
        if index != reference and questions == reference_questions:
            row.against = seeds.paired(right, reference_right, units)
        rows.append(row)
    differences = [row.against for row in rows if row.against]
    for difference, p in zip(differences, holm([difference.p for difference in differences]), strict=True):
        difference.holm_p = p
    return rows


def _grades(group: RunGroup, mode: str) -> tuple[list[object], list[str], Floats]:
    """The test questions if all seeds have the same, their units, and (seeds, questions) of 1 for right."""
    tested = [
        {(t.benchmark, t.id, t.question, t.gold): t for t in read_trials(folder / "trials.jsonl") if t.split == "test"}
        for folder in group.folders
    ]
    questions = sorted(tested[0], key=str) if all(seed.keys() == tested[0].keys() for seed in tested) else []
    right = np.array([[bool(seed[key].replies[mode].correct) for key in questions] for seed in tested], dtype=float)
    return list(questions), [tested[0][key].unit for key in questions], right
