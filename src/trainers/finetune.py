"""Fine-tune a model on trees, and save a plain PEFT adapter or a plain model."""

import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from torch import Tensor
from torch.distributed.checkpoint.state_dict import get_model_state_dict

from ..generation.local.runner import rope_switch
from ..models.architectures import shares_prefixes
from ..models.hardware import DTYPES, has_flash_attention, pick_precision
from ..models.precision import Precision
from ..models.reference import ModelRef
from ..models.vision import ImageEmbedder, tower_parameters
from ..models.weights import load_model
from ..storage import write_json
from .batching import Batcher, epochs_from, plan_epochs
from .checkpoints import Checkpoints, restore, trained_weights
from .int8 import load_in_int8
from .lora import add_lora
from .objective import Objective
from .placement import place_training
from .progress import Progress
from .ranks import Ranks, cluster_plugins, with_device_counts
from .settings import FinetuneSettings, OptimizerSettings, TrainerSettings
from .sft import SFTModule
from .sharding import GATHERED
from .tracking import Losses
from .trees import Tree

# Validation only draws a curve, so it takes one row for so many training rows, which is about 3% of the time.
_TRAINED_A_VALIDATED = 16
_FEWEST_VALIDATED = 8


def finetune(
    source: ModelRef,
    train: Sequence[Tree],
    validation: Sequence[Tree],
    *,
    settings: FinetuneSettings,
    optimizer: OptimizerSettings,
    trainer: TrainerSettings,
    seed: int,
    ranks: Ranks,
    out: Path,
    log: Callable[[Losses], None],
) -> None:
    """Write `weights/` and `history.json` into `out`, continuing from a checkpoint there."""
    precision = pick_precision(ranks.device, trainer.precision)
    uses_lora = settings.method == "lora"
    vision = source.chat().vision
    sharded = ranks.size > 1 and place_training(source, settings, trainer) == "fsdp"
    dtype = DTYPES[precision] if uses_lora else torch.float32
    model = load_for_training(source, dtype, ranks.device, sharded=sharded)
    torch.manual_seed(seed)
    frozen = set() if vision and settings.vision else tower_parameters(model)
    for weight in frozen:
        weight.requires_grad_(False)
    adapted = add_lora(model, settings, revision=source.revision, frozen=frozen) if uses_lora else None

    checkpoint = out / "checkpoint.pt"
    resumed = restore(checkpoint, model)
    for entry in resumed.history:
        log(entry)

    def record(entry: Losses) -> None:
        resumed.history.append(entry)
        log(entry)

    plan = plan_epochs(
        len(train),
        batch_size=settings.batch_size,
        epochs=trainer.max_epochs,
        seed=seed,
        max_steps=trainer.max_steps,
        per_epoch=trainer.limit_train_batches,
    )
    if epochs := epochs_from(plan, resumed.step):
        longest = max(length for tree in (*train, *validation) for length in tree.lengths)
        packed = settings.share_prefix and shares_prefixes(model.config, longest)
        batcher = Batcher(
            packed, ranks=ranks.size, at_least=trainer.accumulate_grad_batches, rope_switch=rope_switch(model.config)
        )
        flash = (
            packed and settings.flash_attention and has_flash_attention(model.config, ranks.device, DTYPES[precision])
        )
        embedder = ImageEmbedder(model, vision, learns=settings.vision) if vision else None
        objective = Objective(model, embedder, flash=flash)
        objective.layers.compile = flash and settings.compile is True
        module = SFTModule(
            objective,
            batcher,
            train=train,
            validation=validation[: max(_FEWEST_VALIDATED, len(train) // _TRAINED_A_VALIDATED)],
            epochs=epochs,
            first_step=resumed.step,
            finetune=settings,
            optimizer=optimizer,
            gradient_clip=trainer.gradient_clip_val,
            seed=seed,
            record=record,
        )

        sizes = [batcher.tokens([tree]) for tree in train]
        tokens = [sum(sizes[index] for index in step) for epoch in epochs for step in epoch]
        progress = Progress(tokens, bar=trainer.enable_progress_bar, may_compile=flash and settings.compile == "auto")
        lightning = _lightning(
            trainer,
            ranks,
            precision,
            sharded=sharded,
            epochs=len(epochs),
            validates=bool(validation),
            callbacks=[Checkpoints(checkpoint, resumed, settings.checkpoint_seconds), progress],
            out=out,
        )
        if ranks.rank == 0:
            where = f"{ranks.size} x {ranks.device.type}" if ranks.size > 1 else ranks.device.type
            if sharded:
                where += ", sharded"
            steps = f"steps {resumed.step + 1} to {module.total_steps}"
            print(f"Fine-tuning {source.name} on {where}, {steps}", file=sys.stderr)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(LeafSpec|in eval mode)")
            lightning.fit(module)

    weights = _gather_adapter(model) if adapted else _gather_model(model)
    if ranks.rank == 0:
        if adapted:
            adapted.save_pretrained(out / "weights", state_dict=weights, save_embedding_layers=False)
            (out / "weights" / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        else:
            model.save_pretrained(out / "weights", state_dict=weights)
            source.save_tokenizer(out / "weights")
        write_json(out / "history.json", resumed.history)
        checkpoint.unlink(missing_ok=True)


def load_for_training(source: ModelRef, dtype: torch.dtype, device: torch.device, *, sharded: bool) -> Any:
    """Load the model. Weights that will be sharded keep their files' type, and so are mapped and not copied."""
    if source.bits == 8:
        return load_in_int8(source, dtype).train()
    if not sharded:
        return load_model(source, dtype, device).train()
    if not source.adapter:  # which is merged in the type that trains
        dtype = source.config().dtype or dtype
    return load_model(source, dtype, torch.device("cpu")).train()


def _lightning(
    settings: TrainerSettings,
    ranks: Ranks,
    precision: Precision,
    *,
    sharded: bool,
    epochs: int,
    validates: bool,
    callbacks: list[Callback],
    out: Path,
) -> Trainer:
    strategy: Any = "auto"
    if sharded:
        strategy = ModelParallelStrategy(data_parallel_size=ranks.size, tensor_parallel_size=1)
    elif ranks.size > 1:
        strategy = DDPStrategy(gradient_as_bucket_view=True)
    settings = with_device_counts(settings)
    options: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False} | settings.model_dump()
    options |= {"accelerator": ranks.device.type, "precision": precision, "strategy": strategy, "max_epochs": epochs}
    # The plan of epochs, the module and the callbacks do these themselves.
    options |= {"max_steps": -1, "limit_train_batches": None, "accumulate_grad_batches": 1}
    options |= {"gradient_clip_val": None, "enable_progress_bar": False}
    if not validates:
        options["limit_val_batches"] = 0
    return Trainer(
        **options,
        callbacks=callbacks,
        plugins=cluster_plugins(settings),
        default_root_dir=out,
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
        enable_checkpointing=False,
        logger=False,
    )


def _gather_adapter(model: Any) -> dict[str, Any]:
    """Gather the adapter's weights, under the names that they have within PEFT's wrapper."""
    weights = get_model_state_dict(trained_weights(model), options=GATHERED)
    return {"base_model.model." + name.replace("/", "."): weight for name, weight in weights.items()}


def _gather_model(model: Any) -> dict[str, Any]:
    """Gather all the weights. Tied ones stay one tensor, so that they are saved once."""
    weights = get_model_state_dict(model, options=GATHERED)
    first_names: dict[Tensor, str] = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        if name in weights:
            weights[name] = weights[first_names.setdefault(weight, name)]
    return weights
