"""Find a model and say exactly which one it is, without loading its weights. Nothing loaded here runs code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import hf_hub_download, snapshot_download
from safetensors import SafetensorError

from ..data.chat import Chat
from ..data.image_tokens import ImageTokenizer
from ..errors import InputError
from ..storage import digest, files_digest
from .processors import stills_processor

_TOKENIZER_FILES = ("tokenizer.*", "tokenizer_config.json", "chat_template.*", "vocab.*", "merges.txt", "*tokens*.json")
_MODEL_FILES = ("*.safetensors", "config.json", "generation_config.json", *_TOKENIZER_FILES)
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")


@dataclass(frozen=True)
class ModelRef:
    name: str  # a hub id or an absolute folder
    revision: str | None  # the hub's commit
    fingerprint: str  # of the base model alone
    adapter: Path | None = None
    vision: bool = False  # it is loaded with its vision tower and processor
    bits: Literal[4] | None = None  # its linear layers are quantised on loading

    def __post_init__(self) -> None:
        if self.bits and not find_spec("bitsandbytes"):
            raise InputError("4-bit weights need bitsandbytes. Install cotwise's extra: pip install '.[qlora]'")

    @property
    def identity(self) -> str:
        """Changes with the weights, and not with the place where they lie."""
        return digest(self.fingerprint, self.adapter and files_digest(self.adapter_files()), *filter(None, [self.bits]))

    def contents(self) -> str:
        """A hash of the base model's weights, config and tokenizer, the same from the hub and from a copy."""
        folder = (
            Path(hf_hub_download(self.name, "config.json", revision=self.revision)).parent if self.revision else None
        )
        return files_digest(_matching(folder or Path(self.name), ("*.safetensors", "config.json", "tokenizer.json")))

    def adapter_files(self) -> list[Path]:
        """With the tokenizer, where one was saved beside the adapter."""
        return _matching(self.adapter, (*ADAPTER_FILES, *_TOKENIZER_FILES)) if self.adapter else []

    def load(self, loader: Any, **options: Any) -> Any:
        with failing(f"the model {self.name}"):
            return loader.from_pretrained(self.name, revision=self.revision, trust_remote_code=False, **options)

    def config(self) -> Any:
        from transformers import AutoConfig

        return self.load(AutoConfig)

    def chat(self) -> Chat:
        from transformers import AutoTokenizer, GenerationConfig

        ends = getattr(self.config().get_text_config(), "eos_token_id", None)
        with suppress(OSError):  # the file is optional
            ends = GenerationConfig.from_pretrained(self.name, revision=self.revision or "main").eos_token_id or ends
        # An adapter that was trained elsewhere may have its own chat template.
        own = self.adapter and (self.adapter / "tokenizer_config.json").is_file()
        tokenizer = (ModelRef(str(self.adapter), None, "") if own else self).load(AutoTokenizer)
        return Chat(tokenizer, [ends] if isinstance(ends, int) else ends or (), self._vision(tokenizer))

    def model_class(self) -> Any:
        from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

        return AutoModelForImageTextToText if self.vision else AutoModelForCausalLM

    def _vision(self, tokenizer: Any) -> ImageTokenizer | None:
        from transformers import AutoProcessor

        if not self.vision:
            return None
        config = self.config()
        try:
            processor = self.load(stills_processor(config.model_type) or AutoProcessor)
        except ImportError as error:
            need = next((name for name in ("torchvision", "num2words") if name in str(error).lower()), "a library")
            raise InputError(
                f"The processor of {self.name} needs {need}. Install cotwise's vision extra: pip install '.[vision]'"
            ) from None
        token = getattr(config, "image_token_id", None)
        if (
            token is None
            or not hasattr(processor, "image_token")
            or not (processor.chat_template or tokenizer.chat_template)
        ):
            raise InputError(f"{self.name} has no chat template with an image token. Use an instruction-tuned model.")
        return ImageTokenizer(processor, token)


def context_window(config: Any) -> int:
    return int(getattr(config.get_text_config(), "max_position_embeddings", None) or 1 << 30)


def find_model(name: str | None, revision: str | None = None, adapter: str | None = None) -> ModelRef:
    """Pin a hub id or folder. Without `name`, the model is the one that the adapter was trained on."""
    folder = _find_adapter(adapter) if adapter else None
    if folder and not name:
        with failing(f"the adapter {adapter}"):
            trained_on = json.loads((folder / ADAPTER_FILES[0]).read_bytes())
        name, revision = trained_on.get("base_model_name_or_path"), revision or trained_on.get("revision")
    if not name:
        raise InputError("No model given. Set model.name to a hub id or a folder.")
    local = Path(name).expanduser()
    if not local.is_dir():
        with failing(f"{name}, as a folder or from the Hugging Face hub"):
            commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
        return ModelRef(name, commit, commit, folder)
    if not (local / "config.json").is_file() or not any(local.glob("*.safetensors")):
        remedy = "It is an adapter: pass it as model.adapter" if (local / ADAPTER_FILES[0]).exists() else ""
        raise InputError(
            f"{name} needs a config.json and weights in .safetensors files. {remedy or 'Save it with save_pretrained'}."
        )
    return ModelRef(str(local.resolve()), None, files_digest(_matching(local, _MODEL_FILES)), folder)


def with_vision(source: ModelRef, images: bool, section: str = "model") -> ModelRef:
    """With its vision side where there are `images`, or where transformers cannot load it without."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    kind = type(source.config())
    if images and kind not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise InputError(
            f"The questions have images, and {source.name} reads only text. Set {section}.name to a vision-language "
            "model, such as HuggingFaceTB/SmolVLM-256M-Instruct, or leave them out with data.columns.image=null "
            "(data.ocr=true for a preset)."
        )
    only = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
    if not (images or only):
        return source
    if source.revision:  # the commit covers its processor too
        return replace(source, vision=True)
    processor = files_digest(_matching(Path(source.name), ("*processor_config.json",)))
    return replace(source, fingerprint=digest(source.fingerprint, processor), vision=True)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


def _find_adapter(adapter: str) -> Path:
    folder = Path(adapter).expanduser()
    if not folder.is_dir():
        with failing(f"the adapter {adapter}, as a folder or from the Hugging Face hub"):
            folder = Path(snapshot_download(adapter, allow_patterns=[*ADAPTER_FILES, *_TOKENIZER_FILES]))
    for name in ADAPTER_FILES:
        if not (folder / name).is_file():
            raise InputError(f"model.adapter={adapter} has no {name}. Give a folder from PEFT's save_pretrained.")
    return folder.resolve()


@contextmanager
def failing(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0][:240]
        raise InputError(f"Cannot load {what}: {cause} Check the name; a gated model needs `hf auth login`.") from None
