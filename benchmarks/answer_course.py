"""Does the course of the answer's probability tell sound chains from those with a wrong step?

python benchmarks/answer_course.py DATA development MODEL   # ProcessBench's `gsm8k`, and half of its `math`
python benchmarks/answer_course.py DATA test MODEL --judge  # the other half

After each step of a right-answer chain, the model is given an exit's cue. The probability of the chain's own answer
there is one point of the course. Each summary of the course is turned so that a sound chain should score higher.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import torch
from chain_scores import each_signal, score
from labelled_chains import processbench, table

from cotwise.data.chains import Chain
from cotwise.data.chat.tokens import Chat
from cotwise.data.prompts import Prompt
from cotwise.data.splits.splits import folds
from cotwise.data_prep.release import Release, parse, read
from cotwise.distill.checking import WRONG
from cotwise.distill.filters.signals import measure
from cotwise.distill.teacher.judge import Judge
from cotwise.generation.local.generator import LocalGenerator
from cotwise.generation.local.kv_cache import Extent
from cotwise.generation.local.loading import load_for_generation
from cotwise.generation.local.runner import ModelRunner, Piece
from cotwise.generation.local.settings import GenerationSettings
from cotwise.models.hardware import pick_device, pick_precision
from cotwise.models.reference import find_model
from cotwise.settings import defaults_of

SUMMARIES: dict[str, Callable[[Any], float]] = {  # of the log-probabilities, from before the first step to the last
    "before any step": lambda course: course[0],
    "before the last step": lambda course: course[-2],
    "after the last step": lambda course: course[-1],
    "mean": lambda course: course.mean(),
    "mean probability": lambda course: np.exp(course).mean(),
    "lowest": lambda course: course.min(),
    "largest fall": lambda course: np.diff(course).min(),
    "all falls": lambda course: np.diff(course).clip(max=0).sum(),
    "largest leap": lambda course: -np.diff(course).max(),
}


@dataclass
class Reading:
    """What the engine's runner needs of a sequence."""

    tokens: list[int]
    extent: Extent = field(default_factory=Extent)
    embeddings: None = None

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.extent.filled


@torch.inference_mode()
def course_of(chain: Chain, steps: Sequence[str], runner: ModelRunner, chat: Chat) -> Any:
    """Return the log-probability of the chain's answer before its first step, and after each. No step is read twice."""

    def ids(text: str) -> list[int]:
        return list(chat.tokenizer.encode(text, add_special_tokens=False))

    cue = defaults_of("prompts.exit")
    stated = ids(cue + (chain.answer or ""))
    begun = len(commonprefix([ids(cue), stated[:-1]]))  # the cue's last token may merge with the answer's first
    parts = [chat.prompt(Prompt.of(chain.example.question)), *(ids(step + "\n\n") for step in steps)]
    room = sum(map(len, parts)) + len(stated)
    if room > runner.cache.capacity:
        runner.grow_cache(room)
    reading = Reading([])
    course = []
    for part in parts:
        reading.tokens += part + stated[:begun]
        logits = runner.run([Piece(reading, reading.unread, guesses=stated[begun:-1])])
        course.append(logits.float().log_softmax(1)[range(len(logits)), stated[begun:]].sum().item())
        del reading.tokens[-begun:]
        reading.extent.filled = len(reading.tokens)
    return np.array(course)


def sample(root: Path, name: str, part: str, most_sound: int) -> tuple[list[Chain], Any, dict[str, Any]]:
    """Return a part's right-answer chains, which of them are sound, and the scores that need no model."""
    chains, right, sound = processbench(root, name)
    signals = measure(chains)
    refitted = score(chains, signals, [None if one else WRONG for one in right])
    scores = {"length": each_signal(signals)["length"], "the score": refitted}
    held_out = np.array(folds([chain.example.question for chain in chains], 0, 2), dtype=bool) & (name == "math")
    usable = right & [bool(chain.answer) and not chain.fault for chain in chains] & (held_out == (part == "test"))
    order = np.random.default_rng(0).permutation(np.flatnonzero(usable))
    rows = np.r_[order[~sound[order]], order[sound[order]][:most_sound]]
    return [chains[row] for row in rows], sound[rows], {label: values[rows] for label, values in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("part", choices=["development", "test"])
    parser.add_argument("model")
    parser.add_argument("--bits", type=int, choices=[8])
    parser.add_argument("--sound", type=int, default=1000, help="the most sound chains of a set, beside all others")
    parser.add_argument("--summary", choices=SUMMARIES, help="the one to give: that chosen in development")
    parser.add_argument("--judge", action="store_true", help="also ask the model whether each chain is sound")
    arguments = parser.parse_args()
    source = replace(find_model(arguments.model), bits=arguments.bits)
    device = pick_device()
    model = load_for_generation(source, pick_precision(device), device)
    chat = source.chat()
    runner = ModelRunner(model, 1, GenerationSettings())
    judge = Judge(LocalGenerator(model, chat), defaults_of("distill.prompts.judge"), fits=lambda _: True)
    for name in ["math"] if arguments.part == "test" else ["math", "gsm8k"]:
        records = parse(read(Release(arguments.root, "processbench").path(f"{name}.jsonl")))
        steps = {record["id"]: record["steps"] for record in records}
        chains, sound, scores = sample(arguments.root, name, arguments.part, arguments.sound)
        courses = [course_of(chain, steps[chain.id], runner, chat) for chain in chains]
        for label in [arguments.summary] if arguments.summary else SUMMARIES:
            scores[f"the course: {label}"] = np.array(list(map(SUMMARIES[label], courses)))
        if arguments.judge:
            scores["the judge"] = np.nan_to_num(judge(chains), nan=0.5)
        print(f"`{name}`:")
        table((chains, sound, np.zeros(len(chains))), scores, "length")


if __name__ == "__main__":
    main()
