"""Fine-tuning and trials, as cached stages. Raise a stage's version when its code would give another result."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..data.example import Example
from ..data.prompts import question_label
from ..data.trials import Reply, Trial, read_trials, write_trials
from ..generation.modes import ModeRunner
from ..models.hardware import release_memory
from ..models.reference import ModelRef, find_model, with_vision
from ..storage import digest
from ..trainers.batching import count_steps
from .config import Config, GenerationSettings
from .generators import cached_generator
from .inputs import Inputs
from .memory import check_memory
from .runner import Runner

VERSIONS = {"finetune": 1, "trials": 1, "topics": 1, "csbert": 1}
History = list[dict[str, float]]
Log = Callable[[dict[str, float]], None]
Plan = Mapping[str, tuple[Sequence[Example], Sequence[str]]]  # by split: its questions, and the modes to ask them in


def tuned_model(runner: Runner, config: Config, inputs: Inputs, source: ModelRef, log: Log) -> tuple[ModelRef, History]:
    """Fine-tune, or find that it is done. Either way `log` gets every loss."""
    trained, trainer = False, config.trainer
    if config.distills and trainer.max_steps == -1:  # every method gets the steps of all the questions, kept or not
        steps = count_steps(len(inputs.splits.train), config.finetune.batch_size, trainer.limit_train_batches)
        trainer = trainer.model_copy(update={"max_epochs": -1, "max_steps": trainer.max_epochs * steps})

    def work(out: Path) -> None:
        from ..trainers.finetune import finetune

        nonlocal trained
        trained = True
        check_memory(config, source, trains=True)
        release_memory()
        settings = (config.finetune, config.optimizer, trainer, config.seed)
        finetune(source, inputs.train, inputs.validation, *settings, runner.ranks, out, log)

    tokens = [
        digest(
            list(tree.prefix), [(list(b.prompt), list(b.reply)) for b in tree.branches], *filter(None, [tree.picture])
        )
        for tree in (*inputs.train, *inputs.validation)
    ]
    settings = (config.finetune.hashed_settings(), config.optimizer, trainer.hashed_settings(), config.seed)
    folder = runner.run("finetune", (VERSIONS["finetune"], source.identity, tokens, len(inputs.train), settings), work)
    history: History = json.loads((folder / "history.json").read_bytes())
    for record in () if trained else history:
        log(record)
    if config.finetune.method == "full":
        return with_vision(find_model(str(folder / "weights")), source.vision), history
    return replace(source, adapter=folder / "weights"), history


def run_trials(runner: Runner, config: Config, source: ModelRef | None, plan: Plan) -> list[Trial]:
    """Each rank asks its share of the questions. Without a source, the model is the configured server's."""
    ranks, need_logprobs = runner.ranks, not source and config.needs_logprobs
    generator, identity = cached_generator(runner, config, source, config.model, need_logprobs)
    asked = [(split, example, modes) for split, (examples, modes) in plan.items() for example in examples]
    asked = list({example.key: (split, example, modes) for split, example, modes in asked}.values())

    def work(out: Path) -> None:
        asker = ModeRunner(generator, config.prompts, config.limits, config.sampling, config.seed)
        mine = sorted(asked, key=lambda row: _place(row[1]))[ranks.rank :: ranks.size]
        replies: list[dict[str, Reply]] = [{} for _ in mine]
        generator.expect("replies", sum(len(modes) for _, _, modes in mine))
        for block in _blocks([example for _, example, _ in mine], config.generation if source else None):
            for mode in dict.fromkeys(mode for _, modes in plan.values() for mode in modes):
                rows = [row for row in block if mode in mine[row][2]]
                for row, reply in zip(rows, asker.ask([mine[row][1] for row in rows], mode), strict=True):
                    replies[row][mode] = reply
        write_trials(
            out / f"{ranks.rank}-of-{ranks.size}.jsonl",
            (
                Trial(e.id, found, split, e.benchmark, e.group, question_label(e), e.answers)
                for (split, e, _), found in zip(mine, replies, strict=True)
            ),
        )

    sampled = (config.sampling, config.seed) if config.sampling.temperature else None
    causes = (VERSIONS["trials"], identity, need_logprobs, digest(asked), config.prompts, config.limits, sampled)
    shards = sorted(runner.run("trials", causes, work).glob("*.jsonl"))
    found = {trial.key: trial for shard in shards for trial in read_trials(shard)}
    return [found[example.key] for _, example, _ in asked]


def _place(example: Example) -> tuple[object, ...]:
    """Questions on one document stand together, and the others beside those of their own length."""
    context = example.context or ""
    return example.image.sha if example.image else "", len(context), context, len(question_label(example))


def _blocks(examples: Sequence[Example], sizes: GenerationSettings | None) -> Iterator[list[int]]:
    """Runs of questions that are asked in all modes before the next, while a local engine still holds their prompts."""
    block: list[int] = []
    tokens = 0
    for row, example in enumerate(examples):
        cost = 64 + len(question_label(example)) // 3 + (example.image.edge**2 // 784 if example.image else 0)
        if sizes and block and tokens + cost > sizes.batch_tokens // 4:
            whole = len(block) - len(block) % sizes.batch_size or len(block)  # no half-empty batch
            yield block[:whole]
            block, tokens = block[whole:], tokens * (len(block) - whole) // len(block)
        block.append(row)
        tokens += cost
    yield block
