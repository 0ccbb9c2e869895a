"""Attention for packed trees, from kernels that PyTorch has. Its memory is linear in the number of tokens.

A token sees what all the trees start with, the rest of its tree's prefix, and the earlier tokens of its own branch.
Queries, keys and values are (time, heads, size) here, for one packed row.
"""

import inspect
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

TREE_ATTENTION = "cotwise_tree"
_MASKED_QUERIES = 512  # no mask has more rows than this
_PRODUCTS_WIDTH = 1536  # but for the plain products, which beat a CPU's fused kernel in bf16 up to here
_QUERIES_AT_ONCE = 256
# A grid's width squared times the hidden size. Above this, padding costs a CPU in float32 more than further calls.
_SMALL_GRID = 4_000_000
_FLASH_OPTIONS: dict[str, Any] = {"window_size": (-1, 0)}  # causal
if "enable_gqa" in inspect.signature(varlen_attn).parameters:  # PyTorch 2.11 has no such argument
    _FLASH_OPTIONS["enable_gqa"] = True


class TreeLayout(NamedTuple):
    """The lengths of a packed row's pieces, in their order."""

    common: int  # what all the trees start with
    trees: list[list[int]]  # for each tree: the rest of its prefix, then its branches, longest first


@dataclass(frozen=True)
class SegmentAttention:
    """Causal attention without a mask. A segment is a run of queries that are the last tokens of one sequence.

    A tree's prefix and its longest branch are one segment, and each other branch is one.
    """

    keys: Tensor  # each segment's whole sequence, as places in the row, end to end
    query_lengths: list[int]
    key_lengths: list[int]
    query_starts: Tensor  # the rest is the same in the form that flash attention takes
    key_starts: Tensor
    most_queries: int
    most_keys: int
    flash: bool

    @classmethod
    def of(cls, layout: TreeLayout, device: torch.device, flash: bool) -> "SegmentAttention":
        sequences = []
        ends = []
        end = layout.common
        for prefix_length, *branch_lengths in layout.trees:
            prefix = np.r_[: layout.common, end : end + prefix_length]
            end += prefix_length
            for length in branch_lengths:
                sequences.append(np.r_[prefix, end : end + length])
                end += length
                ends.append(end)
        query_lengths = np.diff([0, *ends]).tolist()
        key_lengths = [len(sequence) for sequence in sequences]
        return cls(
            keys=torch.tensor(np.concatenate(sequences), device=device),
            query_lengths=query_lengths,
            key_lengths=key_lengths,
            query_starts=torch.tensor([0, *ends], dtype=torch.int32, device=device),
            key_starts=torch.tensor(np.cumsum([0, *key_lengths]), dtype=torch.int32, device=device),
            most_queries=max(query_lengths),
            most_keys=max(key_lengths),
            flash=flash,
        )

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, dropout: float) -> Tensor:
        key, value = key.index_select(0, self.keys), value.index_select(0, self.keys)
        if self.flash and not dropout:
            extents = (self.query_starts, self.key_starts, self.most_queries, self.most_keys)
            output: Any = varlen_attn(query, key, value, *extents, scale=scale, **_FLASH_OPTIONS)
            return output
        segments = zip(
            query.split(self.query_lengths), key.split(self.key_lengths), value.split(self.key_lengths), strict=True
        )
        return torch.cat([_causal(*segment, scale, dropout) for segment in segments])


def _causal(query: Tensor, key: Tensor, value: Tensor, scale: float | None, dropout: float) -> Tensor:
    """Attend causally from queries that are the last tokens of the keys' sequence."""
    queries = len(query)
    earlier = len(key) - queries
    mask = None
    if earlier and queries <= _MASKED_QUERIES:
        mask = torch.ones(queries, len(key), dtype=torch.bool, device=query.device).tril(earlier)
    elif earlier:  # the causal kernel wants a query for every key
        query = pad(query, (0, 0, 0, 0, earlier, 0))
    query, key, value = (states.transpose(0, 1)[None] for states in (query, key, value))
    return _fused(query, key, value, mask, scale, dropout)[0, -queries:]


