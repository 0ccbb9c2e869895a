"""Make prompts fit their limit by shortening the context, never the question."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .chat import Chat
from .example import Example
from .modes import Mode


@dataclass(frozen=True)
class ContextTruncator:
    modes: Sequence[Mode]  # the prompt must fit in each
    limit: int  # of a prompt
    reply: int  # the limit of a long reply
    chat: Chat | None = None  # without one, four characters count as a token
    window: int = 1 << 30

    def fit(self, example: Example) -> Example | None:
        """The example with as much of its context's start as fits, in whole words. None if nothing does."""
        # Where the model's window is the limit, a context gives way to the reply too.
        limit = min(self.limit, self.window - (min(self.reply, self.window // 4) if example.context else 1))

        def fits(shown: int | None) -> bool:
            prompts = [mode.prompt(replace(example, shown=shown)) for mode in self.modes]
            if self.chat:
                return self.chat.fits(prompts, limit)
            return all(sum(map(len, prompt.texts)) <= 4 * limit for prompt in prompts)

        if fits(None):
            return example
        context = (example.context or "")[: 16 * limit]
        shown = bisect_left(range(1, len(context) + 1), True, key=lambda size: not fits(size))
        gap = max(context.rfind(space, max(0, shown - 40), shown + 1) for space in " \n")
        return replace(example, shown=gap if gap > 0 and fits(gap) else shown) if shown else None
