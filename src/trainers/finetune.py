"""Fine-tune a model on trees, and save a plain PEFT adapter or a plain model."""

import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import Tensor

from ..data.trees import Tree
from ..models.architectures import shares_prefixes
from ..models.hardware import DTYPES, pick_precision
from ..models.reference import ModelRef
from ..models.vision import ImageEmbedder, tower_parameters
from ..models.weights import load_model
from ..storage import write_json
from .batching import TreeData, plan_epochs
from .checkpoints import Checkpoints, restore
from .lora import add_lora
from .objective import Objective
from .ranks import Ranks, cluster
from .settings import FinetuneSettings, OptimizerSettings, TrainerSettings
from .sft import Record, SFTModule
from .sharding import whole

_MICRO_BATCH_TOKENS = {"cuda": 4096}  # elsewhere 512, which stays within a processor's cache


def finetune(
    source: ModelRef,
    train: Sequence[Tree],
    validation: Sequence[Tree],
    settings: FinetuneSettings,
    optimizer: OptimizerSettings,
    trainer: TrainerSettings,
    seed: int,
    ranks: Ranks,
    out: Path,
    log: Callable[[Record], None],
) -> None:
    """Write `weights/` and `history.json` into `out`, continuing from a checkpoint there."""
    precision = pick_precision(ranks.device, trainer.precision)
    lora = settings.method == "lora"
    place = ranks.device if source.bits else torch.device("cpu")  # weights are quantised where they will stay
    model = load_model(source, DTYPES[precision] if lora else torch.float32, place).train()
    torch.manual_seed(seed)
    chat = source.chat()
    frozen = tower_parameters(model) if chat.vision and not settings.vision else set()
    for weight in frozen:
        weight.requires_grad_(False)
    saved = add_lora(model, source.revision, settings, frozen) if lora else model
    if settings.checkpoint_activations:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # older releases lack its new name
            model.gradient_checkpointing_enable({"use_reentrant": False})

    def record(entry: Record) -> None:
        history.append(entry)
        log(entry)

    epochs = plan_epochs(
        len(train), settings.batch_size, trainer.max_epochs, seed, trainer.max_steps, trainer.limit_train_batches
    )
    objective = Objective(model, ImageEmbedder(model, chat.vision, settings.vision) if chat.vision else None)
    steps = sum(map(len, epochs))
    student = SFTModule(objective, optimizer, steps, seed, record)
    checkpoint = out / "checkpoint.pt"
    history = restore(checkpoint, student)
    for entry in history:
        log(entry)
    if student.first_step < steps:
        if ranks.rank == 0:
            where = f"{ranks.size} x {ranks.device.type}" if ranks.size > 1 else ranks.device.type
            print(f"Fine-tuning {source.name} on {where}, steps {student.first_step + 1} to {steps}", file=sys.stderr)
        longest = max(length for tree in (*train, *validation) for length in tree.lengths)
        data = TreeData(
            train,
            validation,
            epochs,
            student.first_step,
            packed=settings.share_prefix and shares_prefixes(model.config, longest),
            tokens=settings.micro_batch_tokens or _MICRO_BATCH_TOKENS.get(ranks.device.type, 512),
            rank=ranks.rank,
            ranks=ranks.size,
            at_least=trainer.accumulate_grad_batches,
            vision=chat.vision,
        )
        checkpoints = Checkpoints(checkpoint, student, history, settings.checkpoint_seconds)
        own: dict[str, Any] = {"accelerator": ranks.device.type, "precision": precision, "max_epochs": len(data.epochs)}
        own |= {} if validation else {"limit_val_batches": 0}
        own["strategy"] = _strategy(trainer, ranks)
        lightning = _trainer(trainer, checkpoints, accumulate_grad_batches=data.accumulate, default_root_dir=out, **own)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(many workers|LeafSpec|in eval mode)")
            lightning.fit(student, datamodule=data)
    weights = _gathered(saved, lora, ranks.rank == 0)
    if ranks.rank == 0:
        if lora:
            saved.save_pretrained(out / "weights", state_dict=weights, save_embedding_layers=False)
            (out / "weights" / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        else:
            saved.save_pretrained(out / "weights", state_dict=weights)
            chat.preparer.save_pretrained(out / "weights")
        write_json(out / "history.json", history)
        checkpoint.unlink(missing_ok=True)


def _strategy(settings: TrainerSettings, ranks: Ranks) -> Any:
    if ranks.size == 1:
        return "auto"
    if settings.strategy == "fsdp":
        return ModelParallelStrategy(data_parallel_size=ranks.size, tensor_parallel_size=1)
    return settings.strategy


def _gathered(model: Any, lora: bool, keep: bool) -> dict[str, Tensor]:
    """The weights to save, whole. Tied ones stay one tensor."""
    weights = {
        name: weight for name, weight in model.state_dict(keep_vars=True).items() if weight.requires_grad or not lora
    }
    found = {weight: whole(weight, keep) for weight in dict.fromkeys(weights.values())}
    return {name: found[weight] for name, weight in weights.items()}


def _trainer(settings: TrainerSettings, checkpoints: Checkpoints, **own: Any) -> Trainer:
    defaults: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False}
    planned: dict[str, Any] = {"max_steps": -1, "limit_train_batches": None}  # the epochs' plan holds these two limits
    return Trainer(
        **defaults | settings.model_dump() | planned | own,
        callbacks=[checkpoints, TQDMProgressBar()] if settings.enable_progress_bar else [checkpoints],
        plugins=cluster(),
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
        enable_checkpointing=False,
        logger=False,
    )
