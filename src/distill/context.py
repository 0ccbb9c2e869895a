"""What the stages of distillation may use beside their input."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..grading.grader import Grader
from ..models.precision import Precision
from ..storage import Cache
from .teacher import Teacher

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Compute:
    """Where topics and CSBert are trained, and their results kept."""

    cache: Cache
    device: "torch.device"
    precision: Precision
    progress: bool


@dataclass(frozen=True)
class FilterContext:
    seed: int = 0
    grader: Grader | None = None  # the user's own, if there is one
    teacher: Teacher | None = None
    compute: Compute | None = None  # None where the run has no model in this process
