"""What can be set about the local engine."""

from pydantic import PositiveInt

from ..settings import Settings, default


class GenerationSettings(Settings):
    batch_size: PositiveInt = default("generation.batch_size")
    batch_tokens: PositiveInt = default("generation.batch_tokens")
