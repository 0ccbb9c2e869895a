"""How long a student trains, and fine-tuning as a cached stage."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..distill.dataset import SFTDataset
from ..models.precision import Precision
from ..models.reference import ModelRef, find_model, with_vision
from ..storage import STAGE_VERSIONS
from ..trainers.batching import count_steps, plan_epochs
from ..trainers.settings import FinetuneSettings, OptimizerSettings, TrainerSettings
from ..trainers.tracking import Losses
from .cache import StageCache


@dataclass(frozen=True)
class Recipe:
    finetune: FinetuneSettings
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    seed: int
    equal_steps: bool  # filters keep different numbers of chains, and are compared at equal optimizer steps

    def sized_for(self, dataset: SFTDataset) -> "Recipe":
        """With `equal_steps` a student gets the steps of all the questions.

        Fewer rows than questions are then repeated, and more rows make larger steps.
        """
        rows = len(dataset.train)
        if not self.equal_steps or self.trainer.max_steps != -1 or rows == dataset.questions:
            return self
        batch_size = self.finetune.batch_size
        steps = self.trainer.max_epochs * count_steps(dataset.questions, batch_size, self.trainer.limit_train_batches)
        needed = math.ceil(rows / math.ceil(dataset.questions / batch_size))
        return replace(
            self,
            trainer=self.trainer.model_copy(update={"max_epochs": -1, "max_steps": steps}),
            finetune=self.finetune.model_copy(update={"batch_size": max(batch_size, needed)}),
        )

    def tokens_by_step(self, dataset: SFTDataset) -> list[int]:
        sized = self.sized_for(dataset)
        trainer = sized.trainer
        sizes = [tree.size for tree in dataset.train]
        limits = (trainer.max_steps, trainer.limit_train_batches)
        epochs = plan_epochs(len(sizes), sized.finetune.batch_size, trainer.max_epochs, self.seed, *limits)
        return [sum(sizes[row] for row in batch) for epoch in epochs for batch in epoch]


@dataclass(frozen=True)
class Trained:
    model: ModelRef
    dataset: SFTDataset
    history: list[Losses]
    tokens: int  # in all its steps


@dataclass(frozen=True)
class Finetuner:
    recipe: Recipe
    precision: Precision
    cache: StageCache

    def finetune(self, base: ModelRef, dataset: SFTDataset, log: Callable[[Losses], None] = lambda _: None) -> Trained:
        """Fine-tune, or find that it is done. Either way `log` gets every loss."""
        from ..models.hardware import release_memory
        from ..trainers.finetune import finetune
        from ..trainers.placement import weights_to_train

        recipe = self.recipe.sized_for(dataset)
        trainer = recipe.trainer.model_copy(update={"precision": self.precision})
        source = weights_to_train(base, recipe.finetune, trainer)
        logged: list[Losses] = []

        def log_new(losses: Losses) -> None:
            logged.append(losses)
            log(losses)

        def work(out: Path) -> None:
            assert self.cache.ranks
            release_memory()  # a local teacher's weights
            finetune(
                source,
                dataset.train,
                dataset.validation,
                settings=recipe.finetune,
                optimizer=recipe.optimizer,
                trainer=trainer,
                seed=recipe.seed,
                ranks=self.cache.ranks,
                out=out,
                log=log_new,
            )

        hashed = (recipe.finetune.hashed_settings(), recipe.optimizer, trainer.hashed_settings(), recipe.seed)
        key = (STAGE_VERSIONS["finetune"], source.identity, dataset.fingerprint(), hashed)
        folder = self.cache.run("finetune", key, work)
        history: list[Losses] = json.loads((folder / "history.json").read_bytes())
        for losses in history[len(logged) :]:
            log(losses)
        if recipe.finetune.method == "full":
            model = replace(with_vision(find_model(str(folder / "weights")), base.vision), bits=base.bits)
        else:
            model = replace(base, adapter=folder / "weights")
        return Trained(model, dataset, history, tokens=sum(self.recipe.tokens_by_step(dataset)))
