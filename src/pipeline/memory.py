"""Refuse a model that cannot fit its device, before any weights are fetched."""

from ..errors import InputError
from ..models.hardware import memory_of, pick_device, pick_precision, require_fit
from ..models.reference import ModelRef
from .config import Config
from .inputs import Inputs


def check_memory(config: Config, source: ModelRef, trains: bool, section: str = "model") -> None:
    device = pick_device(config.trainer.accelerator)
    full = trains and config.finetune.method == "full"
    precision = pick_precision(device, config.trainer.precision)
    if trains and config.trainer.strategy == "fsdp" and precision == "16-mixed":
        raise InputError(
            "trainer.strategy=fsdp cannot train in fp16. Set trainer.precision=bf16 or, on older cards, 32."
        )
    shards = config.trainer.world_size if config.trainer.strategy == "fsdp" and device.type != "cpu" else 1
    require_fit(source.config(), precision, full, memory_of(device), section, shards, source.bits)


def check_models(config: Config, inputs: Inputs) -> None:
    if inputs.source:
        check_memory(config, inputs.source, config.trains)
    if inputs.teacher:
        check_memory(config, inputs.teacher, trains=False, section="teacher")
