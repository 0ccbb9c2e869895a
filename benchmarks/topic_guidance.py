"""Do topic descriptions make a teacher right more often? One chain a question, with and without, on the same questions.

python benchmarks/topic_guidance.py data=mawps data.root=DATA data.max_train=300 teacher=smollm2_1_7b
"""

import json
import sys

import numpy as np
import yaml

import cotwise
from cotwise.eval.seeds import paired

if __name__ == "__main__":
    settings = {"distill.method": "answer_check", "distill.use_given": False, "distill.samples": 1, "logger": "none"}
    settings |= {key: yaml.safe_load(value) for key, value in (word.split("=") for word in sys.argv[1:])}
    right = {}
    for count in (0, 50):
        run = cotwise.filter_chains(settings | {"topics.count": count})
        chains = [json.loads(line) for line in (run.folder / "chains.jsonl").read_text().splitlines()]
        right[count] = np.array([[chain["kept"] for chain in chains]], dtype=float)
        print(f"topics.count={count}: {right[count].mean():.1%} of {len(chains)} right")
    print("With less without:", paired(right[50], right[0], [chain.get("group") or chain["id"] for chain in chains]))
