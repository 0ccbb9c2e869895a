"""A batch of replies that grow a token a step. Finished rows leave it, and others can join."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from .base import Request
from .kv_cache import join_caches
from .prefill import Prefill


@dataclass(eq=False)
class Row:
    request: Request
    prompt: list[int]
    limit: int
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    rng: random.Random | None = None

    @property
    def size(self) -> int:
        """The most positions that it can come to."""
        return len(self.prompt) + self.limit


class Batch:
    """Rows are padded on the left. Only those of a model that `shares` prefixes can be joined by others."""

    def __init__(self, model: Any, prefill: Prefill, rows: list[Row], shares: bool) -> None:
        texts = [prefill.text(row.prompt, row.request.prompt.image) for row in rows]
        self.rows, self._model, self._prefill = rows, model, prefill
        self._cache = prefill.shared(texts) if shares else prefill.plain(texts)
        self._placed = shares or not texts[0].picture  # else the model alone knows where its tokens stand
        self._columns = max(len(row.prompt) for row in rows)
        self._positions = torch.stack([text.positions[:, -1:] for text in texts]).to(model.device)

    def step(self) -> None:
        device, rows = self._model.device, self.rows
        ids = torch.tensor([(row.ids or row.prompt)[-1:] for row in rows], device=device)
        pads = torch.tensor([[self._columns - len(row.prompt) - len(row.ids)] for row in rows], device=device)
        where = ((torch.arange(self._columns, device=device) >= pads).long(), self._positions)
        output = self._prefill.forward(
            self._model, self._cache, *where if self._placed else (None, None), input_ids=ids
        )
        logits = output.logits[:, -1].float()
        chosen = _choose(logits, rows)
        logprobs = logits.gather(1, chosen[:, None])[:, 0] - logits.logsumexp(1)
        if not logprobs.isfinite().all():
            raise InputError("The model's output is not finite. Set trainer.precision=32, or lower optimizer.lr.")
        for row, token, logprob in zip(rows, chosen.tolist(), logprobs.tolist(), strict=True):
            row.ids.append(token)
            row.logprobs.append(logprob)
        self._columns, self._positions = self._columns + 1, self._positions + 1

    def remove(self, leaves: Callable[[Row], bool]) -> list[Row]:
        """Returns the rows that left. Their gaps are filled from the end, so that few rows of the cache move."""
        stays = [not leaves(row) for row in self.rows]
        left = [row for row, kept in zip(self.rows, stays, strict=True) if not kept]
        spare = (place for place in reversed(range(len(stays))) if stays[place])
        order = [place if stays[place] else next(spare) for place in range(sum(stays))]
        if left and order:
            keep = torch.tensor(order, device=self._model.device)
            self._cache.reorder_cache(keep)
            self._positions = self._positions[keep]
        self.rows = [self.rows[place] for place in order]
        return left

    def absorb(self, other: "Batch") -> None:
        rows = self.rows + other.rows
        columns = max(len(row.prompt) + len(row.ids) for row in rows)
        self._cache = join_caches(self._model.config, [self._cache, other._cache], columns - 1)
        self.rows, self._columns, self._positions = rows, columns, torch.cat([self._positions, other._positions])


def _choose(logits: Tensor, rows: list[Row]) -> Tensor:
    chosen = logits.argmax(1)
    for place, row in enumerate(rows):
        sampling = row.request.sampling
        if sampling.temperature:  # each row draws from its own seed, whatever batch it is in
            row.rng = row.rng or random.Random(row.request.seed)
            top, tokens = logits[place], None
            if sampling.top_k:
                top, tokens = top.topk(min(sampling.top_k, len(top)))
            total = (top / sampling.temperature).softmax(0).cumsum(0)
            drawn = torch.searchsorted(total, row.rng.random() * total[-1:]).clamp(max=len(total) - 1)[0]
            chosen[place] = drawn if tokens is None else tokens[drawn]
    return chosen
