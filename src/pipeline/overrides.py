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
    if not isinstance(settings, Mapping) or not isinstance(experiment, str | None):
        call = 'train("quick", {"data.train": "q.csv"})' if training else 'evaluate({"data.test": "q.csv"})'
        raise InputError(f"The settings are a dictionary of dotted keys, as in cotwise.{call}.")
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
        elif group in ("router", "logger") and choice is not None:
            part = values.pop(group)
            arguments = part if isinstance(part, dict) else {"_target_": part}
            values |= {f"{group}.{name}": value for name, value in arguments.items()}
        if f"{group}._target_" in values and not isinstance(choice, str):
            presets.append(f"{group}=own")
    cfg = compose(presets)
    if cfg.hydra.mode == RunMode.MULTIRUN:
        raise InputError(f"{experiment} is a sweep. Run it from the command line, or loop over its settings.")
    if cfg.trainer.devices == "auto":  # other ranks would start by running the caller's script again
        cfg.trainer.devices = 1
    # Other settings may refer to a number or a text, so those go in before references are resolved.
    objects = {key: value for key, value in values.items() if not isinstance(value, str | int | float | None)}
    with open_dict(cfg):
        for key, value in values.items():
            if isinstance(value, str):  # text stays text: to OmegaConf, "${" would start a reference
                OmegaConf.update(cfg, key, re.sub(r"(\\*)\$\{", r"\1\1\\${", value))
            elif key not in objects:
                OmegaConf.update(cfg, key, value)
            elif key.endswith("._target_"):
                OmegaConf.update(cfg, key, None)
    composed = resolved(cfg)
    for key, value in objects.items():
        *sections, name = key.split(".")
        section = reduce(lambda parent, child: parent.setdefault(child, {}), sections, composed)
        merges = isinstance(value, dict) and isinstance(section.get(name), dict)
        section[name] = section[name] | value if merges else value
    return checked(composed, training)
