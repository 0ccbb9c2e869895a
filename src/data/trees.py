"""Training rows: one question's short and long sequences, with their common prefix held once."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

from .chat import Chat
from .example import Example
from .prompts import Prompts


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

    @classmethod
    def of(cls, pairs: Sequence[tuple[list[int], list[int]]]) -> "Tree":
        """From the (prompt, reply) ids of each mode."""
        prefix = commonprefix([prompt[:-1] for prompt, _ in pairs])
        branches = (Branch(array("i", prompt[len(prefix) :]), array("i", reply)) for prompt, reply in pairs)
        return cls(array("i", prefix), tuple(branches))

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


def encode(
    examples: Iterable[Example], chat: Chat, prompts: Prompts, short: int, long: int, window: int, counts: Counter[str]
) -> list[Tree]:
    """A reply that is longer than its limit, or that overruns the model's window, is dropped and never cut."""
    trees = []
    for example in examples:
        prompt, reply = chat.prompt(prompts.ask(example, "short")), chat.reply(example.answers[0])
        if len(reply) > min(short, window - len(prompt)):
            counts["train rows dropped: answer longer than limits.short"] += 1
            continue
        pairs = [(prompt, reply)]
        if example.rationale:
            prompt, reply = chat.prompt(prompts.ask(example, "long")), chat.reply(example.answers[0], example.rationale)
            if len(reply) <= min(long, window - len(prompt)):
                pairs.append((prompt, reply))
            else:
                counts["rationales dropped: longer than limits.long"] += 1
        counts["train rows without a rationale, which train the short mode only"] += len(pairs) == 1
        trees.append(Tree.of(pairs))
    return trees
