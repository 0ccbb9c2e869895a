"""Whether the devices each hold the whole training (DDP) or share it (FSDP), and whether it fits at all."""

from typing import Literal

from ..errors import InputError
from ..models.fit import count_parameters, require_fit
from ..models.hardware import DTYPES, around_int8, memory_of, pick_device, pick_precision
from ..models.precision import Precision
from ..models.reference import ModelRef
from .ranks import with_device_counts
from .settings import FinetuneSettings, TrainerSettings

Strategy = Literal["ddp", "fsdp"]
_FULL_BYTES = 18  # a parameter: its float32 weight, gradient and two moments, and autocast's 16-bit copy
_MOST_FOR_STATE = 0.75  # of a card's memory. Beyond it, too little is left for activations


def choose_strategy(parameters: int, method: str, precision: Precision, *, cards: int, memory: int) -> Strategy:
    """Shard only where a card of `memory` bytes would be too full, as gathering the weights takes time."""
    if cards == 1 or precision == "16-mixed":  # Lightning cannot scale a sharded gradient
        return "ddp"
    state = parameters * (_FULL_BYTES if method == "full" else DTYPES[precision].itemsize)
    return "fsdp" if state > _MOST_FOR_STATE * memory else "ddp"


def weights_to_train(source: ModelRef, finetune: FinetuneSettings, trainer: TrainerSettings) -> ModelRef:
    """Keep int8 only for LoRA's frozen layers, and in a precision that this CPU has an int8 product for."""
    dtype = DTYPES[trainer.precision]
    in_int8 = finetune.method == "lora" and trainer.strategy != "fsdp" and around_int8(dtype) == dtype
    return source if in_int8 else source.without_int8


def place_training(source: ModelRef, finetune: FinetuneSettings, trainer: TrainerSettings) -> Strategy:
    """Resolve `trainer.strategy`, and refuse what cannot fit with an override that would. It reads no weights."""
    device = pick_device(trainer.accelerator)
    config = source.config()
    bits = source.without_int8.bits  # the trials merge the adapter into the exact weights
    precision = pick_precision(device, trainer.precision)
    memory = memory_of(device)
    cards = with_device_counts(trainer).world_size if device.type == "cuda" else 1  # ranks on a CPU share its memory
    strategy: Strategy = "fsdp" if trainer.strategy == "fsdp" else "ddp"
    if trainer.strategy == "auto" and not bits:
        strategy = choose_strategy(count_parameters(config), finetune.method, precision, cards=cards, memory=memory)
    if strategy == "fsdp" and precision == "16-mixed":
        raise InputError(
            "trainer.strategy=fsdp cannot train in fp16. Set trainer.precision=bf16 or, on older cards, 32."
        )
    shards = cards if strategy == "fsdp" else 1
    require_fit(config, precision=precision, memory=memory, full=finetune.method == "full", shards=shards, bits=bits)
    return strategy
