"""Write a saved model as GGUF, for the dense architectures that Ollama runs but cannot import from a folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from ..data.chat.tokens import Chat
from ..data.sampling import Sampling
from ..models.architectures import head_size
from .modelfile import adds_bos

_ARCHITECTURES = {
    "granite": gguf.MODEL_ARCH.GRANITE,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
_ROTATES_PAIRS = ("granite", "smollm3")  # llama.cpp rotates neighbours in these, where transformers rotates halves
_NO_ROPE_EVERY = 4  # llama.cpp takes every fourth layer of a SmolLM3 to have no positions
# A GGUF file does not hold the rule that splits text into words. It names one that llama.cpp has built in.
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|NUMBER| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLITTING_RULES = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "refact",
    (_WORDS.replace("NUMBER", r"\p{N}"), "ByteLevel"): "qwen2",
    (_WORDS.replace("NUMBER", r"\p{N}{1,3}"), "ByteLevel"): "llama-bpe",
}


def can_write_gguf(config: Any, chat: Chat) -> bool:
    """Whether `write_gguf` can express all of this model. Scaled positions, windows and biases it cannot."""
    if config.model_type not in _ARCHITECTURES or not _splitting_rule(chat):
        return False
    if config.model_type == "smollm3":
        usual = [(layer + 1) % _NO_ROPE_EVERY != 0 for layer in range(config.num_hidden_layers)]
        if config.no_rope_layers != usual:
            return False
    has_window = "sliding_attention" in (getattr(config, "layer_types", None) or ())
    has_bias = config.attention_bias or getattr(config, "mlp_bias", False)
    is_plain = config.rope_parameters["rope_type"] == "default" and config.hidden_act == "silu"
    return is_plain and not has_window and not has_bias


def write_gguf(folder: Path, config: Any, chat: Chat, sampling: Sampling, path: Path) -> None:
    """Write the weights of `folder` to `path` in their own precision. One tensor is in memory at a time."""
    architecture = _ARCHITECTURES[config.model_type]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    _add_shape(writer, config)
    _add_tokenizer(writer, chat, config.vocab_size)
    _add_sampling(writer, sampling)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, weight in _weights(folder, config):
        is_half = weight.dtype == torch.bfloat16
        writer.add_tensor_info(
            names.get_name(name, try_suffixes=(".weight",)) or name,
            tensor_shape=tuple(weight.shape),
            tensor_dtype=np.dtype(np.float32),
            tensor_nbytes=weight.nbytes,
            raw_dtype=gguf.GGMLQuantizationType.BF16 if is_half else gguf.GGMLQuantizationType.F32,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, weight in _weights(folder, config):
        writer.write_tensor_data(weight.view(torch.uint8).numpy())
    writer.close()


def _weights(folder: Path, config: Any) -> Iterator[tuple[str, Tensor]]:
    """Yield each weight in the order of rows and the type that llama.cpp expects."""
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118 (it is no mapping)
                weight = file.get_tensor(name)
                if weight.dim() == 1:
                    weight = weight.float()
                elif config.model_type in _ROTATES_PAIRS and name.endswith(("q_proj.weight", "k_proj.weight")):
                    weight = weight.unflatten(0, (-1, 2, head_size(config) // 2)).transpose(1, 2).flatten(0, 2)
                yield name, weight


def _add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    is_half = config.dtype == torch.bfloat16
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16 if is_half else gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    if config.model_type == "granite":
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)


def _add_sampling(writer: gguf.GGUFWriter, sampling: Sampling) -> None:
    """llama.cpp takes these in place of its own defaults, for a request that sets no sampling."""
    writer.add_sampling_temp(sampling.temperature)
    writer.add_sampling_top_k(sampling.top_k or 0)
    writer.add_sampling_top_p(sampling.top_p or 1)
    writer.add_sampling_min_p(0)


def _add_tokenizer(writer: gguf.GGUFWriter, chat: Chat, vocabulary_size: int) -> None:
    tokenizer = chat.tokenizer
    tokens = [f"[PAD{index}]" for index in range(vocabulary_size)]  # the embeddings may have spare rows
    types = [gguf.TokenType.UNUSED] * vocabulary_size
    for token, index in tokenizer.get_vocab().items():
        if index < vocabulary_size:
            tokens[index] = token
            types[index] = gguf.TokenType.NORMAL
    for index, added in tokenizer.added_tokens_decoder.items():
        if index < vocabulary_size:
            types[index] = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitting_rule(chat) or "default")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in _description(chat)["model"]["merges"]])
    if tokenizer.bos_token_id is not None:
        writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_add_bos_token(adds_bos(chat))
    writer.add_eos_token_id(chat.end)
    writer.add_array("tokenizer.ggml.eos_token_ids", sorted(chat.stops))  # Ollama reads these
    writer.add_chat_template(chat.template)


def _description(chat: Chat) -> Any:
    """Return what tokenizer.json would hold."""
    return json.loads(chat.tokenizer.backend_tokenizer.to_str())


def _splitting_rule(chat: Chat) -> str | None:
    """Return llama.cpp's name for the way in which a byte-level BPE splits text, or None for any other tokenizer."""
    description = _description(chat)
    splitter = description["pre_tokenizer"]
    if description["model"]["type"] != "BPE" or not splitter:
        return None
    steps = splitter.get("pretokenizers", [splitter])
    rule = _SPLITTING_RULES.get(tuple(step.get("pattern", {}).get("Regex", step["type"]) for step in steps))
    if rule == "llama-bpe" and not description["model"]["ignore_merges"]:
        return "dbrx"  # the same split, but a word of the vocabulary is still built by merges
    return rule
