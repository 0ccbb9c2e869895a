"""Cross-entropy on reply tokens, from packed trees or from plain rows."""

from collections.abc import Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from ..data.image_tokens import ImageTokenizer
from ..data.images import ImageRef
from ..data.trees import Tree
from ..models.vision import ImageEmbedder, tower_parameters
from .tree_attention import TREE_ATTENTION

_LOGITS_AT_ONCE = 1 << 25  # rows times vocabulary: 128 MB in float32


class Packed(NamedTuple):
    """Trees end to end in one row without padding. Only attention sees them as a grid, one tree a row."""

    ids: Tensor  # (time,)
    positions: Tensor  # (axes, time)
    grid: Tensor  # (trees, width): the token at each place
    slots: Tensor  # (time,): each token's first place in the flattened grid
    branches: Tensor  # (trees, width): 0 in a prefix, -1 in the padding
    at: Tensor  # the tokens that predict the labels
    labels: Tensor
    shown: list[tuple[ImageRef, Tensor]]  # each picture, and the tokens that stand for it


class Padded(NamedTuple):
    """One right-padded row a sequence. `at` indexes the flattened rows."""

    ids: Tensor
    mask: Tensor
    at: Tensor
    labels: Tensor
    pictures: list[ImageRef | None]


def pack(trees: Sequence[Tree], vision: ImageTokenizer | None = None) -> Packed:
    """What all the trees start with, such as a system prompt or one image, is held once too."""
    ids = list(commonprefix([list(tree.prefix) for tree in trees]))
    if vision and vision.token in ids and len({tree.picture for tree in trees}) > 1:
        del ids[ids.index(vision.token) :]
    common, width = len(ids), max(tree.size for tree in trees)
    slots, at, labels = list(range(common)), list[int](), list[int]()
    positions, grid, branches = [], [], []
    places: dict[ImageRef, dict[int, None]] = {}
    for row, tree in enumerate(trees):
        first, numbers = len(ids), [0] * common
        for number, tokens in enumerate([list(tree.prefix[common:]), *(branch.inputs for branch in tree.branches)]):
            sequence = [*tree.prefix, *tokens] if number else tree.prefix
            numbered = vision.positions(sequence, tree.picture) if vision else np.arange(len(sequence))[None]
            positions.append(numbered[:, len(sequence) - len(tokens) if row or number else 0 :])
            ids += tokens
            numbers += [number] * len(tokens)
            reply = tree.branches[number - 1].reply if number else ()
            at += range(len(ids) - len(reply), len(ids))
            labels += reply
        slots += range(row * width + common, row * width + tree.size)
        own = [*range(common), *range(first, len(ids))]
        grid.append(own + [0] * (width - tree.size))
        branches.append(numbers + [-1] * (width - tree.size))
        if vision and tree.picture:
            places.setdefault(tree.picture, {}).update((place, None) for place in own if ids[place] == vision.token)
    tensors = map(torch.tensor, (ids, np.hstack(positions), grid, slots, branches, at, labels))
    return Packed._make([*tensors, [(picture, torch.tensor(list(own))) for picture, own in places.items()]])


def pad(trees: Sequence[Tree]) -> Padded:
    rows = [([*tree.prefix, *branch.inputs], branch.reply) for tree in trees for branch in tree.branches]
    width = max(len(ids) for ids, _ in rows)
    return Padded(
        torch.tensor([ids + [0] * (width - len(ids)) for ids, _ in rows]),
        torch.tensor([[1] * len(ids) + [0] * (width - len(ids)) for ids, _ in rows]),
        torch.tensor(
            [i * width + t for i, (ids, reply) in enumerate(rows) for t in range(len(ids) - len(reply), len(ids))]
        ),
        torch.tensor([token for _, reply in rows for token in reply]),
        [tree.picture for tree in trees for _ in tree.branches],
    )


def _plain_logits(model: Any, batch: Padded, embedder: ImageEmbedder | None) -> Tensor:
    """At `batch.at`. Models differ in how they batch images, so with any each row goes alone."""
    if not (embedder and any(batch.pictures)):
        logits: Tensor = model(input_ids=batch.ids, attention_mask=batch.mask, use_cache=False).logits
        return logits.flatten(0, 1)[batch.at]
    parts, width = [], batch.ids.shape[1]
    for row, picture in enumerate(batch.pictures):
        ids = batch.ids[row, batch.mask[row] > 0][None]
        logits = model(input_ids=ids, use_cache=False, **embedder.inputs(ids, picture) if picture else {}).logits
        parts.append(logits[0, batch.at[batch.at // width == row] % width])
    embedder.forget()
    return torch.cat(parts)


def token_losses(model: Any, batch: Packed | Padded, embedder: ImageEmbedder | None = None) -> Tensor:
    """-log p of each label, in float32. `model` is a transformers model, with any LoRA layers inside."""
    if isinstance(batch, Padded):
        return cross_entropy(_plain_logits(model, batch, embedder).float(), batch.labels, reduction="none")
    # A token sees the earlier tokens of its prefix and of its own branch.
    sees = ((batch.branches[:, None, :] == 0) | (batch.branches[:, None, :] == batch.branches[:, :, None])).tril()
    inputs = (
        {"inputs_embeds": embedder.embed(batch.ids, batch.shown)[None]} if embedder else {"input_ids": batch.ids[None]}
    )
    decoder = model.get_decoder()
    decoder.config._attn_implementation = TREE_ATTENTION  # for good: the backward pass may compute layers again
    hidden = decoder(
        position_ids=batch.positions if len(batch.positions) == 1 else batch.positions[:, None],
        attention_mask=sees[:, None],
        packed=batch,
        use_cache=False,
        **inputs,
    ).last_hidden_state[0, batch.at]
    head = model.get_output_embeddings()

    def losses(states: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(head(states).float(), labels, reduction="none")

    rows = max(1, _LOGITS_AT_ONCE // head.out_features)
    if len(hidden) <= rows:
        return losses(hidden, batch.labels)
    chunks = zip(hidden.split(rows), batch.labels.split(rows), strict=True)
    return torch.cat([checkpoint(losses, *chunk, use_reentrant=False) for chunk in chunks])


class Objective(torch.nn.Module):
    """`token_losses` as one module's forward pass, around which FSDP gathers the weights outside the layers."""

    def __init__(self, model: Any, embedder: ImageEmbedder | None) -> None:
        super().__init__()
        self.model, self._embedder = model, embedder

    def forward(self, batch: Packed | Padded) -> Tensor:
        losses = token_losses(self.model, batch, self._embedder)
        if (
            self._embedder and self._embedder.learns
        ):  # every rank must have a gradient for the tower, with an image or not
            losses = losses + 0 * sum(w.flatten()[0] for w in tower_parameters(self.model) if w.requires_grad)
        return losses
