"""A model's opinion of whether a chain's steps are sound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..data.chains import Chain
from ..data.example import Example, Message
from ..data.prompts import Prompt, conclusion, question_text
from ..data.trials import Reply
from ..errors import InputError
from ..generation.base import Generator, Request, complete
from ..grading.texts import truth_of
from .teacher import filled

VERDICT_TOKENS = 1  # so that the reply's probability is the verdict's


def judge_prompt(template: str, example: Example, steps: str) -> Prompt:
    """It holds no gold answer."""
    turn = filled(template, question=question_text(example), steps=steps)
    return Prompt((*example.messages, Message("user", turn)), image=example.image, image_turn=len(example.messages))


@dataclass(frozen=True)
class Judge:
    generator: Generator
    template: str
    fits: Callable[[Prompt], bool]

    def __call__(self, chains: Sequence[Chain]) -> list[float]:
        """The probability of "Yes": 1 or 0 from a server without log-probabilities, and NaN without a verdict."""
        prompts = [judge_prompt(self.template, c.example, conclusion(c.answer or "", c.text)) for c in chains]
        asked = [index for index, prompt in enumerate(prompts) if self.fits(prompt)]
        replies = complete(self.generator, [Request(prompts[index], VERDICT_TOKENS) for index in asked])
        verdicts = dict(zip(asked, map(_probability_of_yes, replies), strict=True))
        if (unread := len(chains) - sum(not math.isnan(verdict) for verdict in verdicts.values())) > len(chains) / 2:
            raise InputError(
                f"The judge said neither Yes nor No to {unread:,} of {len(chains):,} chains. Set judge.name to a model "
                "that follows distill.prompts.judge, or raise limits.prompt if the chains are longer."
            )
        return [verdicts.get(index, math.nan) for index in range(len(chains))]


def _probability_of_yes(reply: Reply) -> float:
    verdict = truth_of((reply.text or "").strip(" .\n"))
    if verdict is None:
        return math.nan
    sureness = math.exp(reply.logprobs[0]) if reply.logprobs else 1
    return sureness if verdict else 1 - sureness
