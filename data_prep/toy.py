"""A generated task for the demo: half look-ups, which have no steps to write down, and half sums in three steps."""

import random
from pathlib import Path

from .release import Row, Rows

_NAMES = ("Ada", "Ben", "Cleo", "Dan", "Eva", "Finn", "Gus", "Hana", "Ivan", "June", "Kai", "Lena", "Max", "Nora")
_THINGS = ("apples", "books", "cards", "coins", "marbles", "pens", "shells", "stamps")


def load(root: Path | None, seed: int, train: int, calibration: int, test: int) -> dict[str, Rows]:
    def rows(split: str, size: int) -> Rows:
        chance = random.Random(f"{seed} {split}")
        return ((_look_up, _arithmetic)[index % 2](chance) for index in range(size))

    return {"train": rows("train", train), "calibration": rows("calibration", calibration), "test": rows("test", test)}


def _look_up(chance: random.Random) -> Row:
    thing = chance.choice(_THINGS)
    owners = dict(zip(chance.sample(_NAMES, 4), chance.sample(range(2, 100), 4), strict=True))
    asked = chance.choice(list(owners))
    facts = " ".join(f"{name} has {count} {thing}." for name, count in owners.items())
    return {"question": f"{facts} How many {thing} does {asked} have?", "answer": owners[asked]}


def _arithmetic(chance: random.Random) -> Row:
    name, thing, total = chance.choice(_NAMES), chance.choice(_THINGS), chance.randint(15, 40)
    story, steps = [f"{name} has {total} {thing}."], []
    for _ in range(3):
        change, sign = chance.randint(1, 5), chance.choice("+-")
        result = total + change if sign == "+" else total - change
        story.append(f"{name} {'gets' if sign == '+' else 'loses'} {change}.")
        steps.append(f"{total} {sign} {change} = {result}")
        total = result
    question = f"{' '.join(story)} How many {thing} does {name} have?"
    return {"question": question, "answer": total, "rationale": "\n".join(steps)}
