"""The routers' settings, and fitting one for the user's target."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ..data.splits import group_split
from ..data.trials import Trial
from ..errors import InputError
from ..settings import Settings
from .car import fit_car, fit_quantile
from .dynamic_cot import fit_signature
from .gain import fit_gain
from .router import Fit, Router
from .thresholds import certified, within_budget

_FIT_SHARE = 1 / 3  # of calibration, with max_loss; the rest certifies


class Method(Settings):
    needs: ClassVar[Literal["short", "probe"]] = "short"
    name: str
    budget: PositiveFloat | None = None  # mean generated tokens a question
    max_loss: PositiveFloat | None = None  # accuracy, in 0..1, that may be lost to always-long

    @model_validator(mode="after")
    def _one_target(self) -> "Method":
        if self.budget and self.max_loss:
            raise ValueError("set budget or max_loss, not both")
        if self.max_loss and self.max_loss > 0.2:
            raise ValueError(
                f"max_loss is a share of at most 0.2; for {self.max_loss:g} points write {self.max_loss / 100:g}"
            )
        return self

    @abstractmethod
    def learn(self, trials: Sequence[Trial], seed: int) -> Fit:
        """The scorer, with the threshold of the method's own rule."""

    def fit(self, trials: Sequence[Trial], seed: int) -> Router:
        if self.max_loss:
            part, rest = group_split(trials, _FIT_SHARE * len(trials), lambda trial: trial.unit, (seed, "certify"))
            if not part:
                raise InputError("router.max_loss needs calibration questions of more than one group. Add some.")
            fit = certified(self.learn(part, seed), rest, self.max_loss)
        else:
            fit = self.learn(trials, seed)
            fit = within_budget(fit, trials, self.budget) if self.budget else fit
        return Router.of(self.name, fit)


class Car(Method):
    name: Literal["car"] = "car"
    fit_on: Literal["calibration", "train"] = "calibration"  # the paper fits on train, where a model is too sure

    @model_validator(mode="after")
    def _targets_need_calibration(self) -> "Car":
        if self.fit_on == "train" and (self.budget or self.max_loss):
            raise ValueError("budget and max_loss need fit_on=calibration")
        return self

    def learn(self, trials: Sequence[Trial], seed: int) -> Fit:
        return fit_car(trials)


class Quantile(Method):
    name: Literal["quantile"] = "quantile"
    quantile: float = Field(0.75, gt=0, lt=1)

    def learn(self, trials: Sequence[Trial], seed: int) -> Fit:
        return fit_quantile(trials, self.quantile)


class Gain(Method):
    name: Literal["gain"] = "gain"
    tolerance: float = Field(0.0025, ge=0, le=0.2)

    def learn(self, trials: Sequence[Trial], seed: int) -> Fit:
        return fit_gain(trials, self.tolerance, seed)


class Signature(Method):
    needs = "probe"
    name: Literal["signature"] = "signature"
    window: int = Field(50, ge=2)
    samples: PositiveInt = 50
    C: PositiveFloat | None = 1.0  # scikit-learn's default, as in the authors' code; None is Eq. 10's no penalty

    def learn(self, trials: Sequence[Trial], seed: int) -> Fit:
        return fit_signature(trials, self.window, self.samples, self.C, seed)


class NoRouter(Settings):
    name: Literal["none"] = "none"


RouterSettings = Annotated[Car | Quantile | Gain | Signature | NoRouter, Field(discriminator="name")]
