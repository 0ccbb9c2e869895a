"""How long a student trains. Methods keep different numbers of chains, and are compared at equal optimizer steps."""

import math
from dataclasses import dataclass

from ..distill.dataset import SFTDataset
from ..trainers.batching import count_steps, plan_epochs
from ..trainers.settings import FinetuneSettings, TrainerSettings
from .config import Config


@dataclass(frozen=True)
class TrainingPlan:
    finetune: FinetuneSettings
    trainer: TrainerSettings
    steps: int
    tokens: int  # in all of those


def training_plan(config: Config, dataset: SFTDataset) -> TrainingPlan:
    """A distilled student gets the steps of all the questions: fewer rows are repeated, and more make larger steps."""
    finetune, trainer, rows = config.finetune, config.trainer, len(dataset.train)
    if config.distills and trainer.max_steps == -1 and rows != dataset.questions:
        steps = trainer.max_epochs * count_steps(dataset.questions, finetune.batch_size, trainer.limit_train_batches)
        trainer = trainer.model_copy(update={"max_epochs": -1, "max_steps": steps})
        needed = math.ceil(rows / math.ceil(dataset.questions / finetune.batch_size))
        finetune = finetune.model_copy(update={"batch_size": max(finetune.batch_size, needed)})
    limits, sizes = (trainer.max_steps, trainer.limit_train_batches), [tree.size for tree in dataset.train]
    epochs = plan_epochs(rows, finetune.batch_size, trainer.max_epochs, config.seed, *limits)
    batches = [step for epoch in epochs for step in epoch]
    return TrainingPlan(finetune, trainer, len(batches), sum(sizes[row] for batch in batches for row in batch))
