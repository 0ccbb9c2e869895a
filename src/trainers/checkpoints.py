"""Checkpoints of the trained tensors alone, which any number of ranks can continue from."""

import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from ..errors import InputError
from ..storage import atomic
from .sft import Record, SFTModule
from .sharding import whole


def restore(path: Path, student: SFTModule) -> list[Record]:
    """Load the checkpoint, if there is one, and return the losses so far."""
    if not path.exists():
        return []
    # Mapped, so that the ranks of a node share one copy of it.
    saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    if differing := saved["weights"].keys() ^ student.trained.keys():
        raise InputError(f"{path} does not match the model at {min(differing)}. Delete it to train from the start.")
    for name, weight in student.trained.items():
        weight.data.copy_(saved["weights"][name])
    names = list(student.trained)
    student.optimizer_state = {names[index]: state for index, state in saved["optimizer"]["state"].items()}
    student.first_step = saved["step"]
    return list(saved["history"])


class Checkpoints(Callback):
    """Saves every `seconds`. On SIGTERM or Ctrl-C it saves at the next optimizer step, and exits with 143 or 130."""

    def __init__(self, path: Path, student: SFTModule, history: list[Record], seconds: float) -> None:
        self._path, self._student, self._history, self._seconds = path, student, history, seconds
        self._saved_at = time.monotonic()
        self._signal = 0

    def on_train_start(self, *_: Any) -> None:
        # Replaces Lightning's handler, which exits with 0 and saves nothing. Lightning restores the original.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._note)
            signal.signal(signal.SIGINT, self._note)

    def _note(self, number: int, _: object) -> None:
        self._signal = number
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

    def on_train_batch_start(self, trainer: Trainer, _: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % trainer.accumulate_grad_batches == 0:  # between steps, and after any validation
            self._pause(trainer)

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        if trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False):
            self._pause(trainer)

    def _pause(self, trainer: Trainer) -> None:
        stop = trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False)
        if stop or trainer.strategy.reduce_boolean_decision(
            time.monotonic() - self._saved_at >= self._seconds, all=False
        ):
            first = trainer.is_global_zero
            optimizer_state = trainer.optimizers[0].state_dict()["state"]
            state = {
                "step": self._student.step,
                "weights": {name: whole(weight, first) for name, weight in self._student.trained.items()},
                "optimizer": {
                    "state": {i: {k: whole(v, first) for k, v in one.items()} for i, one in optimizer_state.items()}
                },
                "history": self._history,
            }
            if first:
                with atomic(self._path) as file:
                    torch.save(state, file)
            self._saved_at = time.monotonic()
        if stop:
            trainer.strategy.barrier()
            if trainer.is_global_zero:
                print(f"\nSaved at step {self._student.step}. The same command continues.", file=sys.stderr)
            raise SystemExit(128 + (self._signal or signal.SIGTERM))
