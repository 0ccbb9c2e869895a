"""Tiny vision-language models with their processors, and pictures to ask them about."""

import numpy as np
import torch
from PIL import Image
from tiny import DECODER, TOWER, make_tokenizer
from transformers import AutoConfig, AutoModelForImageTextToText, Idefics3Processor, LlavaProcessor
from transformers.models.clip.image_processing_pil_clip import CLIPImageProcessorPil
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from cotwise.models.processors import stills_processor

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save_vision_model(folder, kind):
    """`kind` is qwen2_vl, idefics3, smolvlm, or llava for the plain path."""
    tokenizer = make_tokenizer()
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"] if kind == "qwen2_vl" else ["<image>"]
    tiles = ["<global-img>", "<fake_token_around_image>", "<end_of_utterance>", "<|video_pad|>"]
    tokenizer.add_tokens([*marks, *tiles, *(f"<row_{r}_col_{c}>" for r in (1, 2) for c in (1, 2))], special_tokens=True)
    template, ids = TEMPLATE.replace("IMAGE", "".join(marks)), tokenizer.convert_tokens_to_ids(marks)
    text = DECODER | {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 2}
    parts = {"text_config": text | {"model_type": "llama"}, "vision_config": dict(TOWER), "image_token_id": ids[0]}
    if kind == "qwen2_vl":
        images = Qwen2VLImageProcessorPil(patch_size=4, size={"shortest_edge": 64, "longest_edge": 1024})
        processor = stills_processor(kind)(images, tokenizer, template)
        parts = {
            "text_config": text | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 1, 1]}},
            "vision_config": {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "patch_size": 4},
            **dict(zip(("vision_start_token_id", "image_token_id", "vision_end_token_id"), ids, strict=True)),
        }
    elif kind == "llava":
        images = CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16})
        processor = LlavaProcessor(images, tokenizer, 4, "default", template, num_additional_image_tokens=1)
        parts["vision_feature_layer"] = -1
    else:
        images = Idefics3ImageProcessorPil(size={"longest_edge": 32}, max_image_size={"longest_edge": 16})
        processor = Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=template)
        parts |= {"scale_factor": 2, "pad_token_id": 2}
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(AutoConfig.for_model(kind, **parts)).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_picture(path, seed=0, size=(32, 24)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), dtype=np.uint8)).save(path)
    return path