@dataclass(frozen=True)
class GridAttention:
    """Short trees as one padded batch with a mask, which takes fewer calls than their segments would."""

    grid: Tensor  # (trees, width): the token at each place
    slots: Tensor  # (time,): each token's first place in the flattened grid
    mask: Tensor  # (trees, 1, width, width): 0 or -inf
    products: bool

    @classmethod
    def of(cls, layout: TreeLayout, device: torch.device, dtype: torch.dtype, products: bool) -> "GridAttention":
        common = layout.common
        width = common + max(map(sum, layout.trees))
        grid = np.zeros((len(layout.trees), width), np.int64)
        branches = np.full_like(grid, -1)  # 0 in a prefix, -1 in the padding
        slots = [np.arange(common)]
        end = common
        for row, (prefix_length, *branch_lengths) in enumerate(layout.trees):
            own = prefix_length + sum(branch_lengths)
            grid[row, : common + own] = np.r_[:common, end : end + own]
            lengths = [common + prefix_length, *branch_lengths]
            branches[row, : common + own] = np.repeat(np.arange(len(lengths)), lengths)
            slots.append(row * width + common + np.arange(own))
            end += own
        numbers = torch.tensor(branches, device=device)
        sees = ((numbers[:, None, :] == 0) | (numbers[:, None, :] == numbers[:, :, None])).tril()
        mask = torch.where(sees[:, None], 0, -torch.inf).to(dtype)
        return cls(
            grid=torch.tensor(grid, device=device),
            slots=torch.tensor(np.concatenate(slots), device=device),
            mask=mask,
            products=products,
        )

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, dropout: float) -> Tensor:
        query, key, value = (
            states.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape).transpose(1, 2)
            for states in (query, key, value)
        )
        kernel = _products if self.products else _fused
        return kernel(query, key, value, self.mask, scale, dropout).flatten(0, 1).index_select(0, self.slots)


def _fused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None, dropout: float
) -> Tensor:
    """Attend from (batch, heads, time, size) to (batch, time, heads, size). Without a mask it is causal."""
    dtype = value.dtype
    if value.is_cpu:  # where the kernel is slow in bf16
        query, key, value = query.float(), key.float(), value.float()
    else:  # given grouped heads, PyTorch would fall back to a kernel that keeps all the scores
        key, value = (states.repeat_interleave(query.shape[1] // states.shape[1], 1) for states in (key, value))
    if mask is not None and mask.is_floating_point():
        mask = mask.to(query.dtype)
    output = scaled_dot_product_attention(
        query, key, value, mask, dropout, is_causal=mask is None, scale=scale, enable_gqa=value.is_cpu
    )
    return output.transpose(1, 2).to(dtype)


def _products(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None, dropout: float) -> Tensor:
    """Compute what `_fused` does, by blocks of queries.

    A block meets only the keys up to its end, and stays in the processor's cache.
    The heads of a group are further rows against its keys, so that no key is repeated.
    """
    trees, groups, width, size = key.shape
    outputs = []
    end = 0
    for block in (query * (scale or size**-0.5)).tensor_split(math.ceil(width / _QUERIES_AT_ONCE), dim=2):
        start, end = end, end + block.shape[2]
        scores = (block.reshape(trees, groups, -1, size) @ key[:, :, :end].mT).view(*block.shape[:3], end)
        weights = torch.dropout((scores + mask[:, :, start:end, :end]).softmax(-1), dropout, train=True)
        outputs.append((weights.view(trees, groups, -1, end) @ value[:, :, :end]).view(block.shape).transpose(1, 2))
    return torch.cat(outputs, 1)


def compute_dtype(device: torch.device, without_autocast: torch.dtype) -> torch.dtype:
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else without_autocast


def plan_attention(
    layout: TreeLayout, device: torch.device, dtype: torch.dtype, hidden_size: int, flash: bool
) -> SegmentAttention | GridAttention:
    """Choose the attention for a micro-batch. Every layer is given the result as `tree_attention`."""
    products = device.type == "cpu" and dtype == torch.bfloat16
    width = layout.common + max(map(sum, layout.trees))
    wastes_time = device.type == "cpu" and not products and width**2 * hidden_size > _SMALL_GRID
    # The products keep all their scores for the backward pass, the padding's too, and a pass is sized by its tokens.
    scores_a_token = len(layout.trees) * width**2 / (layout.common + sum(map(sum, layout.trees)))
    too_wide = scores_a_token > _PRODUCTS_WIDTH if products else width > _MASKED_QUERIES
    if flash or wastes_time or too_wide:
        return SegmentAttention.of(layout, device, flash)
    return GridAttention.of(layout, device, dtype, products)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, tree_attention: Any = None, **options: Any
) -> tuple[Tensor, None]:
    """Attend in transformers' shapes: from (1, heads, time, size) to (1, time, heads, size)."""
    if tree_attention is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    dtype = compute_dtype(value.device, value.dtype)
    query, key, value = (states.squeeze(0).transpose(0, 1).to(dtype) for states in (query, key, value))
    with torch.autocast("cpu", enabled=False):
        return tree_attention(query, key, value, options.get("scaling"), options.get("dropout", 0.0))[None], None


AttentionInterface.register(TREE_ATTENTION, _attention)
AttentionMaskInterface.register(TREE_ATTENTION, sdpa_mask)
