"""A config from Python values, which may be objects that no command line can hold: rows, functions, routers."""

import re
from collections.abc import Mapping
from functools import reduce
from os import PathLike, fspath
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf, open_dict

from ..errors import InputError
from .config import Config
from .entry import checked, compose, resolved

_GROUPS = ("model", "teacher", "data", "prompts", "router", "trainer", "logger")


def config_from(experiment: str | None, settings: Mapping[str, Any], training: bool) -> Config:
    values = {
        key.lstrip("+"): fspath(value) if isinstance(value, PathLike) else value for key, value in settings.items()
    }
    experiment = values.pop("experiment", experiment)
    presets = [f"+experiment={experiment}"] if experiment else []
    for group in _GROUPS:
        choice = values.get(group)
        if isinstance(choice, str):
            presets.append(f"{group}={values.pop(group)}")
        elif isinstance(choice, list | tuple) and all(isinstance(name, str) for name in choice):
            presets.append(f"{group}=[{','.join(values.pop(group))}]")
    cfg = compose(presets)
    if cfg.hydra.mode == RunMode.MULTIRUN:
        raise InputError(f"{experiment} is a sweep. Run it from the command line, or loop over its settings.")
    if cfg.trainer.devices == "auto":  # other ranks would start by running the caller's script again
        cfg.trainer.devices = 1
    with open_dict(cfg):
        for key, value in values.items():
            if isinstance(value, str):  # text stays text: to OmegaConf, "${" would start a reference
                OmegaConf.update(cfg, key, re.sub(r"(\\*)\$\{", r"\1\1\\${", value))
            elif value is None or isinstance(value, int | float):
                OmegaConf.update(cfg, key, value)
    composed = resolved(cfg)
    for key, value in values.items():  # other settings may refer to a number or a text, but to none of these
        if value is not None and not isinstance(value, str | int | float):
            *sections, name = key.split(".")
            section = reduce(lambda parent, child: parent.setdefault(child, {}), sections, composed)
            merges = isinstance(value, dict) and isinstance(section.get(name), dict) and "_target_" not in value
            section[name] = section[name] | value if merges else value
    return checked(composed, training)
