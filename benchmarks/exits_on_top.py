"""What do exits add to a `think_less` model? For a SmolLM3 run with too few calibration questions of its own.

python benchmarks/exits_on_top.py DATA RUN UNTRAINED

UNTRAINED is a `cotwise eval` run of the base model on the same test questions. Both take one stopping rule, from 64
recorded thoughts of the untrained model. gsm8k_splits.py leaves those questions out of its files.
"""

import argparse
import json
import tempfile
from pathlib import Path

from thought_exits import smollm3

from cotwise.data.prices import Prices
from cotwise.data.splits.trials_file import read_trials
from cotwise.data.trials import Trial
from cotwise.eval.before_and_after import with_before_and_after
from cotwise.eval.grading import grade_logged
from cotwise.eval.report import read_report
from cotwise.eval.wording import percent_interval, points


def recorded_trials(data: Path) -> list[Trial]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "trials.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in smollm3(data)))
        return grade_logged(read_trials(path), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "run", "untrained"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    calibration = recorded_trials(arguments.data)
    before, after = (
        calibration + [trial for trial in read_trials(run / "trials.jsonl") if trial.split == "test"]
        for run in (arguments.untrained, arguments.run)
    )
    report = read_report(arguments.run)
    compared = with_before_and_after(report, before, after, Prices(), seed=0).before_and_after
    assert compared
    for name, policy in compared.policies.items():
        print(
            f"{name}: {policy.accuracy:.1%} right, {points(policy.difference, policy.interval)} points. "
            f"{policy.tokens:.0f} tokens, {policy.saving:.1%} {percent_interval(policy.saving_interval)} fewer."
        )


if __name__ == "__main__":
    main()
