"""Time and peak memory of `eccot_filter`, at its defaults, on 10,000 and on 100,000 generated chains."""

import json
import random
import tempfile
from pathlib import Path

from timing import measure

NAMES = ("Ada", "Ben", "Cy", "Dee", "Eli", "Flo", "Gus", "Hal")
THINGS = ("pens", "apples", "tickets", "coins", "books", "goals", "cakes", "stamps", "plants", "chairs", "eggs")


def write_chains(path: Path, size: int) -> None:
    """Four two-step chains a question, without gold answers. One in five slips."""
    rng = random.Random(0)
    with path.open("w") as file:
        for _ in range(size // 4):
            name, things = rng.choice(NAMES), rng.choice(THINGS)
            a, b, c = (rng.randint(2, 999) for _ in range(3))
            question = f"{name} has {a} {things}, and gets {b} and then {c} more. How many now?"
            for x, y, z in rng.sample([(a, b, c), (b, a, c), (a, c, b), (b, c, a), (c, a, b)], 4):
                first = x + y + (rng.random() < 0.2)
                rationale = f"{name} adds {x} + {y} = {first}.\nThen {first} + {z} = {first + z}.\nAnswer: {first + z}"
                print(json.dumps({"question": question, "rationale": rationale}), file=file)


def main() -> None:
    for size in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            write_chains(Path(folder) / "chains.jsonl", size)
            words = ["+experiment=eccot_filter", "data.train=chains.jsonl", "logger=none"]
            print(f"{size:,} chains: {measure('train', words, folder)}", flush=True)


if __name__ == "__main__":
    main()
