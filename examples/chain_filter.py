"""A chain filter of your own: reject the chains that hedge.

cotwise train +experiment=eccot_filter data.train=chains.csv \\
  'distill.filters=[{_target_: cotwise.distill.filters.right_answer}, {_target_: examples.chain_filter.NoHedging}]'

Filters run in the order of the list. Each returns every chain, so that chains.jsonl can say why one was left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cotwise.data.chains import Chain
from cotwise.distill.context import FilterContext


@dataclass
class NoHedging:
    words: Sequence[str] = ("maybe", "perhaps", "I guess")  # set them in the list: {_target_: ..., words: [wait]}

    def __call__(self, chains: list[Chain], context: FilterContext) -> list[Chain]:
        hedge = re.compile("|".join(rf"\b{re.escape(word)}\b" for word in self.words), re.IGNORECASE)
        return [chain.reject("hedges") if hedge.search(chain.text) else chain for chain in chains]
