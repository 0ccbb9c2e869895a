"""Evaluate untrained SmolLM2-1.7B on the calibration and test questions that training holds out of MAWPS/ASDiv.

python benchmarks/ladder_mawps.py DATA run_dir=runs/ladder [router.budget=30 ...]

`cotwise eval data=mawps` would score half of the whole set, with the questions that the ladder was developed on.
"""

import sys

import yaml

import cotwise
from cotwise.data.sources import load_splits
from cotwise.pipeline.overrides import config_from

if __name__ == "__main__":
    root, *words = sys.argv[1:]
    splits = load_splits(config_from("car_mawps", {"data.root": root}, training=True).data, training=True)
    settings = {"model": "smollm2_1_7b", "data.name": "mawps", "logger": "none"}
    for split in ("calibration", "test"):
        examples = getattr(splits, split)
        settings[f"data.{split}"] = [
            {"question": e.question, "answer": e.answers[0], "group": e.group} for e in examples
        ]
    cotwise.evaluate(settings | {key: yaml.safe_load(value) for key, value in (word.split("=") for word in words)})
