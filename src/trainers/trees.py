"""Training rows: one question's short and long sequences, with their common prefix held once."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from ..data.chat.thoughts import split_normal_form
from ..data.chat.tokens import Chat
from ..data.example import Example
from ..data.exchanges import ToolCall
from ..data.images import ImageRef
from ..data.modes import DRAFT, LONG, SHORT, Mode
from ..data.prompts import conclusion
from ..storage import digest

TOO_LONG = "rationales dropped: longer than limits.long"
_MOST_BRANCHES = 8  # a tree may have to fit in one micro-batch
Pair = tuple[list[int], list[int]]  # the ids of a prompt and its reply


@dataclass(frozen=True, slots=True)
class Branch:
    prompt: Sequence[int]  # the part after the prefix; never empty, as its last token predicts the reply's first
    reply: Sequence[int]  # the supervised tokens, with the end token

    @property
    def inputs(self) -> list[int]:
        return [*self.prompt, *self.reply[:-1]]


@dataclass(frozen=True, slots=True)
class Tree:
    prefix: Sequence[int]
    branches: tuple[Branch, ...]
    picture: ImageRef | None = None

    @classmethod
    def of(cls, pairs: Sequence[Pair], picture: ImageRef | None = None) -> "Tree":
        prefix = commonprefix([prompt[:-1] for prompt, _ in pairs])
        branches = (Branch(array("i", prompt[len(prefix) :]), array("i", reply)) for prompt, reply in pairs)
        return cls(array("i", prefix), tuple(branches), picture)

    def fingerprint(self) -> str:
        return digest(list(self.prefix), [(list(b.prompt), list(b.reply)) for b in self.branches], self.picture)

    @property
    def labels(self) -> int:
        return sum(len(branch.reply) for branch in self.branches)

    @property
    def lengths(self) -> list[int]:
        """The input tokens of each sequence, were it computed alone."""
        return [len(self.prefix) + len(branch.prompt) + len(branch.reply) - 1 for branch in self.branches]

    @property
    def size(self) -> int:
        """The input tokens with the prefix computed once."""
        return sum(self.lengths) - len(self.prefix) * (len(self.branches) - 1)


@dataclass(frozen=True, slots=True)
class Rationale:
    """A reasoned reply to learn, with any thought in the normal form."""

    text: str
    answer: str | None = None  # follows `text`, where that holds only steps. Without it, `text` is learnt as it is
    tool_calls: tuple[ToolCall, ...] = ()

    def tokens(self, chat: Chat, mode: Mode) -> list[int]:
        thought, visible = split_normal_form(self.text)
        if self.answer is None:
            return chat.written_reply(thought, visible, calls=self.tool_calls, begin=mode.begin, think=mode.think)
        return chat.reply(self.answer, thought or visible, begin=mode.begin, think=mode.think)

    def message(self, mode: Mode) -> str:
        """Return the reply as text, for a trainer that applies the chat template itself."""
        thought, visible = split_normal_form(self.text)
        if self.answer is not None:
            return conclusion(self.answer, thought or visible)
        return self.text if mode.think and not mode.begin else visible


@dataclass(frozen=True, slots=True)
class SFTExample:
    """What one question teaches: a short answer, rationales, or both."""

    example: Example
    answer: str | None
    chains: Sequence[Rationale] = ()  # for the long mode
    drafts: Sequence[Rationale] = ()


def encode(
    targets: Iterable[SFTExample], chat: Chat, modes: Mapping[str, Mode], window: int, counts: Counter[str]
) -> list[Tree]:
    """Return the training rows. A reply that passes its limit or the model's window is dropped, and never cut."""
    short = modes[SHORT]
    trees = []
    for target in targets:
        pairs = []
        if target.answer is not None:
            prompt = chat.prompt(short.prompt(target.example))
            reply = chat.reply(target.answer, begin=short.begin)
            if len(reply) > min(short.limit, window - len(prompt)):
                counts["train rows dropped: answer longer than limits.short"] += 1
                continue
            pairs.append((prompt, reply))
        reasoned = reasoned_pairs(target.example, target.chains, chat, modes[LONG], window)
        if target.drafts:
            reasoned += reasoned_pairs(target.example, target.drafts, chat, modes[DRAFT], window)
        fitting = [pair for pair in reasoned if pair]
        counts[TOO_LONG] += len(reasoned) - len(fitting)
        if pairs and not fitting:
            counts["train rows without a rationale, which train the short mode only"] += 1
        trees += trees_of(pairs + fitting, target.example.image)
    return trees


def reasoned_pairs(
    example: Example, rationales: Sequence[Rationale], chat: Chat, mode: Mode, window: int
) -> list[Pair | None]:
    """Return the prompt's and reply's ids for each rationale, or None where its reply is too long."""
    if not rationales:
        return []
    asked = mode.prompt(example)
    prompt = chat.prompt(asked)
    if asked.body:
        mode = replace(mode, think=chat.thinking_after(asked))
    replies = (rationale.tokens(chat, mode) for rationale in rationales)
    return [(prompt, reply) if len(reply) <= min(mode.limit, window - len(prompt)) else None for reply in replies]


def trees_of(pairs: Sequence[Pair], image: ImageRef | None) -> list[Tree]:
    return [Tree.of(pairs[start : start + _MOST_BRANCHES], image) for start in range(0, len(pairs), _MOST_BRANCHES)]
