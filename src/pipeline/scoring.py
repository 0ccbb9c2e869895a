"""The CSBert stage: each chain's coefficient, from an encoder that was not trained on its question."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..data.chains import Chain, Triple
from ..data.splits import folds, split_unit
from ..distill.checking import check_answers
from ..distill.triples import contrasts
from ..eval.significance import Floats
from ..models.csbert import coefficients, load_encoder
from ..models.hardware import DTYPES, pick_precision
from ..models.reference import ModelRef
from ..storage import digest, write_json
from ..trainers.csbert import train_csbert
from .config import Config
from .runner import Runner
from .stages import VERSIONS


@dataclass(frozen=True)
class Coefficients:
    chains: Floats  # NaN for a reply that is no chain
    steps: list[Floats]
    encoders: list[Path]  # one a fold; none if nothing was trained


def score_chains(runner: Runner, config: Config, source: ModelRef, chains: Sequence[Chain]) -> Coefficients:
    settings = config.csbert if config.distill.recipe.trains_encoder else config.csbert.model_copy(update={"epochs": 0})
    places = [place for place, chain in enumerate(chains) if not chain.fault]
    count = settings.folds if settings.epochs else 1
    fold_of = folds([split_unit(chains[place].example) for place in places], config.seed, count)
    contents = [
        digest(c.key, Triple.of(c), c.answer, c.example.answers, c.example.group) for c in chains if not c.fault
    ]
    causes = (VERSIONS["csbert"], source.identity, contents, settings.model_dump(exclude={"encoder"}), config.seed)
    whole, steps, encoders = np.full(len(chains), np.nan), [np.empty(0)] * len(chains), []
    parts = [[p for p, own in zip(places, fold_of, strict=True) if own == fold] for fold in sorted(set(fold_of))]
    for fold, scored in enumerate(parts):
        taught = [chains[place] for place, own in zip(places, fold_of, strict=True) if own != fold or count == 1]

        def work(out: Path, taught: list[Chain] = taught, scored: Sequence[int] = scored) -> None:
            device = runner.ranks.device
            precision = pick_precision(device, config.trainer.precision)
            encoder = load_encoder(source, device)
            size = min(settings.epochs * check_answers(taught).count(None), settings.max_steps * settings.batch_size)
            print(f"CSBert: training on {size:,} true triples, then scoring {len(scored):,} chains", file=sys.stderr)
            groups = contrasts(taught, size, config.seed)
            if losses := train_csbert(encoder, groups, settings, precision, config.trainer.enable_progress_bar):
                encoder.save(str(out / "encoder"), create_model_card=False)
            with torch.autocast(device.type, DTYPES[precision], enabled=precision != "32-true"):
                found = coefficients(encoder, [Triple.of(chains[place]) for place in scored])
            write_json(out / "scores.json", {"chains": found[0].tolist(), "steps": found[1].tolist(), "loss": losses})

        folder = runner.run("csbert", (causes, config.trainer.precision, fold), work, alone=True)
        stored = json.loads((folder / "scores.json").read_bytes())
        whole[scored] = stored["chains"]
        edges = np.cumsum([len(chains[place].steps) for place in scored])[:-1]
        for place, values in zip(scored, np.split(np.array(stored["steps"]), edges), strict=True):
            steps[place] = values
        encoders += [folder / "encoder"] * bool(stored["loss"])
    _align(whole, steps, parts)
    return Coefficients(whole, steps, encoders)


def _align(whole: Floats, steps: list[Floats], parts: Sequence[list[int]]) -> None:
    """Each fold's encoder has a level of its own. Move them to the common mean, so that one cut serves all."""
    mean = np.nanmean(whole) if parts else 0
    for places in parts:
        if len(places) >= 30:  # fewer say too little about the level
            shift = mean - whole[places].mean()
            whole[places] += shift
            for place in places:
                steps[place] = steps[place] + shift
