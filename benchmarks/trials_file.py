"""The time and peak memory of `cotwise eval trials=FILE` on generated trials (100,000 unless a number is given)."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import measure


def write_trials(path: Path, size: int) -> None:
    """Four benchmarks, with log-probabilities for 50 probe, 4 short and 100 long tokens."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for index in range(size):
            difficulty, *draws = rng.uniform(size=3).tolist()
            logprobs = (-rng.exponential(difficulty, 154)).round(6).tolist()
            trial = {
                "id": index,
                "benchmark": f"set{index % 4}",
                "probe": {"logprobs": logprobs[:50]},
                "short": {"correct": draws[0] > difficulty, "logprobs": logprobs[50:54]},
                "long": {"correct": draws[1] > 0.3, "logprobs": logprobs[54:]},
            }
            print(json.dumps(trial), file=file)


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with tempfile.TemporaryDirectory() as folder:
        write_trials(Path(folder) / "trials.jsonl", size)
        print(f"{size:,} trials: {measure('eval', ['trials=trials.jsonl'], folder)}")
