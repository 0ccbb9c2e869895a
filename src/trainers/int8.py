"""Train LoRA through 8-bit frozen layers on a CPU. The backward pass takes a second 8-bit copy of each, transposed."""

from typing import Any

import torch
from torch import Tensor

from ..generation.local.cpu_products import Product, int8_product
from ..models.reference import ModelRef
from ..models.weights import load_model


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, product: Product, transposed: Product) -> Tensor:
        context.transposed = transposed
        return product(inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(*gradients), None, None


def load_in_int8(source: ModelRef, dtype: torch.dtype) -> Any:
    """Load a model that computes in `dtype`, but for its decoder's linear layers.

    The output layer stays exact: its gradient has a few large entries, beside which the others would round to zero.
    """
    loaded = torch.float32 if source.adapter else source.config().dtype or torch.float32
    model = load_model(source, loaded, torch.device("cpu"))
    for layer in model.get_decoder().modules():
        if type(layer) is torch.nn.Linear:
            _round(layer, dtype)
    for parameter in model.parameters():  # while one weight lies in the mapped checkpoint, all of that stays in memory
        parameter.data = parameter.data.to(dtype, copy=True)
    return model


def _round(layer: Any, dtype: torch.dtype) -> None:
    weight = layer.weight.detach()
    product = int8_product(weight, None if layer.bias is None else layer.bias.detach().clone(), dtype)
    transposed = int8_product(weight.T.contiguous(), None, dtype)
    layer.forward = lambda inputs: _FrozenProduct.apply(inputs, product, transposed)
    del layer.weight  # DDP would send a parameter to the other ranks. PEFT needs only the shape, type and device
    layer.weight = torch.zeros((), dtype=dtype).expand(weight.shape)
