"""What the teacher is asked, and the chains that come of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..data.chains import Chain
from ..data.example import Example, Message
from ..data.prompts import Prompt, conclusion, question_text
from ..data.trials import Reply
from ..generation.base import Generator, Request, Sampling, complete
from ..grading.answers import split_thinking
from ..storage import seed_of
from .arithmetic import equations
from .reading import NO_STEPS, chain_of
from .settings import DistillSettings

DESCRIPTION_TOKENS = 128
TYPICAL_QUESTIONS, TYPICAL_CHARACTERS = 3, 300
_DOUBTFUL = 0.2  # Curation drops this share of all steps, the least confident
Key = tuple[str, str]


def explanation_prompt(settings: DistillSettings, words: Sequence[str], questions: Sequence[str]) -> Prompt:
    shown = "\n".join(f"- {question[:TYPICAL_CHARACTERS]}" for question in questions)
    return Prompt.of(_filled(settings.prompts.explain, words=", ".join(words), questions=shown))


def chain_prompt(settings: DistillSettings, example: Example, description: str | None = None) -> Prompt:
    """It holds no gold answer."""
    topic = _filled(settings.prompts.topic, description=description) if description else None
    turn = "\n\n".join(filter(None, (topic, question_text(example, settings.prompts.reason))))
    return Prompt(
        (*example.messages, Message("user", turn)), think=True, image=example.image, image_turn=len(example.messages)
    )


def _continued(prompt: Prompt, reply: str, question: str) -> Prompt:
    return replace(prompt, messages=(*prompt.messages, Message("assistant", reply), Message("user", question)))


def _filled(template: str, **values: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda slot: values.get(slot[1], slot[0]), template)


@dataclass(frozen=True)
class Teacher:
    generator: Generator
    settings: DistillSettings
    max_tokens: int
    size: Callable[[str], int] = len  # of a text, in tokens where the tokenizer is known

    def explain(self, topics: Sequence[tuple[Sequence[str], Sequence[str]]]) -> list[str]:
        """A description from each topic's words and typical questions. Where none comes whole, the words stand."""
        requests = [Request(explanation_prompt(self.settings, *topic), DESCRIPTION_TOKENS) for topic in topics]
        descriptions = []
        for (words, _), reply in zip(topics, complete(self.generator, requests), strict=True):
            text = " ".join(split_thinking(reply.text or "")[1].split())
            descriptions.append((text[: text.rfind(". ") + 1] if reply.cut_off else text) or ", ".join(words))
        return descriptions

    def write(
        self, asked: Sequence[tuple[Example, Prompt]], samples: int, doubts: dict[Key, list[float]] | None = None
    ) -> list[Chain]:
        """`samples` chains a question. `doubts` gets each first chain's mean surprise, step by step."""
        rows = [(example, prompt, sample) for example, prompt in asked for sample in range(samples)]
        chains = {}
        for index, reply in self.generator.generate([self._request(prompt, sample) for _, prompt, sample in rows]):
            example, _, sample = rows[index]
            chains[index] = chain = chain_of(example, reply, sample)
            if doubts is not None and not sample and reply.logprobs and not chain.fault:
                doubts[chain.key] = self._doubts(chain, reply)
        return [chains[index] for index in range(len(rows))]

    def revise(self, drafts: Sequence[Chain]) -> list[Chain]:
        """Feedback: the teacher criticises each draft, and writes it anew. A draft that is no chain stays as it is."""
        prompts, whole = self.settings.prompts, [draft for draft in drafts if not draft.fault]
        talks = [
            _continued(chain_prompt(self.settings, d.example), conclusion(d.answer or "", d.text), prompts.critique)
            for d in whole
        ]
        critiques = complete(self.generator, [self._request(replace(talk, think=False), 0) for talk in talks])
        asked = [
            (draft.example, _continued(talk, split_thinking(critique.text or "")[1] or "-", prompts.revise))
            for draft, talk, critique in zip(whole, talks, critiques, strict=True)
        ]
        revised = iter(self.write(asked, 1))
        return [draft if draft.fault else replace(next(revised), id=draft.id) for draft in drafts]

    def _request(self, prompt: Prompt, sample: int) -> Request:
        seed = seed_of(self.settings.seed, prompt.texts, sample)
        return Request(prompt, self.max_tokens, Sampling(temperature=self.settings.temperature), seed)

    def _doubts(self, chain: Chain, reply: Reply) -> list[float]:
        """A reply does not say which token is which, so each step gets its share of them by size."""
        logprobs, text, steps = np.asarray(reply.logprobs), reply.text or "", chain.steps
        start = self.size(text[: max(0, text.find(steps[0]))])
        edges = np.cumsum([start, *(self.size(f" {step}") for step in steps)])
        edges = (edges * len(logprobs) / max(edges[-1], self.size(text))).round().astype(int)
        edges = edges.clip(max=len(logprobs) - 1)
        return [float(-logprobs[a : max(b, a + 1)].mean()) for a, b in pairwise(edges)]


def curate(chains: Sequence[Chain], doubts: Mapping[Key, list[float]]) -> list[Chain]:
    """Curation: drop the steps that the teacher doubted most, that repeat another, or whose arithmetic is false."""
    limit = np.quantile([doubt for steps in doubts.values() for doubt in steps] or [0], 1 - _DOUBTFUL)
    curated = []
    for chain in chains:
        steps = chain.steps
        sure = (s for s, doubt in zip(steps, doubts.get(chain.key, [0] * len(steps)), strict=True) if doubt <= limit)
        text = "\n".join(step for step in dict.fromkeys(sure) if all(found.holds for found in equations(step)))
        curated.append(chain if chain.fault else replace(chain, text=text, fault=None if text else NO_STEPS))
    return curated
