"""The grader against the labels that come with real model replies. Prints every disagreement, then the rates.

python benchmarks/grader.py DATA_ROOT
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cotwise.data_prep.release import parse, read
from cotwise.eval import grade

Case = tuple[str, str, bool, bool]  # source, reply, our verdict, the release's


def cases(root: Path) -> Iterator[Case]:
    for row in parse(read(root / "gsm8k" / "example_model_solutions.jsonl.gz")):
        for solved in (value for value in row.values() if isinstance(value, dict)):
            reply = solved["solution"]
            yield "GSM8K's model solutions", reply, grade(reply, row["ground_truth"], "number"), solved["is_correct"]
    for name, kind, gold in (("commonsenseqa", "choice", "answerKey"), ("svamp", "number", "target")):
        for row in parse(read(next((root / "gpt4o_mini_chains").glob(f"{name}_*")))):
            for way in ("vanilla", "cot"):
                reply = row[way]["generation"][0]
                yield "gpt4o_mini_chains", reply, grade(reply, row[gold], kind), bool(row[way]["score"])
    for path in sorted(root.glob("direct_vs_cot/*/*/predictions.jsonl.gz")):
        golds = {row["id"]: row["answer"] for row in parse(read(path.parents[1] / "test.jsonl"))}
        for row in parse(read(path)):
            yield _against_extraction(row["completion"], str(row["answer"]), golds[row["id"]])


def _against_extraction(reply: str, extracted: str, gold: str | float | bool) -> Case:
    """This release has no labels, only its authors' extraction: its last number, or true or false."""
    if isinstance(gold, bool):
        source = "direct_vs_cot, yes or no" + (", not extracted" if extracted == "[invalid]" else "")
        return source, reply, grade(reply, gold, "text"), extracted.lower() == str(gold).lower()
    numbers = re.findall(r"-?\d*\.?\d+", extracted.replace(",", ""))
    wanted = float(str(gold).split("####")[-1].replace(",", ""))
    return "direct_vs_cot, numbers", reply, grade(reply, gold, "number"), bool(numbers) and float(numbers[-1]) == wanted


if __name__ == "__main__":
    totals, agreed = Counter[str](), Counter[str]()
    for source, reply, ours, theirs in cases(Path(sys.argv[1])):
        totals[source] += 1
        agreed[source] += ours == theirs
        if ours != theirs:
            print(f"{source}: we say {ours} of {reply[:50]!r} ... {reply[-90:]!r}")
    for source, total in totals.items():
        print(f"{source}: {agreed[source]:,} of {total:,} agree ({agreed[source] / total:.2%})")
