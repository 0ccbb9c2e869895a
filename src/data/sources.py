"""Gather a run's question sets, from presets and files, into one `Splits`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from ..errors import InputError
from ..settings import default
from .answers import infer_kind, settle_answers
from .example import Example
from .images import ImageStore
from .questions import Layout, read_examples
from .splits import (
    EVALUATION_SHARE,
    Splits,
    detach_chains,
    distinguish_ids,
    group_split,
    merge_repeats,
    remove_overlap,
    sample,
    split_unit,
)
from .tables import Row, read_rows

SPLITS = ("train", "calibration", "test")
Share = Annotated[float, Field(gt=0, lt=1)]


class Files(Layout):
    train: Path | None = None
    calibration: Path | None = None
    test: Path | None = None

    def paths(self) -> dict[str, Path]:
        return {split: path.expanduser() for split in SPLITS if (path := getattr(self, split))}


class QuestionSet(Files):
    preset: str | None = None  # a module of data_prep
    options: dict[str, Any] = Field(default_factory=dict)  # arguments of its `load`
    note: str | None = None  # shown in the report

    @field_validator("preset")
    @classmethod
    def _known(cls, preset: str | None) -> str | None:
        if preset and not (preset.isidentifier() and find_spec(f"cotwise.data_prep.{preset}")):
            raise ValueError(f"there is no preset {preset!r}; `cotwise train --help` lists them")
        return preset


class DataSettings(Files):
    """`train`, `calibration` and `test` are the user's files; each replaces that split of the named `sets`."""

    name: str | None = None
    sets: dict[str, QuestionSet] = Field(default_factory=dict)
    pooled: tuple[str, ...] = ()  # sets whose splits are all evaluated, as if they were test
    out_of_domain: tuple[str, ...] = ()  # sets that are only tested: nothing is trained or calibrated on them
    ocr: bool = default("data.ocr")
    rationales: Path | None = None  # a run's chains.jsonl, whose kept chains become rationales
    root: Path | None = None
    seed: NonNegativeInt = default("data.seed")
    test_share: Share = default("data.test_share")
    calibration_share: Share | None = None  # 0.15 of train, or half of the evaluation set
    max_train: PositiveInt | None = None
    max_calibration: PositiveInt | None = None
    max_test: PositiveInt | None = None


def load_splits(
    data: DataSettings,
    training: bool,
    graded: bool = True,
    seen: Collection[str] = (),
    distills: bool = False,
    image_store: ImageStore | None = None,
) -> Splits:
    """Read and split every set. Without `graded` no split is carved, and no answers are needed.

    `seen` holds the identities of questions that the model was trained on before; they are left out.
    `distills` makes the questions bare, with their rationales in `given`; they too need no answers.
    """
    own = data.paths()
    splits = Splits()
    sets: list[tuple[str, QuestionSet]] = []
    if not all(split in own for split in ("train",) * training + ("test",) * (graded or not training)):
        sets += data.sets.items()
    if own:
        name = data.name or (own.get("test") or next(iter(own.values()))).stem
        sets.append((name, QuestionSet(**{key: getattr(data, key) for key in Files.model_fields})))
    if not sets:
        raise InputError(f"No questions given. Set data.{'train' if training else 'test'}=FILE or data=PRESET.")
    available = {name: _open(name, source, data.root) for name, source in sets}
    if len(available) < len(sets):
        raise InputError(f"Two sets are named {sets[-1][0]!r}. Name your files' set with data.name=NAME.")
    for name, source in sets:
        mine = bool(own) and name == sets[-1][0]
        rows = {split: found for split, found in available[name].items() if mine or split not in own}
        # A missing split is carved, unless the user's files or the presets beside them supply it.
        missing = {split for split in SPLITS if split not in rows and split not in own}
        if mine and len(sets) > 1:
            missing.discard("test")
        if not training and "test" in missing and "train" in rows:
            rows["test"] = rows.pop("train")
        if name in data.out_of_domain:  # its test split or, if it has none, all that it has
            tested = available[name].get("test") or next(iter(available[name].values()))
            rows, missing = {} if "test" in own and not mine else {"test": tested}, set()
        if not training and name not in data.pooled:
            rows.pop("train", None)
        if not graded:
            rows = {split: found for split, found in rows.items() if training or split != "calibration"}
            missing.clear()
        try:
            parts = _read(name, source, rows, graded and not distills, image_store)
        except InputError as error:  # a named set has its own layout settings
            advice = re.sub(
                r"data\.(?=columns|kind|first_choice)", "data." if mine else f"+data.sets.{name}.", str(error)
            )
            raise InputError(advice) from None
        if distills:
            parts = {split: detach_chains(part, splits) for split, part in parts.items()}
        if name in data.pooled:
            parts = {"test": [example for part in parts.values() for example in part]}
            missing |= {"calibration"} - own.keys() if graded else set()
        for split, part in parts.items() if seen else ():
            parts[split] = [example for example in part if example.identity not in seen]
            splits.counts[f"{split} rows dropped: the model was trained on them"] += len(part) - len(parts[split])
        _add(splits, parts, missing - parts.keys(), data, training)
    remove_overlap(splits)
    for split in SPLITS:
        limited = [
            sample([e for e in getattr(splits, split) if e.benchmark == name], getattr(data, f"max_{split}"), data.seed)
            for name, _ in sets
        ]
        setattr(splits, split, [example for part in limited for example in part])
        needed = {"train": training, "calibration": graded, "test": graded or not training}[split]
        if needed and not getattr(splits, split):
            raise _empty(split, splits)
    distinguish_ids(splits)
    return splits


