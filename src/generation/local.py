"""Batched generation with a model in this process.

The loop is our own: it keeps one log-probability a token, and no checkpoint's `generation_config` can alter it.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ..data.chat import Chat
from ..data.trials import Reply
from ..models.architectures import shares_prefixes
from ..models.reference import context_window
from ..models.vision import ImageEmbedder
from .attention import RESERVED_ATTENTION
from .base import Request
from .decoding import Batch, Row
from .prefill import Prefill


class LocalGenerator:
    """A batch has at most `batch_size` rows and, prompts and replies together, `batch_tokens` positions."""

    def __init__(self, model: Any, chat: Chat, batch_size: int = 64, batch_tokens: int = 65536) -> None:
        self._model, self.chat, self._window = model.eval(), chat, context_window(model.config)
        self._batch_size, self._batch_tokens = batch_size, batch_tokens
        self._joins = shares_prefixes(model.config, self._window)  # so no layer has a sliding window
        if self._joins and model.device.type == "cpu" and model.dtype == torch.bfloat16:
            model.get_decoder().set_attn_implementation(RESERVED_ATTENTION)
        self._prefill = Prefill(
            model, ImageEmbedder(model, chat.vision) if chat.vision else None, chat.end, batch_tokens // 2
        )

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        index_of = {self.row(request): index for index, request in enumerate(requests)}
        yield from ((index, self.reply(row)) for row, index in index_of.items() if not row.limit)
        # The longest run first, so that a lack of memory shows at once.
        waiting = deque(sorted((row for row in index_of if row.limit), key=lambda row: -row.size))
        batch: Batch | None = None
        while waiting or batch:
            if not batch or 4 * len(batch.rows) <= self._batch_size:  # joining copies the cache, so wait for room
                batch = self.admit(batch, waiting)
            batch, finished = self.advance(batch)
            yield from ((index_of.pop(row), self.reply(row)) for row in finished)

    def row(self, request: Request) -> Row:
        """Its limit is 0 if the prompt fills the model's window."""
        prompt = self.chat.prompt(request.prompt)
        return Row(request, prompt, max(0, min(request.max_tokens, self._window - len(prompt))))

    @torch.inference_mode()
    def admit(self, batch: Batch | None, waiting: deque[Row]) -> Batch | None:
        """Move as many of the first waiting rows into the batch as suit it."""
        rows, new = list(batch.rows) if batch else [], []
        while waiting and (not batch or self._joins) and (not rows or self._suits(waiting[0], rows)):
            new.append(waiting.popleft())
            rows.append(new[-1])
        if not new:
            return batch
        fresh = Batch(self._model, self._prefill, new, self._shares(new))
        if not batch:
            return fresh
        batch.absorb(fresh)
        return batch

    @torch.inference_mode()
    def advance(
        self, batch: Batch | None, unwanted: Callable[[Row], bool] = lambda _: False
    ) -> tuple[Batch | None, list[Row]]:
        """One more token for each row. Returns what is left of the batch, and the rows that ended or are unwanted."""
        if not batch:
            return None, []
        batch.step()
        left = batch.remove(lambda row: row.ids[-1] in self.chat.stops or len(row.ids) >= row.limit or unwanted(row))
        return batch if batch.rows else None, left

    def reply(self, row: Row) -> Reply:
        stopped = bool(row.ids) and row.ids[-1] in self.chat.stops
        size = len(row.ids) - stopped
        return Reply(
            tokens=len(row.ids),
            text=self.chat.text(row.ids[:size]),
            logprobs=row.logprobs[:size],
            end_logprob=row.logprobs[-1] if stopped else None,
            prompt_tokens=len(row.prompt),
            finish_reason="stop" if stopped else "length",
        )

    def _suits(self, row: Row, rows: list[Row]) -> bool:
        """There must be room. Without sharing, an image goes alone, and padding must keep within the window."""
        rows = [*rows, row]
        columns = max(len(one.prompt) + len(one.ids) for one in rows) + max(one.limit - len(one.ids) for one in rows)
        if len(rows) > self._batch_size or len(rows) * columns > self._batch_tokens:
            return False
        return self._shares(rows) or (columns <= self._window and not any(one.request.prompt.image for one in rows))

    def _shares(self, rows: list[Row]) -> bool:
        return self._joins or shares_prefixes(self._model.config, max(row.size for row in rows))
