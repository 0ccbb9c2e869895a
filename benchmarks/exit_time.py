"""How long does a bundle take on its run's test questions, beside always thinking, and beside recording every exit?

python benchmarks/exit_time.py RUN
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from cotwise import Reasoner
from cotwise.data.modes import LONG
from cotwise.data.splits.trials_file import read_trials
from cotwise.routing.policy import FixedMode


def generated_tokens(reasoner: Reasoner, questions: list[str], way: str) -> int:
    if way != "recording":
        return sum(answer.tokens for answer in reasoner.answer_batch(questions, LONG if way == "thinking" else None))
    runner = replace(reasoner.runner(reasoner.generator, FixedMode(LONG)), records_exits=True)
    asks = [(reasoner.questions.example(question), reasoner.manifest.modes[LONG]) for question in questions]
    return sum(reply.paying_for_exits().tokens for reply in runner.ask(asks))


def main() -> None:
    ways = ["bundle", "thinking", "recording"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    arguments = parser.parse_args()
    trials = read_trials(arguments.run / "trials.jsonl")
    questions = [trial.question or "" for trial in trials if trial.split == "test"][: arguments.questions]
    for way in arguments.ways:
        reasoner = Reasoner.load(arguments.run)  # anew, so that no way finds another's prompts in the cache
        start = time.perf_counter()
        processor_start = time.process_time()
        tokens = generated_tokens(reasoner, questions, way)
        seconds = time.perf_counter() - start
        print(f"{way}: {seconds:.0f} s, {time.process_time() - processor_start:.0f} s of processor, {tokens:,} tokens")
        del reasoner


if __name__ == "__main__":
    main()
