"""The one place where prompts and replies become tokens, for training and for generation alike."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from .example import Message
from .image_tokens import TOKENIZING, ImageTokenizer
from .prompts import Prompt, conclusion

_SLOT = "\ue000{}\ue001"  # private-use characters, which no template alters
_TODAY = re.compile(r"""strftime_now\((['"])(.*?)\1\)""")
_TEMPLATE_DAY = date(2024, 7, 26)  # templates that print today's date would change every prompt overnight
_PLAIN = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)


class Chat:
    """A tokenizer with its chat template. `declared_ends` are the model's own end-of-reply ids."""

    def __init__(
        self, tokenizer: Any, declared_ends: Collection[int] = (), vision: ImageTokenizer | None = None
    ) -> None:
        self.tokenizer, self.vision = tokenizer, vision
        template = tokenizer.get_chat_template() if tokenizer.chat_template else _PLAIN
        template = (vision and vision.processor.chat_template) or template
        self.template = _TODAY.sub(lambda call: repr(_TEMPLATE_DAY.strftime(call[2])), template)
        special = {index: token.content for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")
        ends = [index for index in (tokenizer.eos_token_id, *declared_ends) if index is not None]
        exchange = Prompt((Message("user", "?"), Message("assistant", _SLOT.format(0))))
        opening, _, closing = self._render(exchange, generate=False).partition(_SLOT.format(0))
        # SmolVLM's prompt ends in "Assistant:", and its replies start with a space.
        self._lead = " " * bool(vision and opening == self._render(Prompt.of("?")) + " ")
        turn_end = [index for index in self._encode(closing) if index in special][:1]
        # A base model never learnt its template's end token, and LoRA cannot teach it: end on one that it knows.
        self.end: int = next(index for index in (*turn_end, *ends) if index in ends or not ends)
        self.stops = frozenset((*ends, *turn_end))
        self._marks = {index for index, text in special.items() if text not in ("<think>", "</think>")}
        thinking, direct = (self._render(Prompt.of("?", think=think)).rstrip() for think in (True, False))
        self._opens_think = thinking.endswith("<think>")
        self._always_thinks = direct.endswith("<think>")
        self._thinks = self._opens_think or direct.endswith("</think>")

    @property
    def preparer(self) -> Any:
        """What is saved beside the weights."""
        return self.vision.processor if self.vision else self.tokenizer

    def prompt(self, prompt: Prompt) -> list[int]:
        tail = "\n</think>\n\n" if self._always_thinks and not prompt.think else ""
        if prompt.image or any(self._special.search(turn) for turn in prompt.texts):
            # Users' text stays text: "<|im_end|>" in a question must not end the turn.
            slots = replace(
                prompt, messages=tuple(Message(m.role, _SLOT.format(i)) for i, m in enumerate(prompt.messages))
            )
            pieces = re.split(_SLOT.format(r"(\d+)"), self._render(slots) + tail)
            parts = [
                self._literal(prompt.texts[int(piece)]) if index % 2 else self._encode(piece)
                for index, piece in enumerate(pieces)
            ]
            if prompt.image and self.vision:
                before = 2 * (prompt.image_turn % len(prompt.texts))
                parts[before] = self.vision.encode(pieces[before], prompt.image)
            ids = [token for part in parts for token in part]
        else:
            ids = self._encode(self._render(prompt) + tail)
        return ids + (self._literal(f"{prompt.begun}\n{prompt.cue}".removeprefix("\n")) if prompt.cue else [])

    def fits(self, prompts: Iterable[Prompt], limit: int) -> bool:
        """Whether each has at most `limit` tokens. One that is far too long is not tokenized to find that out."""
        return all(sum(map(len, p.texts)) <= 64 * limit and len(self.prompt(p)) <= limit for p in prompts)

    def reply(self, answer: str, rationale: str | None = None) -> list[int]:
        """The tokens to learn. They are encoded apart from the prompt, so no token can span both."""
        if rationale is None:
            return [*self._literal(self._lead + answer), self.end]
        if not self._thinks:
            return [*self._literal(self._lead + conclusion(answer, rationale)), self.end]
        opening = [] if self._opens_think else self._encode("<think>\n")
        closing = self._encode("\n</think>\n\n")
        return [*opening, *self._literal(rationale), *closing, *self._literal(conclusion(answer)), self.end]

    def size(self, text: str) -> int:
        return len(self._literal(text))

    def text(self, ids: Sequence[int], marks: bool = False) -> str:
        kept = [index for index in ids if marks or index not in self._marks]
        with TOKENIZING:
            return str(self.tokenizer.decode(kept, clean_up_tokenization_spaces=False))

    def parse(self, ids: Sequence[int], prompt: Prompt) -> str:
        """A reply to `prompt`, whole or in part, with any thought between think tags."""
        opened = self._opens_think and prompt.think and not prompt.cue
        return "<think>\n" + self.text(ids) if opened else self.text(ids)

    def _render(self, prompt: Prompt, generate: bool = True) -> str:
        messages = prompt.as_chat(prompt.image and {"type": "image"})
        for message in messages if self.vision else ():  # many such templates read only lists of parts
            if isinstance(message["content"], str):
                message["content"] = [{"type": "text", "text": message["content"]}]
        rendered = self.tokenizer.apply_chat_template(
            messages,
            chat_template=self.template,
            tokenize=False,
            add_generation_prompt=generate,
            enable_thinking=bool(prompt.think),
        )
        return str(rendered)

    def _encode(self, text: str, literal: bool = False) -> list[int]:
        with TOKENIZING:
            ids = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=literal, verbose=False)
        return list(ids)

    def _literal(self, text: str) -> list[int]:
        return self._encode(text, literal=True)
