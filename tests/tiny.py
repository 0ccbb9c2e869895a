"""Tiny models, tokenizers and data, made without any download."""

import copy
import functools
import json
import random

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from cotwise.data.trials import Reply, Trial

CHATML = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = [
    "Please directly output the answer",
    "Please output the reasoning process before outputting the answer",
    "What is 1 plus 2 in box 3? Repeat 4 from box 5. It is 1 + 2 = 3\nAnswer: 3 user assistant",
]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
DECODER = SIZES | {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 2048}
EXPERTS = DECODER | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL_EXPERTS = DECODER | {"num_local_experts": 4, "num_experts_per_tok": 2}
SLIDING = DECODER | {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_n_groups": 1, "mamba_chunk_size": 16}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [1.0, 4.0, 8.0, 16.0]}
TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TOWER |= {"image_size": 16, "patch_size": 4, "initializer_range": 0.2}
OWN_SIZES = {
    "gpt2": SIZES | {"n_positions": 512, "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0},
    "bloom": SIZES,
    "gpt_neox": SIZES | {"intermediate_size": 64},
    "granite": DECODER | {"logits_scaling": 2.0, "embedding_multiplier": 3.0, "attention_multiplier": 0.2},
    "phi3_longrope": DECODER | {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 128},
    "gemma2": DECODER | {"sliding_window": 8, "final_logit_softcapping": 2.0, "attn_logit_softcapping": None},
    "gemma3_text": SLIDING,
    "gemma3": SLIDING,
    "gemma4_text": SLIDING
    | {"global_head_dim": 8, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 380},
    "olmo3": SLIDING,
    "qwen3_moe": EXPERTS,
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 16},
    "olmoe": EXPERTS,
    "mixtral": LOCAL_EXPERTS,
    "gpt_oss": LOCAL_EXPERTS | SLIDING,
    "lfm2": DECODER | {"layer_types": ["conv", "full_attention"]},
    "falcon_h1": DECODER | MAMBA | {"mamba_d_ssm": 64},
    "nemotron_h": DECODER
    | {"layers_block_type": ["mamba", "attention", "mlp"], "num_hidden_layers": 3, "chunk_size": 16}
    | {"mamba_num_heads": 4, "mamba_head_dim": 16, "ssm_state_size": 8, "n_groups": 1},
    "jamba": EXPERTS | {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "qwen3_next": EXPERTS | DELTA_NET | {"shared_expert_intermediate_size": 16},
    "qwen3_5_text": DECODER | DELTA_NET,
}
# Each is a `kind` for make_model and save_model.
ARCHITECTURES = [
    *["llama", "qwen2", "qwen3", "smollm3", "granite", "phi3_longrope"],  # dense; LongRoPE changes at position 128
    *["gemma2", "gemma3_text", "gemma4_text", "olmo3"],  # with sliding windows
    *["qwen3_moe", "qwen2_moe", "mixtral", "olmoe", "gpt_oss"],  # mixtures of experts
    *["falcon_h1", "nemotron_h", "jamba", "lfm2", "qwen3_next", "qwen3_5_text"],  # with recurrence or convolutions
    "gemma3",  # with a vision tower, which text never reaches
]


@functools.cache
def _trained_bpe():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    special = ["<s>", "<|im_start|>", "<|im_end|>", "<|endoftext|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        CORPUS,
        trainers.BpeTrainer(vocab_size=380, special_tokens=special, initial_alphabet=alphabet, show_progress=False),
    )
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return core.to_str()


def make_tokenizer(template=CHATML, eos="<|im_end|>"):
    """Byte-level BPE that adds a BOS of its own, and pads with its end token."""
    core = Tokenizer.from_str(_trained_bpe())
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token=eos, pad_token=eos, chat_template=template
    )


def make_model(kind="llama", seed=0, **changes):
    ids = {"vocab_size": len(make_tokenizer()), "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 2}
    settings = copy.deepcopy(OWN_SIZES.get(kind, DECODER)) | ids | changes
    if kind == "gemma3":
        settings = {"text_config": settings, "vision_config": dict(TOWER), "mm_tokens_per_image": 4}
    config = AutoConfig.for_model(kind.removesuffix("_longrope"), **settings)
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config).eval()


def save_model(folder, kind="llama", **changes):
    make_model(kind, **changes).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return folder


def save_encoder(folder):
    """A random one-layer BERT. sentence-transformers gives it mean pooling."""
    tokenizer = make_tokenizer()
    sizes = {"num_hidden_layers": 1, "intermediate_size": 64, "max_position_embeddings": 128}
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model("bert", **SIZES | sizes, vocab_size=len(tokenizer))).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return folder


def questions(size, seed=0):
    """Half are answered by copying a digit, and half by a sum."""
    rng = random.Random(seed)
    rows = []
    for index in range(size):
        a, b, box = (
            rng.randint(1, 4),
            rng.randint(1, 4),
            f"{chr(65 + seed)}{chr(97 + index // 20)}{chr(97 + index % 20)}",
        )
        if index % 2:
            rows.append(
                {
                    "question": f"What is {a} plus {b} in box {box}?",
                    "answer": a + b,
                    "rationale": f"{a} + {b} = {a + b}",
                }
            )
        else:
            rows.append({"question": f"Repeat {a} from box {box}.", "answer": a, "rationale": f"It is {a}"})
    return rows


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def trial(index, short, long, logprobs=(-0.1,), split="calibration", probe=None, **fields):
    replies = {"short": Reply(2, logprobs=list(logprobs), correct=bool(short)), "long": Reply(40, correct=bool(long))}
    if probe is not None:
        replies["probe"] = Reply(len(probe), logprobs=list(probe))
    return Trial(f"{split}{index}", replies, split, **{"benchmark": "b"} | fields)


def three_kinds(size, split, seed=0, **fields):
    """Easy questions, sure and right; hard ones that reasoning fixes; and hopeless ones, the least sure of all."""
    rng = np.random.default_rng([seed, len(split)])
    trials = []
    for index in range(size):
        kind = index % 3
        logprobs = [-rng.uniform(*[(0.0, 0.2), (0.6, 1.0), (2.0, 3.0)][kind])]
        probe = np.log(np.linspace(*[(0.9, 0.3), (0.3, 0.9)][kind == 1], 20) + rng.uniform(0, 0.05, 20))
        trials.append(trial(index, kind == 0, kind == 1 or (kind == 0 and index % 2), logprobs, split, probe, **fields))
    return trials
