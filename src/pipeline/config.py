"""The typed form of the whole config. Everything is checked here, before any data or model is read."""

from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from ..data.modes import Limits, Mode, Prompts, build_modes
from ..data.questions import Layout
from ..data.sources import DataSettings
from ..distill.settings import DistillSettings, RankSettings
from ..errors import InputError
from ..generation.base import Sampling
from ..generation.server import ServerSettings
from ..generation.settings import GenerationSettings
from ..models.reference import ModelRef, find_model, with_vision
from ..routing.methods import Car, Method, RouterSettings, Signature
from ..settings import Settings, explain
from ..trainers.settings import CSBertSettings, FinetuneSettings, OptimizerSettings, TopicSettings, TrainerSettings
from ..trainers.tracking import LoggerSettings


class ModelSettings(ServerSettings):
    name: str | None = None
    revision: str | None = None
    adapter: str | None = None
    bits: Literal[4] | None = None

    def source(self, images: bool, section: str) -> ModelRef:
        return replace(with_vision(find_model(self.name, self.revision, self.adapter), images, section), bits=self.bits)


class TeacherSettings(ModelSettings):
    max_tokens: PositiveInt  # of a chain


class Config(Settings):
    name: str = Field(pattern=r"^[\w.-]+$")
    seed: NonNegativeInt
    run_dir: Path | None
    cache_dir: Path
    dry_run: bool
    trials: Path | None
    model: ModelSettings
    data: DataSettings
    teacher: TeacherSettings
    distill: DistillSettings
    topics: TopicSettings
    csbert: CSBertSettings
    rank: RankSettings
    prompts: Prompts
    limits: Limits
    modes: tuple[str, ...] = Field(min_length=1)
    sampling: Sampling
    generation: GenerationSettings
    finetune: FinetuneSettings
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    router: RouterSettings
    window: int = Field(ge=2)
    per_benchmark: bool
    voters: tuple[str, ...]
    logger: LoggerSettings

    @property
    def all_modes(self) -> dict[str, Mode]:
        return build_modes(self.prompts, self.limits)

    @property
    def distills(self) -> bool:
        return self.distill.method != "none" and not self.trials

    @property
    def only_filters(self) -> bool:
        return self.distills and not self.distill.student

    @property
    def trains(self) -> bool:
        return self.finetune.method != "none" and not self.trials and not self.only_filters

    @property
    def graded(self) -> bool:
        return set(self.modes) != {"probe"} and not self.only_filters

    @property
    def fits_on_train(self) -> bool:
        return isinstance(self.router, Car) and self.router.fit_on == "train"

    @property
    def needs_logprobs(self) -> bool:
        return "probe" in self.modes or (isinstance(self.router, Method) and not self.voters)

    @model_validator(mode="before")
    @classmethod
    def _a_teacher_writes_rationales(cls, values: Any) -> Any:
        with suppress(LookupError, TypeError):
            if values["teacher"]["name"] and values["distill"]["method"] == "none":
                return values | {"distill": values["distill"] | {"method": "rationales", "references": 0}}
        return values

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        router, model, live = self.router, self.model, not self.trials
        routes = live and self.graded and isinstance(router, Method) and not self.voters
        window = max(self.window, router.window if isinstance(router, Signature) else 0)
        presets = {file.name.removesuffix(".yaml") for file in (files("cotwise.conf") / "data").iterdir()}
        unknown = sorted({*self.data.out_of_domain, *self.data.pooled} - presets - self.data.sets.keys())
        layout = next((key for key, default in Layout() if getattr(self.data, key) != default), None)
        conflicts = {
            f"data.out_of_domain or data.pooled names {unknown[:1]}, which is no set; check its spelling": unknown,
            "modes: give both short and long, or [probe] alone": self.graded and not {"short", "long"} <= {*self.modes},
            "modes=[probe] grades nothing; use `cotwise eval`": self.trains and not self.graded,
            "router=signature reads the probe; add it to modes": routes
            and router.name == "signature"
            and "probe" not in self.modes,
            f"a window of {window} needs limits.probe={window} or more": live and window > self.limits.probe,
            "model.adapter is evaluated, not trained; use `cotwise eval`": self.trains and model.adapter,
            "a model on a server cannot be trained; use `cotwise eval`": self.trains and model.base_url,
            "model.base_url needs model.name, the model's name on that server": model.base_url and not model.name,
            "a server loads its own adapter and weights; leave out `adapter` and `bits` beside `base_url`": any(
                one.base_url and (one.adapter or one.bits) for one in (model, self.teacher)
            ),
            "data.rationales are trained on; use `cotwise train`": self.data.rationales and not self.trains,
            f"data.{layout} describes your own files; for a named set, give +data.sets.NAME.{layout}": layout
            and self.data.sets
            and not self.data.paths(),
            "a server needs one process; set trainer.devices=1 and raise model.concurrency": model.base_url
            and self.trainer.devices != 1,
            "model.bits=4 trains an adapter under DDP; set finetune.method=lora trainer.strategy=ddp": self.trains
            and model.bits
            and (self.finetune.method == "full" or self.trainer.strategy == "fsdp"),
            "router.fit_on=train needs a run that trains": live and self.fits_on_train and not self.trains,
            "a student needs training; use `cotwise train`, or +experiment=eccot_filter": self.distills
            and not (self.trains or self.only_filters),
            "data.rationales brings chains that are filtered already; leave out the teacher": self.distills
            and self.data.rationales,
            "teacher.base_url needs teacher.name, the model's name on that server": self.teacher.base_url
            and not self.teacher.name,
            "distill.method=feedback needs a teacher to revise the chains; set teacher.name": self.distills
            and self.distill.recipe.edit == "revise"
            and not self.teacher.name,
            "voters vote with router=signature, on short and long replies": self.voters
            and (router.name != "signature" or not self.graded),
            "voters decide at one half; leave out router.budget and router.max_loss": self.voters
            and isinstance(router, Method)
            and (router.budget or router.max_loss),
            "with trials=FILE, each of voters must be a trials file or a run folder": not live
            and not all(map(trials_of, self.voters)),
            "sampling.top_k needs a sampling.temperature above 0": self.sampling.top_k
            and not self.sampling.temperature,
            "trials=FILE replaces the questions; leave out data and its limits": not live
            and (self.data.sets or self.data.paths() or self.data.max_test or self.data.max_calibration),
        }
        if problem := next((text for text, found in conflicts.items() if found), None):
            raise ValueError(problem)
        return self

    def paths(self) -> list[Path]:
        """What the run may read from this machine."""
        tables = [path for one in (self.data, *self.data.sets.values()) for path in one.paths().values()]
        models = (self.model.name, self.model.adapter, self.teacher.name, self.teacher.adapter, self.csbert.encoder)
        named = (self.trials, self.data.rationales, *tables, *models, *self.voters)
        return [Path(name).expanduser() for name in named if name]

    def hashed_settings(self) -> dict[str, Any]:
        """The settings that can change a result: not where it runs, how fast, or who is told."""
        settings = self.model_dump(
            mode="json", exclude={"name", "run_dir", "cache_dir", "dry_run", "generation", "logger"}
        )
        named = {"name", "revision", "adapter", "bits", "base_url", "max_tokens"}
        settings |= {"model": self.model.model_dump(include=named), "teacher": self.teacher.model_dump(include=named)}
        for section in () if self.distills else ("teacher", "distill", "topics", "csbert", "rank"):
            del settings[section]
        settings |= {"finetune": self.finetune.hashed_settings(), "trainer": self.trainer.hashed_settings()}
        if not self.trains:
            settings |= {
                "finetune": {"method": "none"},
                "optimizer": {},
                "trainer": {"precision": self.trainer.precision},
            }
        return settings


def trials_of(voter: str) -> Path | None:
    """The trials file that a voter names, or None if it names a model."""
    path = Path(voter).expanduser()
    return path if path.suffix == ".jsonl" else path / "trials.jsonl" if (path / "trials.jsonl").is_file() else None


def parse_config(values: Any) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from None
