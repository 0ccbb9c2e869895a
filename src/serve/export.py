"""`cotwise export`: a bundle as one plain model, with its adapter merged in."""

from dataclasses import replace
from pathlib import Path

import torch

from ..errors import InputError
from ..models.reference import ModelRef, find_model, with_vision
from ..storage import write_text
from .bundle import Manifest, bundle_folder, read_bundle, read_figures, trained_on, write_bundle
from .card import model_card
from .drafts import draft_folder
from .gguf_file import can_write_gguf, write_gguf
from .merging import save_merged
from .modelfile import default_sampling, modelfile

_GGUF = "model.gguf"
# Ollama 0.24 converts a folder of these itself.
_OLLAMA_IMPORTS = (
    "CohereForCausalLM",
    "DeepseekV3ForCausalLM",
    "GemmaForCausalLM",
    "Gemma2ForCausalLM",
    "Gemma3ForCausalLM",
    "Gemma3ForConditionalGeneration",
    "Gemma3nForConditionalGeneration",
    "Gemma4ForCausalLM",
    "Gemma4ForConditionalGeneration",
    "Glm4MoeLiteForCausalLM",
    "GptOssForCausalLM",
    "Lfm2ForCausalLM",
    "Lfm2MoeForCausalLM",
    "LlamaForCausalLM",
    "Ministral3ForCausalLM",
    "MixtralForCausalLM",
    "Olmo3ForCausalLM",
    "Phi3ForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3NextForCausalLM",
)


def export(bundle: Path, out: Path | None = None, base_model: str | None = None) -> tuple[Path, str]:
    """Return the new folder, which is a bundle too, and what its user should be told about it."""
    folder = bundle_folder(bundle)
    out = out or folder.resolve().parent / "export"
    if out.exists():
        raise InputError(f"{out} exists, and nothing is overwritten. Choose another --out.")
    manifest, router, source = read_bundle(folder, base_model)
    if manifest.models:
        raise InputError(f"{folder} routes between several models, and an export holds one. Serve it as it is.")
    if not source:
        raise InputError(f"{folder} was fitted on a server, and has no weights to export.")
    dtype = torch.float32 if manifest.float32 else torch.bfloat16
    out.parent.mkdir(parents=True, exist_ok=True)
    with draft_folder(out.parent) as scratch:
        weights = scratch / "weights"
        check = save_merged(replace(source, bits=None), dtype, weights)
        merged = with_vision(find_model(str(weights)), manifest.vision)
        if source.bits:
            check += f" The figures and the router are those of the {source.bits}-bit model; "
            check += "refit with `cotwise eval` on this one."
        report = read_figures(folder)
        name = manifest.model if manifest.revision else Path(manifest.model).name  # no local path is published
        whole = manifest.model_copy(update={"holds": "model", "model": name, "bits": None, "base": None})
        write_text(weights / "README.md", model_card(whole, report, check))
        step_left = None if manifest.vision else prepare_for_ollama(merged, whole)
        write_bundle(out, router, manifest=whole, source=merged, trained=trained_on(str(folder)), report=report)
    return out, f"{check}\n{step_left}" if step_left else check


def prepare_for_ollama(model: ModelRef, manifest: Manifest) -> str | None:
    """Add a Modelfile to a saved model, and a GGUF file if Ollama needs one. Return any step that is left to do."""
    folder = Path(model.name)
    config = model.config()
    chat = model.chat()
    imports_folder = config.architectures[0] in _OLLAMA_IMPORTS
    write_text(folder / "Modelfile", modelfile(chat, manifest, weights="." if imports_folder else f"./{_GGUF}"))
    if imports_folder:
        return None
    if can_write_gguf(config, chat):
        write_gguf(folder, config, chat, default_sampling(manifest), folder / _GGUF)
        return None
    return (
        f"Ollama cannot import this {config.model_type} model from its folder. For the Modelfile, first run "
        f"llama.cpp's `convert_hf_to_gguf.py FOLDER --outfile FOLDER/{_GGUF}`."
    )
