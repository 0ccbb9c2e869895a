"""The device, its memory, and the precision and kernels that suit it."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from string import ascii_lowercase
from typing import Any, Literal

import psutil
import torch

from ..errors import InputError
from .architectures import head_size
from .precision import Precision

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller, in versions 2 and 1: the file of the limit, and the key of the memory in use.
_CGROUP_NAMES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
# These call their linear layers and never read the weights, and they keep no buffer in the checkpoint's precision.
FBGEMM_MODELS = ("llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3")


def pick_device(accelerator: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    wanted = {"auto": ("cuda", "mps", "cpu"), "gpu": ("cuda", "mps")}.get(accelerator, (accelerator,))
    for name in wanted:
        if present[name]:
            if name == "cuda":
                _require_kernels()
            return torch.device(name)
    raise InputError(f"PyTorch finds no {accelerator} device. Set trainer.accelerator (or --device) to auto.")


def _require_kernels() -> None:
    """Refuse a GPU that is older than any that this build of PyTorch has kernels for, as a V100 is for CUDA 13."""
    built = torch.cuda.get_arch_list()  # such as sm_75, sm_90a and compute_120; AMD's are named otherwise
    capabilities = [int(name.partition("_")[2].rstrip(ascii_lowercase)) for name in built if "_" in name]
    major, minor = torch.cuda.get_device_capability()
    if capabilities and 10 * major + minor < min(capabilities):
        raise InputError(
            f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}: its compute "
            f"capability is {major}.{minor}, and this build needs {min(capabilities) / 10}. Install a build for "
            "CUDA 12.6 (pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126), "
            "or set trainer.accelerator (or --device) to cpu."
        )


def pick_precision(device: torch.device, wanted: Precision | Literal["auto"] = "auto") -> Precision:
    """Choose bf16 only where the hardware computes in it. Emulated, it is far slower than float32."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"


def memory_of(device: torch.device) -> int:
    """Return the bytes that the device has in all, within the limits of a container or a Slurm job."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _host_limits())])


def free_memory(device: torch.device) -> int:
    """Return the bytes that this process can still allocate on the device."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    free = [psutil.virtual_memory().available, *(limit - used for limit, used in _host_limits())]
    if device.type == "mps":
        free.append(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())
    return max(0, min(free))


def _host_limits() -> Iterator[tuple[int, int]]:
    """Yield each limit on this process's memory, with the bytes that count against it and cannot be reclaimed."""
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    if not megabytes:
        megabytes = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    if megabytes:
        yield megabytes << 20, psutil.Process().memory_info().rss
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_NAMES:
            continue
        limit_file, used_key = _CGROUP_NAMES[controller]
        group = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controller / one for one in (group, *group.parents)):
            with suppress(OSError, ValueError, KeyError):  # most groups have no limit
                statistics = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit_file).read_text()), int(statistics[used_key])


def release_memory() -> None:
    """Free an earlier stage's model, which reference cycles hold until they are collected."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":  # it keeps freed tensors' pages, and maps new ones for larger tensors
        ctypes.CDLL(None).malloc_trim(0)


def keeps_half_weights(config: Any, precision: Precision, device: torch.device) -> bool:
    """Whether generation in float32 can leave a checkpoint's 16-bit weights in 16 bits, which FBGEMM multiplies."""
    if device.type != "cpu" or precision != "32-true" or getattr(config, "quantization_config", None):
        return False
    return has_fbgemm() and config.model_type in FBGEMM_MODELS and config.dtype in (torch.bfloat16, torch.float16)


def require_int8(config: Any, device: torch.device, section: str = "model") -> None:
    """Refuse `bits=8` where the engine has no int8 product for this device or model."""
    if device.type != "cpu" or not has_fbgemm():
        raise InputError(
            f"{section}.bits=8 runs on an x86 CPU with AVX2. On one, set trainer.accelerator (or --device) to cpu. "
            f"Elsewhere, fit the router without {section}.bits."
        )
    if config.model_type not in FBGEMM_MODELS or getattr(config, "quantization_config", None):
        raise InputError(
            f"{section}.bits=8 takes unquantised models of the types {', '.join(FBGEMM_MODELS)}. Leave it out."
        )


def around_int8(dtype: torch.dtype) -> torch.dtype:
    """Return the precision of all that is not an int8 product: bfloat16 if that is asked for and fast, or float32."""
    return dtype if dtype == torch.bfloat16 and onednn_computes_in(dtype) else torch.float32


def onednn_computes_in(dtype: torch.dtype) -> bool:
    """Whether oneDNN has a fast product in this precision on this CPU."""
    if dtype == torch.bfloat16:
        return torch.cpu._is_avx512_bf16_supported()
    return dtype == torch.float32 and torch.cpu._is_avx2_supported() and torch.backends.mkldnn.is_available()


def has_fbgemm() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm") and torch.cpu._is_avx2_supported()


def has_flash_attention(config: Any, device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cuda" or not torch.version.cuda or dtype == torch.float32:
        return False
    recent = torch.cuda.get_device_capability(device) >= (8, 0)
    return recent and torch.backends.cuda.is_flash_attention_available() and head_size(config) in range(8, 257, 8)
