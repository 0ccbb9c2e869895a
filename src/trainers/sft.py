"""The Lightning module: a token-mean loss over each whole optimizer step."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torch.distributed.fsdp import FSDPModule
from torch.nn.utils import clip_grad_value_, get_total_norm

from ..errors import InputError
from ..models.hardware import DTYPES
from ..storage import digest
from .batching import MicroBatch
from .objective import Objective
from .settings import OptimizerSettings
from .sharding import placed_like, shard, whole

Record = dict[str, float]  # "step", and the metrics at that step


def lr_multiplier(step: int, total: int, settings: OptimizerSettings) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    warmup = math.ceil(settings.warmup * total)
    if step < warmup:
        return (step + 1) / warmup
    progress = (step - warmup) / max(1, total - warmup)
    return {"cosine": (1 + math.cos(math.pi * progress)) / 2, "linear": 1 - progress, "constant": 1.0}[
        settings.schedule
    ]


class SFTModule(LightningModule):
    """Trains from `first_step` to `total_steps`, and hands each loss to `record`."""

    def __init__(
        self,
        objective: Objective,
        optimizer: OptimizerSettings,
        total_steps: int,
        seed: int,
        record: Callable[[Record], None],
    ) -> None:
        super().__init__()
        self.objective, self.first_step = objective, 0
        self.optimizer_state: dict[str, dict[str, Tensor]] = {}  # a checkpoint's optimizer state, by weight
        self._settings, self._total, self._seed, self._record = optimizer, total_steps, seed, record
        self._norm = torch.zeros(())  # of the step's gradient
        self._losses: list[Tensor] = []
        self._validated: list[Tensor] = []

    @property
    def trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.objective.model.named_parameters() if weight.requires_grad}

    @property
    def step(self) -> int:
        return self.first_step + self.global_step

    def configure_model(self) -> None:
        if self.device_mesh is not None:
            shard(self.objective, self.device_mesh["data_parallel"], DTYPES[self.trainer.precision])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained, settings = self.trained, self._settings
        fused = self.trainer.precision != "16-mixed"  # it would unscale only after the gradient is clipped
        adamw = torch.optim.AdamW(trained.values(), settings.lr, weight_decay=settings.weight_decay, fused=fused)
        state = {
            index: {key: placed_like(value, weight) for key, value in self.optimizer_state.pop(name).items()}
            for index, (name, weight) in enumerate(trained.items())
            if name in self.optimizer_state
        }
        adamw.load_state_dict(adamw.state_dict() | {"state": state})
        return adamw

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Lightning's own refuses a fused optimizer."""
        weights = optimizer.param_groups[0]["params"]
        if gradient_clip_val and gradient_clip_algorithm == "value":
            clip_grad_value_(weights, gradient_clip_val)
        elif gradient_clip_val and self._norm > gradient_clip_val:
            torch._foreach_mul_([w.grad for w in weights if w.grad is not None], gradient_clip_val / self._norm.item())

    def training_step(self, batch: MicroBatch, index: int) -> Tensor:
        parts = self.trainer.accumulate_grad_batches
        torch.manual_seed(int(digest(self._seed, self.step, index % parts, self.global_rank)[:12], 16))  # dropout
        loss: Tensor = self.objective(batch.rows).sum() * batch.weight
        self._losses.append(loss.detach())
        return loss * parts * self.trainer.world_size  # undoes the averaging over micro-batches and ranks

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        rate = self._settings.lr * lr_multiplier(self.step, self._total, self._settings)
        optimizer.param_groups[0]["lr"] = rate
        loss = self._total_of(self._losses).item()
        if not math.isfinite(loss):
            raise InputError(
                f"The loss is {loss} at step {self.step + 1}. Lower optimizer.lr or set trainer.precision=32."
            )
        self.log("loss", loss, prog_bar=True)
        gradients = [weight.grad for weight in optimizer.param_groups[0]["params"] if weight.grad is not None]
        self._norm = whole(get_total_norm(gradients), keep=True)
        norm = {"train/gradient_norm": self._norm.item()} if self._norm.isfinite() else {}  # fp16 skips such a step
        self._record({"step": self.step + 1, "train/loss": loss, "train/lr": rate} | norm)

    def validation_step(self, batch: MicroBatch, index: int) -> None:
        losses = self.objective(batch.rows)
        self._validated.append(torch.stack([losses.sum(), losses.new_tensor(len(losses))]) * batch.weight)

    def on_validation_epoch_end(self) -> None:
        if isinstance(self.objective, FSDPModule):  # no backward pass has put the float32 shards back
            self.objective.reshard()
        loss, tokens = self._total_of(self._validated).tolist()
        self._record({"step": self.step, "val/loss": loss / tokens})

    def _total_of(self, values: list[Tensor]) -> Tensor:
        """The sum over micro-batches and ranks. Empties `values`."""
        total = torch.stack(values).sum(0)
        values.clear()
        return torch.as_tensor(self.trainer.strategy.reduce(total, reduce_op="sum"))
