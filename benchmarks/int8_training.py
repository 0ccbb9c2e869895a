"""One LoRA pass through int8 layers, against this CPU's usual precision: its time, its loss and its gradient.

python benchmarks/int8_training.py DATA MODEL

The text is the start of a recorded thought. One model is in memory at a time.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from cotwise.data_prep.release import parse, read
from cotwise.models.hardware import DTYPES, pick_precision, release_memory
from cotwise.models.reference import ModelRef, find_model
from cotwise.trainers.finetune import load_for_training
from cotwise.trainers.lora import add_lora
from cotwise.trainers.objective import pack, token_losses
from cotwise.trainers.settings import FinetuneSettings
from cotwise.trainers.trees import Tree

CPU = torch.device("cpu")
DTYPE = DTYPES[pick_precision(CPU)]


class Pass(NamedTuple):
    seconds: float
    loss: float
    gradient: torch.Tensor


def one_pass(source: ModelRef, ids: list[int]) -> Pass:
    release_memory()
    model = load_for_training(source, DTYPE, CPU, sharded=False)
    torch.manual_seed(0)
    add_lora(model, FinetuneSettings(dropout=0))
    adapter = [weight for weight in model.parameters() if weight.requires_grad]
    for length in (8, len(ids)):  # the first warms up
        start = time.perf_counter()
        with torch.autocast("cpu", enabled=torch.bfloat16 == DTYPE):
            loss = token_losses(model, pack([Tree.of([(ids[:2], ids[2:length])])])).mean()
        gradients = torch.autograd.grad(loss, adapter)
        seconds = time.perf_counter() - start
    return Pass(seconds, loss.item(), torch.cat([gradient.flatten() for gradient in gradients]).double())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=384)
    arguments = parser.parse_args()
    source = find_model(arguments.model)
    thoughts = (row["long"]["text"] for row in parse(read(arguments.data / "smollm3_thoughts" / "trials.jsonl.gz")))
    ids = source.chat().tokenizer.encode(max(thoughts, key=len))[: arguments.tokens]
    exact = one_pass(source, ids)
    rounded = one_pass(replace(source, bits=8), ids)
    for name, own in {DTYPE: exact, "int8": rounded}.items():
        print(f"{name}: {len(ids) / own.seconds:.1f} tokens a second, loss {own.loss:.4f}")
    cosine = torch.cosine_similarity(exact.gradient, rounded.gradient, dim=0)
    print(f"int8 is {exact.seconds / rounded.seconds:.2f} times as fast. The gradients' cosine is {cosine:.3f}.")


if __name__ == "__main__":
    main()
