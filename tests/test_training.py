import json
import os
import signal
from collections import Counter
from dataclasses import replace

import pytest
import torch
from conftest import report_of
from safetensors.torch import load_file, save_file
from tiny import make_model, questions, save_model
from transformers import AutoConfig

from cotwise import Reasoner
from cotwise.data.example import Example
from cotwise.data.trees import SFTExample, encode
from cotwise.data.trials import read_trials
from cotwise.errors import InputError
from cotwise.models.hardware import require_fit
from cotwise.models.reference import find_model
from cotwise.models.weights import load_model
from cotwise.serve.bundle import read_bundle
from cotwise.trainers.batching import plan_epochs
from cotwise.trainers.finetune import finetune
from cotwise.trainers.ranks import Ranks
from cotwise.trainers.settings import FinetuneSettings, OptimizerSettings, TrainerSettings

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def trees(llama, modes):
    rows = [Example("", row["question"], (str(row["answer"]),), rationale=row["rationale"]) for row in questions(13)]
    return encode(
        map(SFTExample.of, rows),
        find_model(str(llama)).chat(),
        modes["short"],
        replace(modes["long"], limit=64),
        512,
        Counter(),
    )


@pytest.fixture
def train(llama, trees, tmp_path):
    def train(name, log=lambda _: None, lr=0.01, trainer=None, **settings):
        out = tmp_path / name
        out.mkdir(exist_ok=True)
        trainer = TrainerSettings(**{"precision": 32, "max_epochs": 2, "enable_progress_bar": False} | (trainer or {}))
        optimizer = OptimizerSettings(lr=lr, warmup=0, schedule="constant")
        finetune(
            find_model(str(llama)),
            trees[:11],
            trees[11:],
            FinetuneSettings(batch_size=5, **settings),
            optimizer,
            trainer,
            0,
            Ranks(CPU),
            out,
            log,
        )
        return load_file(next((out / "weights").glob("*.safetensors"))), json.loads((out / "history.json").read_text())

    return train


def losses(history, key="train/loss"):
    return [record[key] for record in history if key in record]


def mean_loss(model, trees):
    total = 0
    for tree in trees:
        for branch in tree.branches:
            prompt, reply = [*tree.prefix, *branch.prompt], list(branch.reply)
            labels = torch.tensor([[-100] * len(prompt) + reply])
            total += model(torch.tensor([prompt + reply]), labels=labels).loss * len(reply)
    return total / sum(tree.labels for tree in trees)


@pytest.mark.parametrize("settings", [{}, {"micro_batch_tokens": 50}, {"share_prefix": False}])
def test_any_micro_batching_trains_as_a_plain_pytorch_loop_does(train, trees, settings):
    model, expected = make_model(), []
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=0)
    for step in (step for epoch in plan_epochs(11, 5, 2, seed=0) for step in epoch):
        loss = mean_loss(model, [trees[index] for index in step])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 3.0)
        optimizer.step()
        optimizer.zero_grad()
        expected.append(loss.item())
    _, history = train("run", method="full", trainer={"gradient_clip_val": 3.0}, **settings)
    assert losses(history) == pytest.approx(expected, abs=1e-3)
    assert losses(history, "val/loss")[-1] == pytest.approx(mean_loss(model, trees[11:]).item(), abs=1e-3)


def test_each_epoch_has_each_question_once_and_max_steps_ends_the_plan():
    first, second = plan_epochs(11, 5, 2, seed=0)
    assert sorted(i for step in first for i in step) == sorted(i for step in second for i in step) == list(range(11))
    assert first != second
    assert list(map(len, plan_epochs(11, 5, -1, seed=0, max_steps=7))) == [3, 3, 1]


