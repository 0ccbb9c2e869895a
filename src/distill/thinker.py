"""A local model, asked as it is in use: for its own chains, and for its answer part of the way through a thought."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..data.chains import Chain, ChainExit
from ..data.chat.thoughts import joined, split_normal_form
from ..data.chat.tokens import Chat
from ..data.example import Example
from ..data.modes import Mode
from ..data.trials import Exit, Reply
from ..generation.base import Request, complete
from ..generation.exits import PARAGRAPH_END, ExitPlan, next_exit
from ..generation.modes import ModeRunner
from ..models.reference import ModelRef, context_window
from .reading import CUT_OFF, chain_of, settle_unstated, thought_of


@dataclass(frozen=True)
class Thinker:
    model: ModelRef
    runner: ModeRunner
    mode: Mode  # the long one

    def write(self, questions: Sequence[Example], samples: int, temperature: float, keeps_forced: bool) -> list[Chain]:
        """Sample the model as a trial does. A thought that reached its limit is cut off, unless `keeps_forced`."""
        mode = replace(self.mode, temperature=temperature, force_answer=False)
        runner = replace(self.runner, prompts=self.runner.prompts.model_copy(update={"extract": "never"}))
        asks = [(question, replace(mode, sample=sample)) for question in questions for sample in range(samples)]
        chains = []
        for (question, asked), reply in zip(asks, runner.ask(asks), strict=True):
            chain = replace(chain_of(question, reply, asked.sample), forced=reply.finish_reason == "forced")
            if chain.forced and not keeps_forced:
                chain = replace(chain, answer=None, fault=CUT_OFF)
            if runner.records_exits and not chain.fault:
                chain = replace(chain, exits=self._recorded_exits(question, reply))
            chains.append(chain)
        return settle_unstated(chains)

    def exits_of(self, chains: Sequence[Chain]) -> list[tuple[ChainExit, ...]]:
        """Return each chain's exits. Where none were recorded, the model reads the thought up to each, and answers."""
        places = [(index, end) for index, chain in enumerate(chains) for end in self._places_to_ask(chain)]
        requests = [self._request(chains[index], end) for index, end in places]
        exits = [list(chain.exits or ()) for chain in chains]
        for (index, end), reply in zip(places, complete(self.runner.generator, requests), strict=True):
            plan = self._plan(chains[index].example)
            answer = plan.with_answer(Exit(at=0, tokens=reply.tokens, text=reply.text)).answer
            exits[index].append(ChainExit(end, answer))
        return list(map(tuple, exits))

    @cached_property
    def _chat(self) -> Chat:
        return self.model.chat()

    @cached_property
    def _longest_prompt(self) -> int:
        return context_window(self.model.config()) - self.runner.answer_limit

    def _recorded_exits(self, question: Example, reply: Reply) -> tuple[ChainExit, ...]:
        """Place each exit in the thought's text. Sampled tokens may differ from the tokenizer's own by a few."""
        thought, visible = split_normal_form(reply.text or "")
        if not thought:
            return ()
        chat = self._chat
        ids = chat.written_reply(thought, visible, think=self.mode.think)
        prompt = self.mode.prompt(question)
        ends = paragraph_ends(thought)
        exits = []
        for taken in reply.exits:
            so_far = split_normal_form(chat.parse(ids[: taken.at], prompt))[0] or ""
            nearest = min((abs(end - len(so_far)), end) for end in ends)[1]
            exits.append(ChainExit(len(thought) if taken.last else nearest, taken.answer))
        return tuple(exits)

    def _places_to_ask(self, chain: Chain) -> list[int]:
        """Return where the model would have taken exits in this thought. One that passes its window has none."""
        if chain.exits is not None:
            return []
        chat = self._chat
        thought = thought_of(chain)
        if not chat.fits([self._request(chain, len(thought)).prompt], self._longest_prompt):
            return []
        places = []
        tokens = 0
        start = 0
        due = next_exit(0)
        for end in paragraph_ends(thought):
            tokens += chat.size(thought[start:end])
            start = end
            if tokens >= due or end == len(thought):
                places.append(end)
                due = next_exit(tokens)
        return places

    def _request(self, chain: Chain, end: int) -> Request:
        plan = self._plan(chain.example)
        begun = joined(thought_of(chain)[:end], "", ended=True)
        prompt = replace(self.mode.prompt(chain.example), begun=begun, cue=plan.cue)
        return Request(prompt, plan.limit, ending=plan.ending, question=chain.key, purpose="answers at exits")

    def _plan(self, question: Example) -> ExitPlan:
        assert self.runner.prompts.exit
        return ExitPlan(self.runner.prompts.exit, self.runner.answer_limit, question)


def paragraph_ends(text: str) -> list[int]:
    """Return the length of the text up to the end of each of its paragraphs."""
    ends = []
    start = 0
    for paragraph in text.split(PARAGRAPH_END):
        if paragraph.strip():
            ends.append(start + len(paragraph.rstrip()))
        start += len(paragraph) + len(PARAGRAPH_END)
    return ends
