"""The one interface to anything that generates text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import NonNegativeFloat, PositiveInt

from ..data.prompts import Prompt
from ..data.trials import Reply
from ..settings import Settings


class Sampling(Settings):
    temperature: NonNegativeFloat = 0.0  # 0 is greedy
    top_k: PositiveInt | None = None


GREEDY = Sampling()


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    max_tokens: int
    sampling: Sampling = GREEDY
    seed: int = 0


class Generator(Protocol):
    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's index and reply as soon as it is finished, in any order."""
        ...


def complete(generator: Generator, requests: Sequence[Request]) -> list[Reply]:
    replies = dict(generator.generate(requests))
    return [replies[index] for index in range(len(requests))]