@pytest.mark.parametrize(  # within an epoch, at its end, and at the end of training
    ("stop_at", "number"), [(2, signal.SIGTERM), (3, signal.SIGTERM), (6, signal.SIGTERM), (2, signal.SIGINT)]
)
def test_a_signal_saves_the_adapter_alone_and_resumes_to_the_same_bits(train, tmp_path, stop_at, number):
    before = signal.getsignal(signal.SIGINT)

    def terminate(record):
        if record["step"] == stop_at:
            os.kill(os.getpid(), number)

    settings = {"dropout": 0.1, "micro_batch_tokens": 100}
    weights, history = train("unbroken", **settings)
    with pytest.raises(SystemExit) as stopped:
        train("broken", terminate, **settings)
    assert stopped.value.code == 128 + number
    assert signal.getsignal(signal.SIGINT) is before
    saved = torch.load(tmp_path / "broken" / "checkpoint.pt", weights_only=True)
    assert saved["step"] == stop_at
    assert all("lora_" in name for name in (*saved["weights"], *weights))
    resumed, resumed_history = train("broken", **settings)
    assert resumed_history == history
    assert all(torch.equal(resumed[name], weights[name]) for name in weights)


def test_a_checkpoint_of_other_keys_is_an_error(train, tmp_path):
    (tmp_path / "run").mkdir()
    torch.save({"weights": {"other": torch.zeros(1)}}, tmp_path / "run" / "checkpoint.pt")
    with pytest.raises(InputError, match="does not match the model"):
        train("run")


def test_a_saved_adapter_gives_the_validation_loss_and_a_missing_key_is_an_error(train, trees, llama, tmp_path):
    weights, history = train("run")
    source = find_model(None, adapter=str(tmp_path / "run" / "weights"))
    assert source.name == str(llama)
    merged = mean_loss(load_model(source, torch.float32, CPU), trees[11:]).item()
    assert merged == pytest.approx(losses(history, "val/loss")[-1], abs=1e-4)
    assert merged < mean_loss(make_model(), trees[11:]).item() - 0.1
    save_file(dict(list(weights.items())[1:]), source.adapter / "adapter_model.safetensors")
    with pytest.raises(InputError, match="does not fit"):
        load_model(source, torch.float32, CPU)


def test_bf16_training_follows_float32(train):
    assert losses(train("half", trainer={"precision": "bf16"})[1]) == pytest.approx(losses(train("full")[1]), rel=0.05)


def test_a_loss_that_is_not_finite_stops_training(train, tmp_path):
    with pytest.raises(InputError, match=r"Lower optimizer\.lr"):
        train("run", lr=1e30)
    assert not (tmp_path / "run" / "weights").exists()


@pytest.mark.parametrize(
    ("precision", "full", "gigabytes", "remedy"),
    [
        ("bf16-mixed", True, 80, r"at least 107\.8 GB.*fit: finetune\.method=lora"),
        ("32-true", False, 24, r"fit: trainer\.precision=bf16-mixed"),
        ("bf16-mixed", False, 8, r"model\.bits=4"),
        ("bf16-mixed", False, 4, r"up to 1\.7B parameters"),
    ],
)
def test_a_model_that_cannot_fit_is_refused_with_what_would(precision, full, gigabytes, remedy):
    seven_billion = AutoConfig.for_model("llama")
    with pytest.raises(InputError, match=remedy):
        require_fit(seven_billion, precision, full, gigabytes * 10**9)
    require_fit(seven_billion, precision, full, 120 * 10**9)


def test_pickled_weights_are_never_loaded(tmp_path):
    model = make_model()
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        find_model(str(tmp_path))


def test_checkpointed_activations_give_the_same_weights(train):
    torch.testing.assert_close(train("a", dropout=0.1)[0], train("b", dropout=0.1, checkpoint_activations=True)[0])


@pytest.mark.filterwarnings("error:.*autograd kernel was not registered")
def test_qlora_trains_on_4_bit_weights_and_its_bundle_answers_with_them(run, small, tmp_path):
    wide = save_model(tmp_path / "wide", hidden_size=64, head_dim=16, initializer_range=0.05)
    folder = run(*small, f"model.name={wide}", "model.bits=4")
    history = losses(report_of(folder)["training"])
    assert history[-1] < history[0] - 0.3
    source = read_bundle(folder / "bundle")[2]
    layer = load_model(source, torch.float32, CPU).model.layers[0].mlp.up_proj
    assert (type(layer.base_layer).__name__, layer.base_layer.weight.nbytes) == ("Linear4bit", 64 * 64 // 2)
    trial = read_trials(folder / "trials.jsonl")[-1]
    assert Reasoner.load(folder).answer(trial.question, mode="long").text == trial.replies["long"].text
