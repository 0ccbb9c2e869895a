"""Does a run's model read its images? Ask ChartQA's test questions about the wrong charts, in short mode.

python benchmarks/wrong_images.py RUN_FOLDER ../shared/data
"""

import sys
from dataclasses import replace
from pathlib import Path

from cotwise.data.images import ImageStore
from cotwise.data.sources import load_splits
from cotwise.data.trials import read_trials
from cotwise.eval.significance import mcnemar
from cotwise.pipeline.entry import configure
from cotwise.pipeline.runner import Runner
from cotwise.pipeline.stages import run_trials
from cotwise.serve.bundle import read_bundle
from cotwise.trainers.ranks import launch


def main(run: Path, root: str) -> None:
    manifest, _, source = read_bundle(run / "bundle")
    config = configure("data=chartqa", f"data.root={root}")
    config = config.model_copy(update={"prompts": manifest.prompts, "limits": manifest.limits})
    asked = {t.id: t for t in read_trials(run / "trials.jsonl") if t.benchmark == "chartqa" and t.split == "test"}
    examples = load_splits(config.data, False, graded=False, image_store=ImageStore(manifest.limits.image)).test
    examples = [example for example in examples if example.id in asked]
    charts = list(dict.fromkeys(example.image for example in examples))  # in the order of a seeded hash
    other = dict(zip(charts, charts[1:] + charts[:1], strict=True))
    swapped = [replace(example, image=other[example.image]) for example in examples]
    trials = run_trials(
        Runner(config.cache_dir, launch(config.trainer)), config, source, {"train": (swapped, ["short"])}
    )
    pairs = [(bool(asked[trial.id].replies["short"].correct), bool(trial.replies["short"].correct)) for trial in trials]
    own, wrong = (sum(column) / len(pairs) for column in zip(*pairs, strict=True))
    only_own, only_wrong = pairs.count((True, False)), pairs.count((False, True))
    print(f"{len(pairs)} questions: {own:.1%} right with their own chart and {wrong:.1%} with another.")
    print(
        f"Only with their own: {only_own}; with another: {only_wrong}. McNemar p = {mcnemar(only_own, only_wrong):.2g}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
