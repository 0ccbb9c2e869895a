"""Questions a second in LoRA training, against TRL's SFTTrainer: the same model, questions, rank and step.

uv pip install --group benchmark
python benchmarks/training.py DATA gsm8k
python benchmarks/training.py DATA documents    # each question follows 1,000 tokens of other text

TRL trains a question as two rows, one a mode. The first step warms up, and is not counted.
"""

import argparse
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from timing import hold, report
from transformers import AutoModelForCausalLM

from cotwise.data.example import Example
from cotwise.data.prompts import conclusion
from cotwise.data.sources import load_splits
from cotwise.data.trees import SFTExample, Tree, encode
from cotwise.models.hardware import pick_device
from cotwise.models.reference import ModelRef, find_model
from cotwise.pipeline.config import Config
from cotwise.pipeline.entry import configure
from cotwise.trainers.finetune import finetune
from cotwise.trainers.objective import pack
from cotwise.trainers.ranks import launch


def questions(config: Config, source: ModelRef, documents: bool, size: int) -> list[Example]:
    pool, chat = load_splits(config.data, training=True).train, source.chat()
    if not documents:
        return pool[:size]
    filler = (" ".join(other.question for other in pool[size + 40 * row :][:40]) for row in range(size))
    return [replace(e, context=chat.text(chat.reply(text)[:1000])) for e, text in zip(pool, filler, strict=False)]


def operations(source: ModelRef, trees: list[Tree]) -> float:
    """Of one step, in the frozen matrices alone: two a weight and token forward, and two back."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(source.config())
    body = sum(layer.weight.numel() for layer in model.base_model.modules() if isinstance(layer, torch.nn.Linear))
    head = model.get_output_embeddings().weight.numel()
    batch = pack(trees)
    return 4.0 * (body * len(batch.ids) + head * len(batch.labels))


def peak() -> float:
    """Operations a second in the best of several large bf16 products on this device."""
    device = pick_device()
    size = 8192 if device.type == "cuda" else 2048
    matrix, times = torch.randn(size, size, dtype=torch.bfloat16, device=device), []
    for _ in range(8):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def cotwise(config: Config, source: ModelRef, trees: list[Tree], epochs: int, out: str) -> list[float]:
    ends: list[float] = []
    trainer = config.trainer.model_copy(update={"max_epochs": epochs, "enable_progress_bar": False})
    settings = (config.finetune, config.optimizer, trainer, 0, launch(trainer), Path(out))
    finetune(source, trees, [], *settings, lambda _: ends.append(time.perf_counter()))
    return ends


def trl(config: Config, source: ModelRef, examples: list[Example], epochs: int, out: str, rows: int) -> list[float]:
    """`rows` in a micro-batch tunes it: bf16 weights, no checkpointing, rows grouped by length. 0 is its defaults."""
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import TrainerCallback
    from trl import SFTConfig, SFTTrainer

    ends: list[float] = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            ends.append(time.perf_counter())

    data = [
        {"prompt": config.all_modes[mode].prompt(e).as_chat(), "completion": [{"role": "assistant", "content": reply}]}
        for e in examples
        for mode, reply in (("short", e.answers[0]), ("long", conclusion(e.answers[0], e.rationale or "")))
    ]
    tuned = {"model_init_kwargs": {"dtype": torch.bfloat16}, "gradient_checkpointing": False}
    tuned |= {"train_sampling_strategy": "group_by_length"}
    step = 2 * config.finetune.batch_size
    settings = SFTConfig(
        out,
        num_train_epochs=epochs,
        per_device_train_batch_size=min(step, rows or 8),
        gradient_accumulation_steps=max(1, step // (rows or 8)),
        max_length=None,  # its default would cut a document's answer off
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        save_strategy="no",
        **tuned if rows else {},
    )
    lora = LoraConfig(r=config.finetune.rank, lora_alpha=config.finetune.alpha, target_modules="all-linear")
    SFTTrainer(
        source.name, settings, train_dataset=Dataset.from_list(data), peft_config=lora, callbacks=[Clock()]
    ).train()
    return ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root")
    parser.add_argument("workload", choices=["gsm8k", "documents"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--batch", type=int, default=16, help="questions a step")
    parser.add_argument("--steps", type=int, default=4, help="that are timed")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 2, 4, 8], help="micro-batches to try for tuned TRL")
    parser.add_argument("--only", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only is None:
        peers = {f"TRL tuned, micro-batch {rows}" if rows else "TRL's defaults": rows for rows in (0, *arguments.rows)}
        contenders = {name: [f"--only={rows}"] for name, rows in ({"cotwise": -1} | peers).items()}
        return hold(contenders, "Questions a second", arguments.repeats)
    config = configure("data=gsm8k", f"data.root={arguments.root}", f"finetune.batch_size={arguments.batch}")
    source = find_model(arguments.model)
    # Every step is an epoch of the same questions, so that all contenders are timed on the same work.
    examples = questions(config, source, arguments.workload == "documents", arguments.batch)
    trees = encode(
        map(SFTExample.of, examples),
        source.chat(),
        config.all_modes["short"],
        config.all_modes["long"],
        4096,
        Counter(),
    )
    ours, epochs = arguments.only < 0, arguments.steps + 1
    with tempfile.TemporaryDirectory() as out:
        ends = (
            cotwise(config, source, trees, epochs, out)
            if ours
            else trl(config, source, examples, epochs, out, arguments.only)
        )
    seconds = [end - start for start, end in pairwise(ends)]
    facts = {"share of peak": f"{operations(source, trees) / mean(seconds) / peak():.0%}"} if ours else {}
    return report([arguments.batch / step for step in seconds], **facts)


if __name__ == "__main__":
    main()
