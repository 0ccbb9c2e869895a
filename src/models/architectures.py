"""Which architectures can share a prefix between sequences."""

from typing import Any

# Attention here is decided by the mask and the position ids alone, and the logits are the output layer applied to
# the last hidden state. Others use ALiBi, recurrence, local attention or scaled logits. Each entry has a test.
SHARE_PREFIXES = ("gemma", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3")


def shares_prefixes(config: Any, longest: int) -> bool:
    """Whether sequences of up to `longest` tokens may: our mask would replace a sliding window."""
    window = getattr(config, "sliding_window", None) or longest
    return config.model_type in SHARE_PREFIXES and longest <= window
