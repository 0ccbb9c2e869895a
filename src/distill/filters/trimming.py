"""The filter that shortens chains: a thought ends where its answer was settled."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from ...data.chains import Chain, ChainExit
from ...data.chat.thoughts import joined
from ...grading.answers import read_reply
from ...grading.steps import steps_of
from ...settings import Settings
from ..checking import is_right, vote_of
from ..context import FilterContext
from ..reading import CUT_OFF, is_trace, thought_of, visible_of
from ..thinker import paragraph_ends
from .finishing import closes_on_answer

_FEWEST_WORDS = 3  # of a brief reply, so that it is more than a box or a heading


class Trim(Settings):
    """Ends each kept thought where its answer is written down and settled. It follows `right_answer`."""

    reply: Literal["brief", "full"] = "brief"

    def __call__(self, chains: list[Chain], context: FilterContext) -> list[Chain]:
        assert context.thinker
        traces = [index for index, chain in enumerate(chains) if chain.kept and _can_be_trimmed(chain)]
        filtered = list(chains)
        for index, exits in zip(traces, context.thinker.exits_of([chains[index] for index in traces]), strict=True):
            chain = chains[index]
            end = settled_end(chain, exits)
            if end is None:  # only the visible reply came to the answer, so all of it is needed
                filtered[index] = chain.reject(CUT_OFF) if chain.forced else chain
                continue
            visible = brief_reply(chain) if self.reply == "brief" else visible_of(chain)
            text = joined(thought_of(chain)[:end], visible, ended=True)
            if text != chain.text:
                before = chain.trimmed_from or len(chain.text)
                filtered[index] = replace(
                    chain, text=text, working=steps_of(text), step_nll=(), exits=None, trimmed_from=before
                )
        return filtered


def trims(filters: Iterable[object]) -> bool:
    return any(isinstance(chain_filter, Trim) for chain_filter in filters)


def settled_end(chain: Chain, exits: Sequence[ChainExit]) -> int | None:
    """Return the thought's length at the first exit from which every exit gives the chain's answer.

    The thought must have just come to that answer, or be whole. An exit may guess the last step, and a model that is
    taught to stop there also stops where it would guess wrongly.
    """
    thought = thought_of(chain)
    end = None
    for taken in reversed(exits):
        if not _gives_its_answer(chain, taken.answer):
            break
        is_fit_end = closes_on_answer(chain, thought[: taken.end]) if taken.end < len(thought) else not chain.forced
        if is_fit_end:
            end = taken.end
    return end


def brief_reply(chain: Chain) -> str:
    """Return the fewest closing paragraphs of the visible reply that give its answer in words."""
    visible = visible_of(chain)
    for start in reversed(paragraph_ends(visible)[:-1]):
        closing = visible[start:].lstrip()
        reading = read_reply(closing, chain.example)
        words = sum(word.strip("*.,:").isalpha() for word in closing.split())
        keeps_its_mark = reading.stated or not chain.stated
        if words >= _FEWEST_WORDS and keeps_its_mark and _gives_its_answer(chain, reading.answer):
            return closing
    return visible


def _can_be_trimmed(chain: Chain) -> bool:
    """Tell whether it has a thought, and then a reply with an answer of its own."""
    return is_trace(chain) and bool(chain.answer) and not (chain.unchecked or chain.example.body)


def _gives_its_answer(chain: Chain, answer: str | None) -> bool:
    if vote_of(replace(chain, answer=answer)) == vote_of(chain):
        return True
    return bool(chain.example.answers) and is_right(chain.example, answer) and is_right(chain.example, chain.answer)
