"""Tokens a second in LoRA training on one GPU, against tuned TRL with Liger's kernels. Nothing is downloaded.

python benchmarks/training_gpu.py

The weights are random, in the shapes of Qwen2.5-0.5B and 7B, and so are the tokens, in the lengths of GSM8K's. A
document is 1,000 more before a question. A step has 16 questions. The first epoch warms up and the second is timed.
Tokens are counted as TRL gets them: two rows a question, without padding.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import Qwen2Config

from cotwise.data.trees import Tree
from cotwise.models.hardware import pick_device
from cotwise.models.reference import ModelRef

SHAPES = {
    "Qwen2.5-0.5B": {
        "vocab_size": 151936,
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_hidden_layers": 24,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
        "tie_word_embeddings": True,
    },
    "Qwen2.5-7B": {
        "vocab_size": 152064,
        "hidden_size": 3584,
        "intermediate_size": 18944,
        "num_hidden_layers": 28,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
    },
}
BATCH = 16


@dataclass(frozen=True)
class RandomModel(ModelRef):
    """The shape that `name` has in SHAPES, with weights that are made on the device."""

    def config(self) -> Any:
        return Qwen2Config(**SHAPES[self.name])

    def chat(self) -> Any:
        return SimpleNamespace(vision=None)

    def load(self, loader: Any, **options: Any) -> Any:
        torch.manual_seed(0)
        with pick_device():
            return loader.from_config(self.config(), dtype=options["dtype"]), {"missing_keys": []}


def random_trees(count: int, document: int) -> list[Tree]:
    """A system prompt, any document and a question; then each mode's instruction and reply."""
    rng = np.random.default_rng(0)

    def tokens(length: float) -> list[int]:
        return rng.integers(1, 1000, round(length)).tolist()

    system, short, long = tokens(24), tokens(10), tokens(14)
    trees = []
    for _ in range(count):
        start = system + tokens(document) + tokens(rng.lognormal(np.log(56), 0.35))
        trees.append(Tree.of([(start + short, tokens(3)), (start + long, tokens(rng.lognormal(np.log(105), 0.45)))]))
    return trees


def tokens_a_second(trees: list[Tree], ends: list[float]) -> float:
    """In the second of two epochs."""
    return sum(sum(tree.lengths) for tree in trees) / (ends[-1] - ends[len(ends) // 2 - 1])
