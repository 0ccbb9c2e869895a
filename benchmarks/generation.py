"""Trials with log-probabilities, against transformers' `generate` and `generate_batch`, on GSM8K in both modes.

python benchmarks/generation.py DATA

All are greedy, in the same precision, with at most 64 rows at once. The peers get their prompts sorted by length.
"""

import argparse
import time
from typing import Any

import torch
from timing import hold, report
from transformers import GenerationConfig

from cotwise.data.sources import load_splits
from cotwise.generation.base import Request, complete
from cotwise.generation.loading import load_for_generation
from cotwise.generation.local import LocalGenerator
from cotwise.models.hardware import DTYPES, pick_device, pick_precision
from cotwise.models.reference import find_model
from cotwise.models.weights import load_model
from cotwise.pipeline.entry import configure


def generate(model: Any, prompts: list[list[int]], settings: GenerationConfig) -> int:
    tokens, end = 0, settings.pad_token_id
    for start in range(0, len(prompts), 64):
        rows = prompts[start : start + 64]
        pads = [len(rows[-1]) - len(row) for row in rows]
        ids = torch.tensor([[end] * pad + row for pad, row in zip(pads, rows, strict=True)], device=model.device)
        mask = (torch.arange(ids.shape[1]) >= torch.tensor(pads)[:, None]).to(ids)
        output = model.generate(ids, settings, attention_mask=mask, output_scores=True, return_dict_in_generate=True)
        model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
        tokens += int(
            ((output.sequences[:, ids.shape[1] :] != end).sum(1) + 1).clamp(max=settings.max_new_tokens).sum()
        )
    return tokens


def generate_batch(model: Any, prompts: list[list[int]], settings: GenerationConfig) -> int:
    from transformers import ContinuousBatchingConfig

    batching = ContinuousBatchingConfig(
        return_logprobs=True, page_size=32, num_blocks=768, max_batch_tokens=256, max_requests_per_batch=64
    )
    outputs = model.generate_batch(prompts, settings, continuous_batching_config=batching, progress_bar=False)
    return sum(len(output.generated_tokens) for output in outputs.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=int, default=128)
    parser.add_argument("--long", type=int, default=256, help="the most tokens in a long reply")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.only:
        contenders = {name: ["--only", name] for name in ("cotwise", "generate", "generate_batch")}
        return hold(contenders, "Questions a second", arguments.repeats)
    config, source, device = (
        configure("data=gsm8k", f"data.root={arguments.root}"),
        find_model(arguments.model),
        pick_device(),
    )
    examples, chat = load_splits(config.data, False, graded=False).test[: arguments.questions], source.chat()
    ours, tokens = arguments.only == "cotwise", 0
    model = (
        load_for_generation(source, pick_precision(device), device)
        if ours
        else load_model(source, DTYPES[pick_precision(device)], device)
    )
    engine, start = LocalGenerator(model, chat) if ours else None, time.perf_counter()
    for mode, limit in (("short", config.limits.short), ("long", arguments.long)):
        asked = [config.all_modes[mode].prompt(example) for example in examples]
        if engine:
            tokens += sum(reply.tokens for reply in complete(engine, [Request(prompt, limit) for prompt in asked]))
        else:
            settings = GenerationConfig(
                max_new_tokens=limit, do_sample=False, eos_token_id=chat.end, pad_token_id=chat.end
            )
            peer = generate if arguments.only == "generate" else generate_batch
            tokens += peer(model, sorted(map(chat.prompt, asked), key=len), settings)
    return report([len(examples) / (time.perf_counter() - start)], tokens=tokens)


if __name__ == "__main__":
    main()
