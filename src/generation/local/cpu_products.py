"""A linear layer as the CPU's fastest matrix product. Each function lays weights out once, and returns the layer."""

import math
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

Product = Callable[[Tensor], Tensor]
Packer = Callable[[Tensor, Tensor | None], Product]  # is given a weight and a bias

_ROWS_STEP = 16  # oneDNN builds and keeps a kernel for each number of rows, so those are rounded up to this
_ROTATED_TOGETHER = 64  # inputs
_INT8_MAX = 127
_UINT8_ZERO = 128
_TINY = 1e-30  # keeps a row of zeros from being divided by zero


def plain_product(weight: Tensor, bias: Tensor | None) -> Product:
    return lambda inputs: linear(inputs, weight, bias)


def onednn_product(weight: Tensor, bias: Tensor | None) -> Product:
    """oneDNN computes in the weights' precision. Unless they are packed, it lays them out anew for every token."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
    return _with_few_shapes(lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], ""))


def _with_few_shapes(multiply: Product) -> Product:
    def product(inputs: Tensor) -> Tensor:
        rows = inputs.shape[-2]
        if rows <= 4 * _ROWS_STEP:
            return multiply(inputs)
        return multiply(pad(inputs, (0, 0, 0, -rows % _ROWS_STEP)))[..., :rows, :]

    return product


def float16_product(weight: Tensor, bias: Tensor | None) -> Product:
    """FBGEMM stores float16 and computes in float32.

    Scaled by a power of two to the top of float16's range, every bfloat16 weight down to 2^-31 of the largest is exact.
    """
    weight = weight.to(torch.float32, copy=True)
    smallest, largest = weight.aminmax()
    _, exponent = math.frexp(max(-smallest.item(), largest.item()))
    scale = torch.tensor(2.0 ** (15 - exponent))
    packed = torch.ops.quantized.linear_prepack_fp16(weight.mul_(scale), None if bias is None else bias.float() * scale)
    multiply = torch.ops.quantized.linear_dynamic_fp16.op
    return lambda inputs: multiply(inputs, packed).div_(scale)


def int8_product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Product:
    """Multiply 8-bit weights by 8-bit inputs, which come and go in `dtype`. Each token has a scale of its own.

    A few inputs are far larger than the rest, which that scale would round away. So inputs and weights are first turned
    by one Hadamard matrix, which spreads them evenly and leaves their product as it is (QuaRot, arXiv 2404.00456).
    """
    rotation = _hadamard(math.gcd(weight.shape[1], _ROTATED_TOGETHER))
    pack = _onednn_int8 if dtype == torch.bfloat16 else _fbgemm_int8
    multiply = pack(*_as_int8(_rotated(weight.float(), rotation)))
    rotation = rotation.to(dtype)
    offset = None if bias is None else bias.to(dtype)

    def product(inputs: Tensor) -> Tensor:
        inputs = _rotated(inputs.to(dtype), rotation)
        scales = inputs.abs().amax(-1, keepdim=True).clamp_min_(_TINY)
        outputs = multiply(inputs.div_(scales)).mul_(scales)
        return outputs if offset is None else outputs.add_(offset)

    return product


def _fbgemm_int8(weight: Tensor, scales: Tensor) -> Product:
    """Return the product for float32 inputs between -1 and 1."""
    zeros = torch.zeros(len(weight), dtype=torch.long)
    with warnings.catch_warnings(action="ignore"):  # that quantised tensors are deprecated; FBGEMM takes no others
        quantised = torch._make_per_channel_quantized_tensor(weight, scales.double(), zeros, 0)
        packed = torch.ops.quantized.linear_prepack(quantised, None)
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.op
    return lambda inputs: multiply(inputs, 1 / _INT8_MAX, _UINT8_ZERO, packed)


def _onednn_int8(weight: Tensor, scales: Tensor) -> Product:
    """The same for bfloat16. The inputs are made unsigned, as oneDNN would multiply signed ones in a plain loop."""
    packed = torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])
    zeros = torch.zeros(len(weight), dtype=torch.long)
    multiply = torch.ops.onednn.qlinear_pointwise.default

    def product(inputs: Tensor) -> Tensor:
        rounded = inputs.mul_(_INT8_MAX).add_(_UINT8_ZERO).round_().to(torch.uint8)
        outputs: Tensor = multiply(
            rounded, 1 / _INT8_MAX, _UINT8_ZERO, packed, scales, zeros, None, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        return outputs

    return _with_few_shapes(product)


def _as_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return each output's rounded weights and its scale. No neighbours of one sign add up to more than 128.

    Without VNNI, a CPU sums the products of two neighbours in 16 bits, and 255 times more than 128 would overflow.
    """
    first = weight[:, 0::2]
    second = pad(weight[:, 1::2], (0, 1)) if weight.shape[1] % 2 else weight[:, 1::2]
    largest = torch.maximum(weight.abs().amax(1), (first + second).abs_().amax(1))
    scales = largest.clamp_min_(_TINY) / _INT8_MAX
    return weight.div_(scales[:, None]).round_().to(torch.int8), scales


def _rotated(rows: Tensor, rotation: Tensor) -> Tensor:
    return rows.reshape(-1, rotation.shape[0]).mm(rotation).view_as(rows)


@cache
def _hadamard(size: int) -> Tensor:
    """Return Sylvester's orthonormal matrix, for a size that is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
