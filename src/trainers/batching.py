"""Which questions make each optimizer step, and how a step is cut into micro-batches for the ranks.

The steps depend on the seed alone, so the devices and the micro-batch size change speed but not the gradient.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from ..data.image_tokens import ImageTokenizer
from ..data.trees import Tree
from .objective import Packed, Padded, pack, pad

Step = list[int]  # indices of trees


class MicroBatch(NamedTuple):
    rows: Packed | Padded
    weight: float  # of each token's loss in the step's mean; 0 for a filler that keeps the ranks in step


def count_steps(size: int, batch_size: int, per_epoch: int | float) -> int:
    """In an epoch. `per_epoch` limits them to a number, or to a share."""
    steps = math.ceil(size / batch_size)
    return min(steps, per_epoch) if isinstance(per_epoch, int) else max(1, int(steps * per_epoch))


def plan_epochs(
    size: int, batch_size: int, epochs: int, seed: int, max_steps: int = -1, per_epoch: int | float = 1.0
) -> list[list[Step]]:
    """Shuffled steps of `batch_size` questions."""
    steps = count_steps(size, batch_size, per_epoch)
    left = min(total for total in (epochs * steps, max_steps) if total > 0)
    plan: list[list[Step]] = []
    while left > 0:
        order = np.random.default_rng([seed, len(plan)]).permutation(size).tolist()
        plan.append([order[index * batch_size : (index + 1) * batch_size] for index in range(min(steps, left))])
        left -= steps
    return plan


def spread(step: Step, sizes: Sequence[int], parts: int) -> list[Step]:
    """Cut a step into parts of nearly equal token counts, largest question first."""
    bins: list[Step] = [[] for _ in range(parts)]
    loads = [0] * parts
    for index in sorted(step, key=lambda index: -sizes[index]):
        lightest = loads.index(min(loads))
        bins[lightest].append(index)
        loads[lightest] += sizes[index]
    return bins


@dataclass
class _MicroBatches(Dataset[MicroBatch]):
    trees: Sequence[Tree]
    parts: list[tuple[Step, float]]
    collate: Callable[[Sequence[Tree]], Packed | Padded]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> MicroBatch:
        part, weight = self.parts[index]
        return MicroBatch(self.collate([self.trees[i] for i in part or [0]]), weight if part else 0.0)


class TreeData(LightningDataModule):
    """Serves `epochs` from `first_step` on to one of `ranks`, in micro-batches of up to about `tokens` tokens."""

    def __init__(
        self,
        train: Sequence[Tree],
        validation: Sequence[Tree],
        epochs: list[list[Step]],
        first_step: int,
        packed: bool,
        tokens: int,
        rank: int,
        ranks: int,
        at_least: int = 1,
        vision: ImageTokenizer | None = None,
    ) -> None:
        super().__init__()
        self._train, self._validation = train, validation
        starts = accumulate(map(len, epochs), initial=0)
        left = [epoch[max(0, first_step - start) :] for epoch, start in zip(epochs, starts, strict=False)]
        self.epochs = [epoch for epoch in left if epoch]
        self._packed, self._tokens, self._rank, self._ranks = packed, tokens, rank, ranks
        self._collate = partial(pack, vision=vision) if packed else pad
        self._sizes = self._measure(train)
        self.accumulate = max(at_least, *(self._needed(step, self._sizes) for epoch in epochs for step in epoch))

    def train_dataloader(self) -> DataLoader[MicroBatch]:
        assert self.trainer
        parts = []
        for step in self.epochs[self.trainer.current_epoch]:
            weight = 1 / sum(self._train[index].labels for index in step)
            mine = spread(step, self._sizes, self.accumulate * self._ranks)[self._rank :: self._ranks]
            parts += [(part, weight) for part in mine]
        return self._loader(self._train, parts)

    def val_dataloader(self) -> DataLoader[MicroBatch]:
        everything, sizes = list(range(len(self._validation))), self._measure(self._validation)
        mine = spread(everything, sizes, self._needed(everything, sizes) * self._ranks)[self._rank :: self._ranks]
        return self._loader(self._validation, [(part, 1.0) for part in mine])

    def _measure(self, trees: Sequence[Tree]) -> list[int]:
        return [tree.size if self._packed else max(tree.lengths) * len(tree.branches) for tree in trees]

    def _needed(self, step: Step, sizes: Sequence[int]) -> int:
        return math.ceil(min(len(step), sum(sizes[index] for index in step) / self._tokens) / self._ranks)

    def _loader(self, trees: Sequence[Tree], parts: list[tuple[Step, float]]) -> DataLoader[MicroBatch]:
        return DataLoader(_MicroBatches(trees, parts, self._collate), batch_size=None)
