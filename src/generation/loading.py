"""Start the local engine for a model."""

import torch

from ..models.hardware import DTYPES, Precision, release_memory
from ..models.reference import ModelRef
from ..models.weights import load_for_generation
from .local import LocalGenerator
from .settings import GenerationSettings


def load_generator(
    model: ModelRef, device: torch.device, precision: Precision, settings: GenerationSettings
) -> LocalGenerator:
    release_memory()
    weights = load_for_generation(model, DTYPES[precision], device)
    return LocalGenerator(weights, model.chat(), settings.batch_size, settings.batch_tokens)
