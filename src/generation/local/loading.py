"""Start the local engine for a model."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers.utils import cached_file

from ...models.architectures import shares_prefixes
from ...models.hardware import DTYPES, around_int8, keeps_half_weights, onednn_computes_in, release_memory, require_int8
from ...models.precision import Precision
from ...models.reference import ModelRef
from ...models.weights import load_model
from .cpu_products import float16_product, int8_product, onednn_product, plain_product
from .cpu_weights import lay_out
from .generator import LocalGenerator
from .settings import GenerationSettings

_STORED_AS = {torch.bfloat16: "BF16", torch.float16: "F16"}


def load_generator(
    model: ModelRef, device: torch.device, precision: Precision, settings: GenerationSettings
) -> LocalGenerator:
    release_memory()
    weights = load_for_generation(model, precision, device)
    release_memory()
    return LocalGenerator(weights, model.chat(), settings)


def load_for_generation(source: ModelRef, precision: Precision, device: torch.device) -> Any:
    """Return a model that only the engine can run: on a CPU, its weights may be laid out anew."""
    config = source.config()
    dtype = DTYPES[precision]
    if source.bits == 8:
        require_int8(config, device)
        model = load_model(source, torch.float32 if source.adapter else config.dtype or torch.float32, device)
        around = around_int8(dtype)
        lay_out(model, partial(int8_product, dtype=around), around)
        return model
    if not source.adapter and not source.bits and keeps_half_weights(config, precision, device):
        model = load_model(source, config.dtype, device)
        if _stored_dtypes(source) == {_STORED_AS[config.dtype]}:  # or else loading has rounded some weights
            lay_out(model, float16_product, torch.float32)
            return model
        del model
    model = load_model(source, dtype, device)
    # Given a slice of the hidden states, a frozen output layer would copy its weights once for each row.
    model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    if device.type == "cpu" and not source.bits and shares_prefixes(config, 1):  # these only call their linear layers
        lay_out(model, onednn_product if onednn_computes_in(dtype) else plain_product, dtype)
    return model


def _stored_dtypes(source: ModelRef) -> set[str]:
    folder = Path(str(cached_file(source.name, "config.json", revision=source.revision))).parent
    dtypes = set()
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            dtypes |= {file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    return dtypes
