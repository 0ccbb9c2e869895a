"""For `dry_run`: the calls that the teacher will get, and the most tokens that they can cost."""

from collections.abc import Callable
from dataclasses import dataclass

from ..data.prompts import Prompt
from ..distill.teacher import (
    DESCRIPTION_TOKENS,
    TYPICAL_CHARACTERS,
    TYPICAL_QUESTIONS,
    chain_prompt,
    explanation_prompt,
)
from ..generation.server import most_prompt_tokens
from .config import Config
from .inputs import Inputs
from .teaching import compared, unchained

_WORD = 40  # tokens allowed for a topic's word
_TURN = 32  # and for a chat template's marks around two more turns, with the line that states an answer


@dataclass(frozen=True)
class Calls:
    purpose: str
    count: int
    prompt_tokens: int
    reply_tokens: int


def teacher_calls(config: Config, inputs: Inputs) -> list[Calls]:
    """Upper bounds, whatever the reply cache holds already. A server's prompts are counted in bytes."""
    settings, recipe, splits, most = config.distill, config.distill.recipe, inputs.splits, config.teacher.max_tokens
    chat = inputs.teacher.chat() if inputs.teacher else None
    size: Callable[[Prompt], int] = (lambda prompt: len(chat.prompt(prompt))) if chat else most_prompt_tokens
    asked = unchained(inputs, splits.train) if recipe.writer == "teacher" else []
    guided = bool(asked and inputs.topic_encoder)
    topics = min(config.topics.count, len(asked)) * guided
    longest = sorted((e.question[:TYPICAL_CHARACTERS] for e in splits.train), key=lambda text: -len(text.encode()))
    explanation = size(explanation_prompt(settings, [], [])) + config.topics.words * _WORD
    explanation += sum(len(text.encode()) + 4 for text in longest[:TYPICAL_QUESTIONS])
    samples = settings.written
    prompts = sum(size(chain_prompt(settings, e, "?" * guided)) + DESCRIPTION_TOKENS * guided for e in asked)
    calls = [
        Calls("explain topics", topics, topics * explanation, topics * DESCRIPTION_TOKENS),
        Calls("write chains", samples * len(asked), samples * prompts, samples * len(asked) * most),
    ]
    if recipe.edit == "revise":
        added = size(Prompt.of(settings.prompts.critique + settings.prompts.revise)) + 2 * _TURN
        given = {e.key: rows[0].rationale or "" for e in splits.train if (rows := splits.chain_rows(e))}
        drafts = [len(given[e.key].encode()) if e.key in given else most for e in splits.train]
        prompts = sum(size(chain_prompt(settings, e)) + added for e in splits.train) + sum(drafts)
        calls.append(Calls("revise them", 2 * len(drafts), 2 * prompts + len(drafts) * most, 2 * len(drafts) * most))
    bare = [e for e in (*splits.calibration, *splits.test) if not e.answers]
    references = [e for e in compared(config, splits.test) if e.answers]
    for purpose, questions, times in (
        ("label held-out questions", bare, settings.samples),
        ("write references", references, 1),
    ):
        asked = unchained(inputs, questions) if config.trains else []
        prompts = sum(size(chain_prompt(settings, e)) for e in asked)
        calls.append(Calls(purpose, times * len(asked), times * prompts, times * len(asked) * most))
    return [part for part in calls if part.count]
