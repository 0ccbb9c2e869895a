"""Tiny models, tokenizers and data, made without any download."""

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
OWN_SIZES = {
    "gpt2": SIZES | {"n_positions": 512, "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0},
    "bloom": SIZES,
    "gpt_neox": SIZES | {"intermediate_size": 64},
    "gemma2": DECODER | {"sliding_window": 8, "final_logit_softcapping": 2.0, "attn_logit_softcapping": None},
    "lfm2": DECODER | {"layer_types": ["conv", "full_attention"]},
}


def make_tokenizer(template=CHATML, eos="<|im_end|>"):
    """Byte-level BPE that adds a BOS of its own, and pads with its end token."""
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
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token=eos, pad_token=eos, chat_template=template
    )


def make_model(kind="llama", seed=0, **changes):
    ids = {"vocab_size": len(make_tokenizer()), "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 2}
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **OWN_SIZES.get(kind, DECODER) | ids | changes)
    ).eval()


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
