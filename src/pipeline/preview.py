"""What `dry_run=true` prints: the data as the model would see it. No weights are loaded and no server is called."""

from collections import Counter

from ..data.sources import SPLITS
from ..data.trees import Tree
from ..errors import InputError
from ..models.architectures import shares_prefixes
from .config import Config
from .inputs import Inputs
from .stages import check_memory


def preview(config: Config, inputs: Inputs) -> None:
    splits, chat = inputs.splits, inputs.chat
    if chat and inputs.train:
        tree = max(inputs.train[:1000], key=lambda tree: len(tree.branches))
        for mode, branch in zip(("short", "long"), tree.branches, strict=False):
            prompt, reply = chat.text([*tree.prefix, *branch.prompt], marks=True), chat.text(branch.reply, marks=True)
            print(f"--- {mode} mode, with its {len(branch.reply)} supervised tokens in ⟦ ⟧\n{prompt}⟦{reply}⟧\n")
    for mode in config.modes if splits.test else ():
        if not (inputs.train and mode in ("short", "long")):
            asked = config.prompts.ask(splits.test[0], mode, config.prompts.tale_default if mode == "tale" else None)
            print(f"--- {mode} mode\n{chat.text(chat.prompt(asked), marks=True) if chat else asked.turns[-1]}\n")
    for name in SPLITS:
        sizes = Counter(f"{example.benchmark} ({example.kind})" for example in getattr(splits, name))
        sizes.update(trial.benchmark for trial in inputs.trials if trial.split == name)
        print(f"{name}: {sizes.total():,} rows" + "".join(f"\n  {label}: {size:,}" for label, size in sizes.items()))
    for reason, count in (+splits.counts).items():
        print(f"{count:,} {reason}")
    if inputs.source and inputs.train:
        _print_tokens(inputs.train, config.finetune.share_prefix, inputs.source.config())
    if questions := len(splits.calibration) + len(splits.test):
        most = sum(getattr(config.limits, mode, config.limits.long) for mode in config.modes)
        print(f"Trials: {questions * len(config.modes):,} replies of at most {questions * most:,} tokens in all.")
    try:
        if inputs.source:
            check_memory(config, inputs.source, config.trains)
    except InputError as error:
        print(f"On this machine the run would be refused. {error}")


def _print_tokens(trees: list[Tree], share_prefix: bool, model_config: object) -> None:
    longest = max(length for tree in trees for length in tree.lengths)
    plain, shared = sum(sum(tree.lengths) for tree in trees), sum(tree.size for tree in trees)
    how = f"{plain:,} tokens as plain rows"
    if share_prefix and shares_prefixes(model_config, longest):
        how = f"{shared:,} tokens with shared prefixes ({plain:,} without)"
    print(f"An epoch: {how}, {sum(tree.labels for tree in trees):,} supervised. The longest sequence has {longest:,}.")
