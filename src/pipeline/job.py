"""The stages that need a device or a server: fine-tuning, and generation behind the reply cache."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.modes import PROBE, Mode
from ..distill.collect import Distilled
from ..distill.context import Compute, FilterContext
from ..distill.dataset import SFTDataset
from ..distill.export import write_chains
from ..distill.teacher import Teacher
from ..generation.base import Generator
from ..generation.cache import CachedGenerator, Pace
from ..generation.modes import ModeRunner
from ..generation.server import ServerGenerator
from ..generation.shared import SharedGenerator
from ..models.reference import ModelRef, find_model, with_vision
from ..storage import STAGE_VERSIONS, digest
from .cache import StageCache
from .config import Config
from .inputs import Inputs

if TYPE_CHECKING:
    from ..trainers.ranks import Ranks

History = list[dict[str, float]]  # the losses by step


@dataclass(frozen=True)
class Job:
    """One rank's means to run stages. PyTorch is imported only where a model runs in this process."""

    config: Config
    cache: StageCache
    folder: Path | None = None  # the run's, on the rank that writes it
    log: Callable[[dict[str, float]], None] = lambda _: None
    pace: Pace = field(default_factory=Pace)  # of the model's replies
    _servers: dict[str, CachedGenerator] = field(default_factory=dict)  # one each, so that max_spend holds

    @property
    def ranks(self) -> "Ranks | None":
        return self.cache.ranks

    @cached_property
    def compute(self) -> Compute:
        from ..models.hardware import pick_precision

        assert self.ranks
        trainer, device = self.config.trainer, self.ranks.device
        return Compute(self.cache, device, pick_precision(device, trainer.precision), trainer.enable_progress_bar)

    def notes(self) -> list[str]:
        """What the report should say about the servers' replies."""
        return [note for generator in self._servers.values() for note in generator.notes()]

    def filter_context(self, inputs: Inputs) -> FilterContext:
        teacher = self.teacher(inputs.teacher) if self.config.teacher.name else None
        return FilterContext(self.config.seed, inputs.grader, teacher, self.compute if self.ranks else None)

    def save_chains(self, distilled: Distilled, long: Mode) -> None:
        if self.folder and self.config.distills and distilled.chains:
            write_chains(self.folder, distilled.chains, distilled.topics, long)

    def finetune(self, model: ModelRef, dataset: SFTDataset, logged: bool = True) -> tuple[ModelRef, History]:
        """Fine-tune, or find that it is done. Either way the logger gets every loss."""
        from ..models.hardware import release_memory
        from ..trainers.batching import count_steps
        from ..trainers.finetune import finetune

        config, new_records = self.config, []
        trainer = config.trainer.model_copy(update={"precision": self.compute.precision})
        if config.distills and trainer.max_steps == -1 and len(dataset.train) < dataset.questions:
            # Every method gets the steps of all the questions, so that one that keeps fewer repeats them more.
            steps = count_steps(dataset.questions, config.finetune.batch_size, trainer.limit_train_batches)
            trainer = trainer.model_copy(update={"max_epochs": -1, "max_steps": trainer.max_epochs * steps})

        def log(record: dict[str, float]) -> None:
            new_records.append(record)
            if logged:
                self.log(record)

        def work(out: Path) -> None:
            assert self.ranks
            release_memory()  # a local teacher's weights
            settings = (config.finetune, config.optimizer, trainer, config.seed)
            finetune(model, dataset.train, dataset.validation, *settings, self.ranks, out, log)

        hashed = (config.finetune.hashed_settings(), config.optimizer, trainer.hashed_settings(), config.seed)
        key = (STAGE_VERSIONS["finetune"], model.identity, dataset.fingerprint(), hashed)
        folder = self.cache.run("finetune", key, work)
        history: History = json.loads((folder / "history.json").read_bytes())
        for record in history[len(new_records) :]:
            log(record)
        if config.finetune.method == "full":
            return with_vision(find_model(str(folder / "weights")), model.vision), history
        return replace(model, adapter=folder / "weights"), history

    def mode_runner(self, model: ModelRef | None, inputs: Inputs) -> ModeRunner:
        """Without a model, it is the one on the configured server."""
        config = self.config
        routes = getattr(inputs.router, "reads_logprobs", False) and not config.voters
        generator = self._generator(model, "model", "replies", not model and (routes or PROBE in config.modes))
        return ModeRunner(generator, inputs.prompts, config.limits.short, config.sampling, config.seed)

    def teacher(self, model: ModelRef | None, is_student: bool = False) -> Teacher:
        config = self.config
        generator = self._generator(model, "teacher", "the student's chains" if is_student else "teacher replies")
        teacher = Teacher(generator, config.distill, config.limits.long if is_student else config.teacher.max_tokens)
        return replace(teacher, size=model.chat().size) if model else teacher

    def _generator(self, model: ModelRef | None, section: str, label: str, need_logprobs: bool = False) -> Generator:
        """Nothing is loaded or called until a reply is missing from the cache."""
        config, replies, launch = self.config, self.cache.folder / "replies", self.cache.launch
        progress = config.trainer.enable_progress_bar and self.cache.rank == 0
        pace = self.pace if section == "model" else None
        if model:
            folder = replies / digest(model.identity, self.compute.precision)
            # A teacher's stored chains may lie under the precision as it was set, such as "auto".
            older = [replies / digest(model.identity, config.trainer.precision)] if section == "teacher" else []
            cached = CachedGenerator(
                folder, partial(self._load, model), progress, also_read=older, job=launch, pace=pace, model=model.name
            )
        else:
            settings = getattr(config, section)
            folder = replies / digest(*settings.identity())
            start = partial(ServerGenerator, settings.name, settings, need_logprobs, section)
            cached = CachedGenerator(
                folder,
                start,
                progress,
                need_logprobs,
                server=section,
                allow_thinking=settings.allow_thinking,
                job=launch,
                pace=pace,
                model=settings.name,
            )
            cached = self._servers.setdefault(section, cached)
        cached.label = label
        if self.cache.size == 1:
            return cached
        return SharedGenerator(cached, self.cache.meet, folder, self.cache.rank, self.cache.size, alone=not model)

    def _load(self, model: ModelRef) -> Generator:
        from ..generation.loading import load_generator

        return load_generator(model, self.compute.device, self.compute.precision, self.config.generation)