def _empty(split: str, splits: Splits) -> InputError:
    left = [example for name in SPLITS for example in getattr(splits, name)]
    reasons = "".join(f" {count} {reason}." for reason, count in (+splits.counts).items())
    grouped = any(example.group for example in left)
    return InputError(
        f"The {split} split is empty, with {len(left)} usable rows in all.{reasons} Give data.{split}=FILE or more "
        "questions: each split needs one at the very least, and a report needs hundreds."
        + " Groups stay whole; if `group` is only a category, set data.columns.group=null."
        * grouped
    )


def _open(name: str, source: QuestionSet, root: Path | None) -> dict[str, tuple[str, Iterable[Row]]]:
    """Each split's name for messages and its rows, not yet read."""
    opened: dict[str, tuple[str, Iterable[Row]]] = {}
    if source.preset:
        if root and not root.expanduser().is_dir():
            raise InputError(f"data.root={root} is not a folder. Point it at the release's files.")
        try:
            release = import_module(f"cotwise.data_prep.{source.preset}").load(
                root and root.expanduser(), **source.options
            )
        except TypeError as error:
            raise InputError(f"data.sets.{name}.options: {error}. See docs/data.md.") from None
        for split, rows in release.items():
            opened[split] = (f"{name} ({split})", _preset_rows(f"{name} ({split})", rows, root))
    for split, path in source.paths().items():
        opened[split] = (str(path), read_rows(path, source.columns.question))
    if not opened:
        raise InputError(f"data.sets.{name} names no questions. Give it a preset, or train or test files.")
    return opened


def _preset_rows(label: str, rows: Iterable[Mapping[str, Any]], root: Path | None) -> Iterator[Row]:
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            yield f"{label}, record {number}", row
    except (OSError, EOFError, LookupError, ValueError, TypeError, SyntaxError) as error:
        remedy = f"Check the release under data.root={root}" if root else "To use a local copy, set data.root=FOLDER"
        problem = str(error) if isinstance(error, OSError) else f"record {number + 1} has another layout ({error!r})"
        raise InputError(f"Cannot read {label}: {problem[:300]}. {remedy}.") from None


def _read(
    name: str,
    source: QuestionSet,
    rows: Mapping[str, tuple[str, Iterable[Row]]],
    graded: bool,
    image_store: ImageStore | None,
) -> dict[str, list[Example]]:
    found = {split: read_examples(part, source, label, graded, image_store) for split, (label, part) in rows.items()}
    kind = "text" if source.metric else source.kind
    if kind == "auto":
        kind = infer_kind([item for part in found.values() for item in part])
    return {
        split: [replace(settle_answers(where, example, kind, source), benchmark=name) for where, example in part]
        for split, part in found.items()
    }


def _add(
    splits: Splits, parts: dict[str, list[Example]], missing: set[str], data: DataSettings, training: bool
) -> None:
    """Carve the set's missing splits and add it to the run's."""
    train = merge_repeats(parts.get("train", []), True, splits.counts)
    calibration = merge_repeats(parts.get("calibration", []), False, splits.counts)
    test = merge_repeats(parts.get("test", []), False, splits.counts)

    def hold_out(pool: list[Example], split: str, share: float) -> tuple[list[Example], list[Example]]:
        # Carving more than the limit and sampling it down spreads the split over more groups.
        limit = getattr(data, f"max_{split}") if not any(example.group for example in pool) else None
        carved, rest = group_split(pool, min(share * len(pool), limit or len(pool)), split_unit, (data.seed, split))
        return merge_repeats(carved, False, splits.counts), rest

    if "test" in missing:
        test, train = hold_out(train, "test", data.test_share)
    if "calibration" in missing and training:
        calibration, train = hold_out(train, "calibration", data.calibration_share or 0.15)
    elif "calibration" in missing:
        calibration, test = hold_out(test, "calibration", data.calibration_share or EVALUATION_SHARE)
    splits.train += train
    splits.calibration += calibration
    splits.test += test
