import gc
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import hypothesis
import pytest
import torch
from PIL import Image
from tiny import questions, save_encoder, save_model, write_jsonl

from cotwise.cli import main
from cotwise.pipeline.entry import configure
from cotwise.pipeline.run import run_experiment

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "OMP_NUM_THREADS": "1"}
for name in ("WANDB_API_KEY", "OPENAI_API_KEY", "COTWISE_API_KEY"):
    os.environ.pop(name, None)
torch.set_num_threads(1)
hypothesis.settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
QUIET = ["logger=none", "trainer.enable_progress_bar=false", "trainer.accelerator=cpu", "trainer.precision=32"]
QUIET += ["untuned=0"]


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def command(*words, cwd=None, module=None, check=True):
    """Run `cotwise WORDS`, or `python -m MODULE WORDS` from the checkout."""
    start = [sys.executable, "-m", module] if module else [Path(sys.executable).with_name("cotwise")]
    done = subprocess.run([*start, *map(str, words)], cwd=cwd or ROOT, capture_output=True, text=True, timeout=400)
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done


def in_process(*words):
    """The same in this process, which spares the imports."""
    with patch.object(sys, "argv", ["cotwise", *map(str, words)]), patch.dict(os.environ):
        main()


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    """A run collects garbage before each model is loaded. Walking the libraries' objects would take half its time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _blank_plots(request):
    """Every run builds its plots, but only the tests of reports pay for rendering them."""
    if request.module.__name__ == "test_reports":
        yield
        return
    with patch("matplotlib.figure.Figure.savefig", lambda _, file, **__: Image.new("RGB", (1, 1)).save(file, "PNG")):
        yield


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an experiment in this process, with its cache and run folder under `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return lambda *overrides: getattr(run_experiment(configure(*QUIET, *overrides)), "folder", None)


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def no_weights(monkeypatch):
    """Call it, and from then on loading any language model's weights fails the test."""
    return lambda: monkeypatch.setattr(
        "transformers.AutoModelForCausalLM.from_pretrained", lambda *_, **__: pytest.fail("loaded weights")
    )


@pytest.fixture(scope="session")
def prompts():
    return configure().prompts


@pytest.fixture(scope="session")
def modes():
    return configure().all_modes


@pytest.fixture(scope="session")
def small(tmp_path_factory, llama):
    """Overrides for a run of a second or two."""
    folder = tmp_path_factory.mktemp("questions")
    train, test = (
        write_jsonl(folder / "train.jsonl", questions(40)),
        write_jsonl(folder / "sums.jsonl", questions(7, 1)),
    )
    limits = ["limits.short=4", "limits.long=16", "window=6", "trainer.max_epochs=2", "optimizer.lr=0.01"]
    return [f"model.name={llama}", f"data.train={train}", f"data.test={test}", *limits]


@pytest.fixture(scope="session")
def learnt(tmp_path_factory):
    """A finished run whose model has learnt the task in part, with the overrides that made it."""
    folder = tmp_path_factory.mktemp("learnt")
    overrides = [
        f"model.name={save_model(folder / 'base', initializer_range=0.05)}",
        f"data.train={write_jsonl(folder / 'train.jsonl', questions(400))}",
        f"data.test={write_jsonl(folder / 'sums.jsonl', questions(40, 1))}",
        *["finetune.method=full", "optimizer.lr=0.005", "trainer.max_epochs=12", "limits.short=4", "limits.long=16"],
        *["window=6", f"cache_dir={folder / 'cache'}"],
    ]
    return run_experiment(
        configure(*QUIET, *overrides, "router=quantile", f"run_dir={folder / 'run'}")
    ).folder, overrides
