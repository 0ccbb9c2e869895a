"""Write calibration and test files from GSM8K's test set, without the questions on which exits were developed."""

import argparse
import json
import random
from pathlib import Path

from cotwise.data_prep.release import parse, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=200, help="of each file. A larger file begins with the smaller one")
    arguments = parser.parse_args()
    recorded = parse(read(arguments.data / "smollm3_thoughts" / "trials.jsonl.gz"))
    seen = {tuple(row["question"].split()) for row in recorded}
    rows = list(parse(read(arguments.data / "gsm8k" / "test.jsonl")))
    unseen = [row for row in rows if tuple(row["question"].split()) not in seen]
    print(f"{len(rows) - len(unseen)} questions are left out")
    random.Random(0).shuffle(unseen)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, own in {"calibration": unseen[0::2], "test": unseen[1::2]}.items():
        lines = [json.dumps(row) + "\n" for row in own[: arguments.size]]
        (arguments.out / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
