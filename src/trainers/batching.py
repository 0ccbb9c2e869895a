"""Which questions make each optimizer step, and how a step is cut into micro-batches for the ranks.

The steps depend on the seed alone, so the devices and the micro-batch size change speed but not the gradient.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from os.path import commonprefix

import numpy as np

from ..grouping import grouped
from .trees import Tree

StepRows = list[int]  # indices of trees
MicroBatch = list[Tree]
_WORTH_MORE_PASSES = 0.9  # of the tokens


def count_steps(size: int, batch_size: int, per_epoch: int | float) -> int:
    """Return the number of steps in an epoch. An int `per_epoch` limits that number, and a float is a share of it."""
    steps = math.ceil(size / batch_size)
    return min(steps, per_epoch) if isinstance(per_epoch, int) else max(1, int(steps * per_epoch))


def plan_epochs(
    size: int, batch_size: int, epochs: int, seed: int, max_steps: int = -1, per_epoch: int | float = 1.0
) -> list[list[StepRows]]:
    """Return each epoch's steps, of `batch_size` shuffled questions."""
    steps = count_steps(size, batch_size, per_epoch)
    left = min(total for total in (epochs * steps, max_steps) if total > 0)
    plan: list[list[StepRows]] = []
    while left > 0:
        order = np.random.default_rng([seed, len(plan)]).permutation(size).tolist()
        plan.append([order[index * batch_size : (index + 1) * batch_size] for index in range(min(steps, left))])
        left -= steps
    return plan


def epochs_from(epochs: list[list[StepRows]], first_step: int) -> list[list[StepRows]]:
    """Return what is left of the plan after `first_step` steps."""
    starts = accumulate(map(len, epochs), initial=0)
    left = [epoch[max(0, first_step - start) :] for epoch, start in zip(epochs, starts, strict=False)]
    return [epoch for epoch in left if epoch]


@dataclass(frozen=True)
class Batcher:
    packed: bool  # or else each sequence is a padded row
    ranks: int = 1
    at_least: int = 1  # micro-batches a step, where a rank has that many questions
    # LongRoPE takes other frequencies for a whole forward pass once one of its sequences is longer than this.
    rope_switch: int | None = None

    def tokens(self, trees: Sequence[Tree]) -> int:
        """Return the tokens of one forward pass over `trees`, with any padding."""
        if self.packed:
            return sum(tree.size for tree in trees)
        return sum(len(tree.branches) for tree in trees) * max(max(tree.lengths) for tree in trees)

    def shares(self, trees: Sequence[Tree]) -> list[list[Tree]]:
        """Divide the questions among the ranks, with nearly equal token counts."""
        shares: list[list[Tree]] = [[] for _ in range(self.ranks)]
        loads = [0] * self.ranks
        for tree in self._largest_first(trees):
            lightest = loads.index(min(loads))
            shares[lightest].append(tree)
            loads[lightest] += self.tokens([tree])
        return shares

    def micro_batches(self, trees: Sequence[Tree], tokens: int) -> list[MicroBatch]:
        """Cut `trees` into batches of up to `tokens` tokens. A question that has more is a batch of its own."""
        most_questions = max(1, len(trees) // self.at_least)
        sides = self._sides(trees)
        by_question = self._cut(sides, tokens, most_questions)
        if not self.packed or any(tree.picture for tree in trees):
            return by_question
        by_start = self._cut([group for side in sides for group in _by_start(side)], tokens, most_questions)
        return by_start if _computed(by_start) < _WORTH_MORE_PASSES * _computed(by_question) else by_question

    def _cut(self, groups: Sequence[Sequence[Tree]], tokens: int, most_questions: int) -> list[MicroBatch]:
        batches = []
        for group in groups:
            batch: MicroBatch = []
            for tree in self._largest_first(group):  # rows of like length need the least padding
                if batch and (len(batch) == most_questions or self.tokens([*batch, tree]) > tokens):
                    batches.append(batch)
                    batch = []
                batch.append(tree)
            if batch:
                batches.append(batch)
        return batches

    def _largest_first(self, trees: Sequence[Tree]) -> list[Tree]:
        return sorted(trees, key=lambda tree: -self.tokens([tree]))

    def _sides(self, trees: Sequence[Tree]) -> list[Sequence[Tree]]:
        """Group the sequences by their side of `rope_switch`. Only those of one side may share a forward pass."""
        if self.rope_switch is None:
            return [trees]
        short: list[Tree] = []
        long: list[Tree] = []
        for tree in trees:
            is_long = [length > self.rope_switch for length in tree.lengths]
            for side, wanted in ((short, False), (long, True)):
                branches = tuple(branch for branch, flag in zip(tree.branches, is_long, strict=True) if flag == wanted)
                if branches:
                    side.append(replace(tree, branches=branches))
        return [short, long]


def _by_start(trees: Sequence[Tree]) -> list[list[Tree]]:
    """Take the trees apart, and group their sequences by the first token in which the prompts differ.

    Where each mode has a system prompt of its own, a mode's sequences share more than a question's do.
    """
    alone = [Tree.of([([*tree.prefix, *own.prompt], list(own.reply))]) for tree in trees for own in tree.branches]
    fork = _common(alone)
    return list(grouped(alone, lambda tree: tuple(tree.prefix[fork : fork + 1])).values())


def _computed(batches: Sequence[MicroBatch]) -> int:
    """Return the tokens of packed batches, each of which holds its common start once."""
    return sum(sum(tree.size for tree in batch) - (len(batch) - 1) * _common(batch) for batch in batches)


def _common(trees: Sequence[Tree]) -> int:
    return len(commonprefix([list(tree.prefix) for tree in trees]))
