"""Find a model and say exactly which one it is, without loading its weights. Nothing loaded here runs code."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError, safe_open

from ..data.chat.image_tokens import ImageTokenizer
from ..data.chat.tokens import Chat
from ..errors import InputError
from ..storage import digest, files_digest
from .precision import Bits
from .processors import stills_processor

_TOKENIZER_FILES = ("tokenizer.*", "tokenizer_config.json", "chat_template.*", "vocab.*", "merges.txt", "*tokens*.json")
_MODEL_FILES = ("*.safetensors", "config.json", "generation_config.json", *_TOKENIZER_FILES)
# transformers reads these and does not save them, but llama.cpp's converter and vLLM look for them.
_VOCABULARY_FILES = ("tokenizer.model", "tekken.json")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")


@dataclass(frozen=True)
class ModelRef:
    name: str  # a hub id or an absolute folder
    revision: str | None  # the hub's commit
    fingerprint: str  # of the base model alone
    adapter: Path | None = None
    vision: bool = False  # it is loaded with its vision tower and processor
    bits: Bits | None = None  # of its linear layers: 4 wherever it is loaded, and 8 only where that is faster

    def __post_init__(self) -> None:
        if self.bits == 4 and not find_spec("bitsandbytes"):
            raise InputError("4-bit weights need bitsandbytes. Install cotwise's extra: pip install '.[qlora]'")

    @property
    def identity(self) -> str:
        """A hash that changes with the weights, and not with the place where they lie."""
        adapter = files_digest(self.adapter_files()) if self.adapter else None
        if self.bits:
            return digest(self.fingerprint, adapter, self.bits)
        return digest(self.fingerprint, adapter)

    @property
    def without_int8(self) -> "ModelRef":
        return replace(self, bits=None) if self.bits == 8 else self

    def contents(self) -> str:
        """Hash the base model's weights, config and tokenizer. The hub's files and a copy of them give the same."""
        folder = Path(self.name)
        if self.revision:
            folder = Path(hf_hub_download(self.name, "config.json", revision=self.revision)).parent
        return files_digest(_matching(folder, ("*.safetensors", "config.json", "tokenizer.json")))

    def adapter_files(self) -> list[Path]:
        """Return the adapter's files, with those of a tokenizer that was saved beside it."""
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
        tokenizer = self._tokenizer_owner().load(AutoTokenizer)
        return Chat(tokenizer, [ends] if isinstance(ends, int) else ends or (), self._vision(tokenizer))

    def save_tokenizer(self, folder: Path) -> None:
        """Save all that a model needs beside its weights, with the chat template that renders our prompts."""
        chat = self.chat()
        chat.preparer.chat_template = chat.template
        chat.preparer.save_pretrained(folder)
        self._tokenizer_owner()._copy(_VOCABULARY_FILES, folder)
        if not self.vision:  # a multimodal model that was asked only text, such as Gemma 3
            self._copy(_PROCESSOR_FILES, folder)

    def model_class(self) -> Any:
        from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

        return AutoModelForImageTextToText if self.vision else AutoModelForCausalLM

    def _tokenizer_owner(self) -> "ModelRef":
        """Return the tokenizer's source. An adapter that was trained elsewhere may bring its own."""
        if self.adapter and (self.adapter / "tokenizer_config.json").is_file():
            return ModelRef(str(self.adapter), revision=None, fingerprint="")
        return self

    def _copy(self, names: tuple[str, ...], folder: Path) -> None:
        """Copy those of the named files that the model has."""
        for name in names:
            path = Path(self.name) / name
            if self.revision:
                with suppress(EntryNotFoundError):
                    path = Path(hf_hub_download(self.name, name, revision=self.revision))
            if path.is_file():
                shutil.copyfile(path, folder / name)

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
        has_template = processor.chat_template or tokenizer.chat_template
        if token is None or not hasattr(processor, "image_token") or not has_template:
            raise InputError(f"{self.name} has no chat template with an image token. Use an instruction-tuned model.")
        return ImageTokenizer(processor, token)


def context_window(config: Any) -> int:
    return int(getattr(config.get_text_config(), "max_position_embeddings", None) or 1 << 30)


def find_model(name: str | None, revision: str | None = None, adapter: str | None = None) -> ModelRef:
    """Pin a hub id or folder. Without `name`, the model is the one that the adapter was trained on."""
    folder = _find_adapter(adapter) if adapter else None
    if folder and not name:
        trained_on = json.loads((folder / ADAPTER_FILES[0]).read_bytes())
        name = trained_on.get("base_model_name_or_path")
        revision = revision or trained_on.get("revision")
    if not name:
        raise InputError("No model given. Set model.name to a hub id or a folder.")
    local = Path(name).expanduser()
    if not local.is_dir():
        with failing(f"{name}, as a folder or from the Hugging Face hub"):
            commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
        return ModelRef(name, revision=commit, fingerprint=commit, adapter=folder)
    if not (local / "config.json").is_file() or not any(local.glob("*.safetensors")):
        remedy = "Save it with save_pretrained"
        if (local / ADAPTER_FILES[0]).exists():
            remedy = "It is an adapter: pass it as model.adapter"
        raise InputError(f"{name} needs a config.json and weights in .safetensors files. {remedy}.")
    require_whole(_matching(local, ("config.json", "*.safetensors")))
    fingerprint = files_digest(_matching(local, _MODEL_FILES))
    return ModelRef(str(local.resolve()), revision=None, fingerprint=fingerprint, adapter=folder)


def require_whole(paths: Iterable[Path]) -> None:
    """Name a JSON or safetensors file that is cut short or damaged. Of the weights, only the header is read."""
    for path in paths:
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            else:
                safe_open(path, "numpy")
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{path} is damaged or cut short ({error}). Copy or download it again. "
                "If it is in cotwise's cache, delete its stage's folder there."
            ) from None


def with_vision(source: ModelRef, images: bool, section: str = "model") -> ModelRef:
    """Add the model's vision side where there are `images`, or where transformers cannot load it without."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    kind = type(source.config())
    if images and kind not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise InputError(
            f"The questions have images, and {source.name} reads only text. Set {section}.name to a vision-language "
            "model, such as HuggingFaceTB/SmolVLM-256M-Instruct, or leave them out with data.columns.image=null "
            "(data.ocr=true for a preset)."
        )
    needs_tower = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
    if not (images or needs_tower):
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
    require_whole(folder / name for name in ADAPTER_FILES)
    return folder.resolve()


@contextmanager
def failing(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0][:240]
        raise InputError(f"Cannot load {what}: {cause} Check the name; a gated model needs `hf auth login`.") from None
