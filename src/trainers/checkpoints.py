"""Checkpoints of the trained tensors alone, which any number of ranks can continue from."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from ..errors import InputError
from ..storage import atomic
from .module import Record, Student


def restore(path: Path, student: Student) -> list[Record]:
    """Load the checkpoint, if there is one, and return the losses so far."""
    if not path.exists():
        return []
    saved = torch.load(path, map_location="cpu", weights_only=True)
    if differing := saved["weights"].keys() ^ student.trained.keys():
        raise InputError(f"{path} does not match the model at {min(differing)}. Delete it to train from the start.")
    for name, weight in student.trained.items():
        weight.data.copy_(saved["weights"][name])
    student.adamw.load_state_dict(saved["optimizer"])
    student.first_step = saved["step"]
    return list(saved["history"])


class Checkpoints(Callback):
    """Saves every `seconds`. On SIGTERM it saves at the next optimizer step and exits with 143."""

    def __init__(self, path: Path, student: Student, history: list[Record], seconds: float) -> None:
        self._path, self._student, self._history, self._seconds = path, student, history, seconds
        self._saved_at = time.monotonic()
        self._terminated = False

    def on_train_start(self, *_: Any) -> None:
        # Replaces Lightning's handler, which exits with 0 and saves nothing. Lightning restores the original.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))

    def on_train_batch_start(self, trainer: Trainer, _: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % trainer.accumulate_grad_batches == 0:  # between steps, and after any validation
            self._pause(trainer)

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        if trainer.strategy.reduce_boolean_decision(self._terminated, all=False):
            self._terminated = True
            self._pause(trainer)

    def _pause(self, trainer: Trainer) -> None:
        stop = trainer.strategy.reduce_boolean_decision(self._terminated, all=False)
        if trainer.is_global_zero and (stop or time.monotonic() - self._saved_at >= self._seconds):
            state = {
                "step": self._student.step,
                "weights": {name: weight.detach() for name, weight in self._student.trained.items()},
                "optimizer": self._student.adamw.state_dict(),
                "history": self._history,
            }
            with atomic(self._path) as file:
                torch.save(state, file)
            self._saved_at = time.monotonic()
        if stop:
            trainer.strategy.barrier()
            raise SystemExit(128 + signal.SIGTERM)
