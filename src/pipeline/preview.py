"""What `dry_run=true` prints: the data as the model would see it. No weights are loaded and no server is called."""

import re
from collections import Counter

from ..data.sources import SPLITS
from ..data.trees import Tree
from ..distill.teacher import chain_prompt
from ..errors import InputError
from ..models.architectures import shares_prefixes
from .config import Config
from .inputs import Inputs
from .memory import check_models
from .teacher_cost import teacher_calls
from .teaching import unchained

_FEW = 100


def preview(config: Config, inputs: Inputs) -> None:
    splits, chat = inputs.splits, inputs.chat
    if chat and inputs.train:
        tree = max(inputs.train[:1000], key=lambda tree: len(tree.branches))
        for mode, branch in zip(("short", "long"), tree.branches, strict=False):
            prompt, reply = chat.text([*tree.prefix, *branch.prompt], marks=True), chat.text(branch.reply, marks=True)
            print(
                f"--- {mode} mode, with its {len(branch.reply)} supervised tokens in ⟦ ⟧\n{_folded(prompt)}⟦{reply}⟧\n"
            )
    if config.teacher.name and (asked_about := unchained(inputs, splits.train)):
        topic = "<the teacher's description of its topic>" if inputs.topic_encoder else None
        print(f"--- the teacher's prompt\n{chain_prompt(config.distill, asked_about[0], topic).texts[0]}\n")
    for mode in config.modes if splits.test and not config.only_filters else ():
        if not (inputs.train and mode in ("short", "long")):
            asked = config.all_modes[mode].prompt(splits.test[0])
            print(
                f"--- {mode} mode\n{_folded(chat.text(chat.prompt(asked), marks=True)) if chat else asked.texts[-1]}\n"
            )
    for name in SPLITS:
        sizes = Counter(f"{example.benchmark} ({example.kind})" for example in getattr(splits, name))
        sizes.update(trial.benchmark for trial in inputs.trials if trial.split == name)
        print(f"{name}: {sizes.total():,} rows" + "".join(f"\n  {label}: {size:,}" for label, size in sizes.items()))
    if 0 < min(len(splits.calibration), len(splits.test)) < _FEW and config.graded:
        print(f"With under {_FEW} calibration or test rows, routers and intervals are rough. Add questions.")
    for reason, count in (+splits.counts).items():
        print(f"{count:,} {reason}")
    if inputs.source:
        print(f"Model: {inputs.source.name}" + f", with trainer.max_epochs={config.trainer.max_epochs}" * config.trains)
    if inputs.source and inputs.train:
        _print_tokens(inputs.train, config.finetune.share_prefix, inputs.source.config())
    if config.distills:
        _print_chains(config, inputs)
    if not config.only_filters and (questions := len(splits.calibration) + len(splits.test)):
        most = sum(getattr(config.limits, mode, config.limits.long) for mode in config.modes)
        print(f"Trials: {questions * len(config.modes):,} replies of at most {questions * most:,} tokens in all.")
    try:
        check_models(config, inputs)
    except InputError as error:
        print(f"On this machine the run would be refused. {error}")


def _folded(text: str) -> str:
    """An image's hundreds of equal tokens as one, with their count."""
    return re.sub(r"(<[^<>\s]+>)\1{3,}", lambda run: f"{run[1]}*{len(run[0]) // len(run[1])}", text)


def _print_chains(config: Config, inputs: Inputs) -> None:
    print(f"Chains in the data: {sum(len(inputs.splits.chain_rows(e)) for e in inputs.splits.train):,}")
    calls = teacher_calls(config, inputs) if config.teacher.name else []
    prompt, reply = sum(part.prompt_tokens for part in calls), sum(part.reply_tokens for part in calls)
    print(
        f"Teacher: at most {sum(part.count for part in calls):,} calls and {prompt + reply:,} tokens "
        f"({prompt:,} in prompts, {reply:,} in replies)."
    )
    for part in calls:
        print(f"  {part.count:,} to {part.purpose}")


def _print_tokens(trees: list[Tree], share_prefix: bool, model_config: object) -> None:
    longest = max(length for tree in trees for length in tree.lengths)
    plain, shared = sum(sum(tree.lengths) for tree in trees), sum(tree.size for tree in trees)
    how = f"{plain:,} tokens as plain rows"
    if share_prefix and shares_prefixes(model_config, longest):
        how = f"{shared:,} tokens with shared prefixes ({plain:,} without)"
    print(f"An epoch: {how}, {sum(tree.labels for tree in trees):,} supervised. The longest sequence has {longest:,}.")
