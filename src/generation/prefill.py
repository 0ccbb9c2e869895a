"""Read prompts into a key-value cache, computing no token that an earlier prompt had in the same place."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.images import ImageRef
from ..models.vision import ImageEmbedder
from .kv_cache import new_cache
from .prefixes import Key, Prefixes

_TOKENS_AT_ONCE = {"cpu": 1024}  # in one forward pass, elsewhere 8192; a CPU is fastest within its cache
_WORTH_A_PASS = 16  # prompts that share this many unread tokens wait for the first of them


@dataclass(eq=False)
class Text:
    """A prompt. All but its last token are read here; that one is the first step of decoding."""

    ids: list[int]
    picture: ImageRef | None
    positions: Tensor  # (axes, tokens)
    key: Key
    states: Tensor | None = None

    @property
    def known(self) -> int:
        return 0 if self.states is None else len(self.states)

    @property
    def unread(self) -> int:
        return len(self.key) - self.known


class Prefill:
    def __init__(self, model: Any, embedder: ImageEmbedder | None, filler: int, room: int) -> None:
        self._model, self._embedder, self._filler, self._room = model, embedder, filler, room
        self._prefixes = Prefixes(room)
        self._accepts = inspect.signature(model.forward).parameters
        self._cache_name = next((n for n in ("cache", "cache_params") if n in self._accepts), "past_key_values")
        self._at_once = _TOKENS_AT_ONCE.get(model.device.type, 8192)

    def text(self, ids: list[int], picture: ImageRef | None) -> Text:
        if not self._embedder:
            return Text(ids, None, torch.arange(len(ids))[None], tuple(ids[:-1]))
        vision, own = self._embedder.vision, -abs(hash(picture and (picture.sha, picture.edge)))
        key = tuple(own if token == vision.token else token for token in ids[:-1])
        return Text(ids, picture, torch.from_numpy(vision.positions(ids, picture)), key)

    def forward(self, model: Any, cache: Any, mask: Tensor | None, positions: Tensor | None, **inputs: Any) -> Any:
        """positions: (rows, axes, time). `model` is the whole one or, where no logits are needed, its body."""
        if positions is not None and "position_ids" in self._accepts:
            inputs["position_ids"] = positions[:, 0] if positions.shape[1] == 1 else positions.transpose(0, 1)
        if model is self._model and "logits_to_keep" in self._accepts:
            inputs["logits_to_keep"] = 1
        return model(attention_mask=mask, use_cache=True, **inputs, **{self._cache_name: cache})

    def shared(self, texts: Sequence[Text]) -> Any:
        """A cache of the left-padded texts, for a model whose attention depends on the mask and positions alone."""
        waiting = list(texts)
        while waiting:
            wave: dict[Key, Text] = {}
            for text in waiting:
                if (states := self._prefixes.longest(text.key)) is not None and len(states) > text.known:
                    text.states = states
                if text.unread:
                    wave.setdefault(text.key[: text.known + _WORTH_A_PASS], text)
            queue = sorted(wave.values(), key=lambda text: text.unread)
            while queue:
                group = [queue.pop()]
                size = min(self._at_once // group[0].unread, self._room // max(len(text.key) for text in texts))
                while queue and len(group) < size and 4 * queue[-1].unread + 16 >= 3 * group[0].unread:
                    group.append(queue.pop())
                self._read(group)
            waiting = [text for text in waiting if text.unread]
        cache = self._cache(texts, 0)
        for text in texts:
            text.states = None
        return cache

    def plain(self, texts: Sequence[Text]) -> Any:
        """The same for any model, with nothing shared. A text with a picture must come alone."""
        cache, chunks = new_cache(self._model.config)
        ids, mask, positions = self._padded(texts)
        if self._embedder and (picture := texts[0].picture):
            self.forward(self._model, cache, None, None, input_ids=ids, **self._embedder.inputs(ids, picture))
            return cache
        step = max(1, self._at_once // len(texts)) if chunks else ids.shape[1]
        for start in range(0, ids.shape[1], step):
            part = slice(start, start + step)
            self.forward(self._model, cache, mask[:, : part.stop], positions[..., part], input_ids=ids[:, part])
        return cache

    def _read(self, group: list[Text]) -> None:
        """The last columns of the left-padded group, as many as its first text has unread."""
        width = group[0].unread
        cache = self._cache(group, width)
        ids, mask, positions = self._padded(group)
        ids = ids[:, -width:]
        inputs = {"input_ids": ids}
        if self._embedder and (is_image := ids == self._embedder.vision.token).any():
            places = [row * width + is_image[row].nonzero()[:, 0] for row in range(len(group))]
            shown = [(text.picture, at) for text, at in zip(group, places, strict=True) if text.picture and len(at)]
            inputs = {"inputs_embeds": self._embedder.embed(ids.flatten(), shown).unflatten(0, ids.shape)}
        self.forward(self._model.base_model, cache, mask, positions[..., -width:], **inputs)
        for row, text in enumerate(group):
            parts = [part[row, :, -len(text.key) :] for layer in cache.layers for part in (layer.keys, layer.values)]
            text.states = torch.stack(parts).permute(2, 0, 1, 3)
            self._prefixes.add(text.key, text.states)

    def _cache(self, texts: Sequence[Text], less: int) -> Any:
        """Of each text's known states up to `less` tokens before its end."""
        cache, _ = new_cache(self._model.config)
        kept = [
            (row, t.states[: len(t.key) - less])
            for row, t in enumerate(texts)
            if t.states is not None and len(t.key) > less
        ]
        if kept:
            width, (_, parts, heads, size) = max(len(states) for _, states in kept), kept[0][1].shape
            whole = kept[0][1].new_zeros(parts, len(texts), heads, width, size)
            for row, states in kept:
                whole[:, row, :, width - len(states) :] = states.permute(1, 2, 0, 3)
            for layer, (keys, values) in zip(cache.layers, whole.unflatten(0, (-1, 2)), strict=True):
                layer.update(keys, values)
        return cache

    def _padded(self, texts: Sequence[Text]) -> tuple[Tensor, Tensor, Tensor]:
        """ids and mask: (rows, time). positions: (rows, axes, time)."""
        columns = (
            ([torch.tensor(text.ids[:-1]) for text in texts], self._filler),
            ([torch.ones(len(text.key), dtype=torch.long) for text in texts], 0),
            ([text.positions[:, :-1].T for text in texts], 0),
        )
        ids, mask, positions = (pad_sequence(rows, True, fill, "left").to(self._model.device) for rows, fill in columns)
        return ids, mask, positions.mT
