"""A run's generators, behind the reply cache. None is loaded or called until a reply is missing."""

from collections.abc import Callable
from functools import partial

from ..generation.base import Generator
from ..generation.cache import CachedGenerator
from ..generation.server import ServerGenerator
from ..models.hardware import pick_precision
from ..models.reference import ModelRef
from ..storage import digest
from .config import Config, ModelSettings
from .memory import check_memory
from .runner import Runner


def cached_generator(
    runner: Runner,
    config: Config,
    source: ModelRef | None,
    model: ModelSettings,
    need_logprobs: bool = False,
    section: str = "model",
) -> tuple[CachedGenerator, object]:
    """The source's generator or, without one, that of `model`'s server, and what tells it from any other."""
    identity = (source.identity, config.trainer.precision) if source else (model.base_url, model.name, model.revision)
    start: Callable[[], Generator] = partial(ServerGenerator, model.name or "", model, need_logprobs, section)
    if source:
        start = partial(_load, runner, config, source, section)
    progress = config.trainer.enable_progress_bar and runner.ranks.rank == 0
    return CachedGenerator(runner.cache_dir / "replies" / digest(*identity), start, progress, need_logprobs), identity


def _load(runner: Runner, config: Config, source: ModelRef, section: str) -> Generator:
    from ..generation.loading import load_generator

    check_memory(config, source, trains=False, section=section)
    device = runner.ranks.device
    return load_generator(source, device, pick_precision(device, config.trainer.precision), config.generation)
