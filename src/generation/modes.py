"""Ask a model in each mode, charge it for every call, and grade what it says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..data.example import Example
from ..data.modes import Limits, Prompts, build_modes
from ..data.prompts import Prompt
from ..data.trials import Reply
from ..grading.answers import read_answer, split_thinking
from ..grading.metrics import judge
from ..storage import seed_of
from .base import GREEDY, Generator, Request, Sampling, complete

_EXTRACTION_TOKENS = 8
_ESTIMATE_TOKENS = 16


@dataclass(frozen=True)
class ModeRunner:
    """Shared by trials and by `Reasoner`, so that a served question is asked as the evaluated ones were."""

    generator: Generator
    prompts: Prompts
    limits: Limits
    sampling: Sampling = GREEDY
    seed: int = 0

    def ask(self, examples: Sequence[Example], mode: str) -> list[Reply]:
        if mode == "tale":
            return self._tale(examples)
        prompts = [build_modes(self.prompts, self.limits)[mode].prompt(example) for example in examples]
        if mode == "probe":
            return self._call(prompts, self.limits.probe)
        if mode == "short":
            return list(map(_graded, examples, self._call(prompts, self.limits.short)))
        return self._reason(examples, prompts)

    def _call(self, prompts: Sequence[Prompt], max_tokens: int, how: Literal["set", "greedy"] = "set") -> list[Reply]:
        if how == "greedy" or not self.sampling.temperature:
            return complete(self.generator, [Request(prompt, max_tokens) for prompt in prompts])
        seeds = [seed_of(self.seed, prompt.hashed_form()) for prompt in prompts]
        requests = [
            Request(prompt, max_tokens, self.sampling, seed) for prompt, seed in zip(prompts, seeds, strict=True)
        ]
        return complete(self.generator, requests)

    def _reason(self, examples: Sequence[Example], prompts: Sequence[Prompt]) -> list[Reply]:
        replies = list(map(_graded, examples, self._call(prompts, self.limits.long)))
        for kind, cue in self.prompts.extraction.items():
            unclear = [i for i, e in enumerate(examples) if e.kind == kind and self._needs_extraction(e, replies[i])]
            begun = [split_thinking(replies[index].text or "")[1] for index in unclear]
            follow_ups = [
                replace(prompts[i], think=False, begun=text, cue=cue) for i, text in zip(unclear, begun, strict=True)
            ]
            extras = self._call(follow_ups, self.limits.short if kind == "text" else _EXTRACTION_TOKENS, "greedy")
            for index, extra in zip(unclear, extras, strict=True):
                example, first = examples[index], replies[index]
                reading = read_answer(f"Answer: {(extra.text or '').strip(': ')}", kind, example.choices)
                replies[index] = _charged(
                    _judged(example, first, reading.answer if reading.stated else first.answer), extra
                )
        return replies

    def _needs_extraction(self, example: Example, reply: Reply) -> bool:
        if reply.cut_off or self.prompts.extract == "never":
            return False
        always = self.prompts.extract == "always" and example.kind == "choice"
        return always or not read_answer(reply.text or "", example.kind, example.choices).stated

    def _tale(self, examples: Sequence[Example]) -> list[Reply]:
        """TALE: one call estimates a token budget, and a second is asked to reason within it."""
        tale = build_modes(self.prompts, self.limits)["tale"]
        estimates = self._call(
            [replace(tale, instruction=self.prompts.tale_estimate).prompt(e) for e in examples],
            _ESTIMATE_TOKENS,
            "greedy",
        )
        prompts = []
        for example, estimate in zip(examples, estimates, strict=True):
            found = re.search(
                r"(?:\[\[|budget\W*|^\s*(?=\d+\W*(?:tokens\W*)?$))([1-9]\d{0,5})", estimate.text or "", re.I
            )
            budget = min(int(found[1]), self.limits.long) if found else self.prompts.tale_default
            prompts.append(replace(tale, instruction=self.prompts.tale.replace("{n}", str(budget))).prompt(example))
        return list(map(_charged, self._reason(examples, prompts), estimates))


def _graded(example: Example, reply: Reply) -> Reply:
    """A cut-off reply has no answer: its last number or letter is wherever the limit happened to fall."""
    if reply.cut_off:
        return replace(_judged(example, reply, None), parsed=True)
    return _judged(example, reply, read_answer(reply.text or "", example.kind, example.choices).answer)


def _judged(example: Example, reply: Reply, answer: str | None) -> Reply:
    correct, score = judge(example, answer) if example.answers else (None, None)
    return replace(reply, answer=answer, parsed=answer is not None, correct=correct, score=score)


def _charged(reply: Reply, extra: Reply) -> Reply:
    prompt_tokens = None if reply.prompt_tokens is None else reply.prompt_tokens + (extra.prompt_tokens or 0)
    return replace(reply, tokens=reply.tokens + extra.tokens, prompt_tokens=prompt_tokens)
