import json
import os
import re
import signal
from collections import Counter
from dataclasses import replace

import pytest
import torch
from conftest import report_of
from safetensors.torch import load_file, save_file
from sft_examples import sft_example
from tiny import make_model, questions, save_model
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig

from cotwise import Reasoner
from cotwise.data.example import Example
from cotwise.data.splits.trials_file import read_trials
from cotwise.errors import InputError
from cotwise.models import hardware
from cotwise.models.fit import require_fit
from cotwise.models.reference import find_model
from cotwise.models.weights import load_model
from cotwise.serve.bundle import read_bundle
from cotwise.trainers import layers, pass_size, sft
from cotwise.trainers.batching import Batcher, plan_epochs
from cotwise.trainers.finetune import finetune
from cotwise.trainers.lora import add_lora
from cotwise.trainers.objective import Objective, pack, token_losses
from cotwise.trainers.ranks import Ranks
from cotwise.trainers.settings import FinetuneSettings, OptimizerSettings, TrainerSettings
from cotwise.trainers.trees import Tree, encode

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def trees(llama, modes):
    rows = [Example("", row["question"], (str(row["answer"]),), rationale=row["rationale"]) for row in questions(13)]
    return encode(
        map(sft_example, rows),
        find_model(str(llama)).chat(),
        modes | {"long": replace(modes["long"], limit=64)},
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
            settings=FinetuneSettings(batch_size=5, **settings),
            optimizer=optimizer,
            trainer=trainer,
            seed=0,
            ranks=Ranks(CPU),
            out=out,
            log=log,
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
    for epoch in (first, second):
        assert sorted(index for step in epoch for index in step) == list(range(11))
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
    assert all("lora_" in name for name in saved["weights"])
    assert all("lora_" in name for name in weights)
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
        require_fit(seven_billion, precision=precision, memory=gigabytes * 10**9, full=full)
    require_fit(seven_billion, precision=precision, memory=120 * 10**9, full=full)


def test_pickled_weights_are_never_loaded(tmp_path):
    model = make_model()
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        find_model(str(tmp_path))


def test_checkpointed_activations_give_the_same_weights(train):
    torch.testing.assert_close(train("a", dropout=0.1)[0], train("b", dropout=0.1, checkpoint_activations=True)[0])


@pytest.fixture
def recomputed(monkeypatch):
    """The tokens of each layer's pass whose activations were checkpointed."""
    sizes = []

    def spy(forward, hidden, **options):
        sizes.append(hidden.shape[1])
        return checkpoint(forward, hidden, **options)

    monkeypatch.setattr(layers, "checkpoint", spy)
    return sizes


def test_activations_are_checkpointed_only_where_memory_is_short(train, recomputed, monkeypatch):
    expected, _ = train("roomy")
    assert not recomputed
    monkeypatch.setattr(sft, "free_memory", lambda _: 10**6)
    weights, _ = train("tight")
    assert recomputed
    assert all(torch.equal(weights[name], expected[name]) for name in expected)


@pytest.mark.parametrize(("most_tokens", "recomputes"), [(150, False), (20, True)])
def test_running_out_of_memory_in_a_backward_pass_changes_no_gradient(
    train, recomputed, monkeypatch, capsys, most_tokens, recomputes
):
    expected_weights, expected = train("roomy")
    forward = Objective.forward

    def fail(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def limited(self, batch, logits_at_once):
        """Fails at the first layer, when the later ones have added their gradients."""
        weight = self.model.model.layers[0].mlp.up_proj.lora_B["default"].weight
        while hooks:
            hooks.pop().remove()
        if len(batch.ids) > most_tokens and not self.layers.recompute and torch.is_grad_enabled():
            hooks.append(weight.register_hook(fail))
        return forward(self, batch, logits_at_once)

    hooks = []
    monkeypatch.setattr(Objective, "forward", limited)
    weights, history = train("tight")
    assert "Out of memory" in capsys.readouterr().err
    assert bool(recomputed) == recomputes
    assert losses(history, "train/gradient_norm") == pytest.approx(losses(expected, "train/gradient_norm"), rel=1e-3)
    torch.testing.assert_close(weights, expected_weights, atol=1e-3, rtol=0)


def test_a_question_that_fits_in_no_way_ends_the_run(train, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Objective, "forward", fail)
    with pytest.raises(torch.OutOfMemoryError):
        train("run")


def kept_for_backward(model, batch):
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        token_losses(model, batch)
    for weight in model.parameters():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    return sum(kept.values())


@pytest.mark.parametrize("lora", [True, False])
def test_the_estimate_of_activations_is_a_little_above_what_autograd_keeps(trees, lora):
    model = make_model(hidden_size=256, head_dim=64, intermediate_size=1024, num_hidden_layers=4)
    if lora:
        add_lora(model, FinetuneSettings())
    batch = pack(trees[:4])
    estimate = pass_size.activation_bytes(model.config, 4, packed=True) * len(batch.ids)
    assert 1 < estimate / kept_for_backward(model, batch) < 1.5


def test_short_rows_beside_a_long_one_take_no_more_memory_than_they_do_apart():
    model = make_model().to(torch.bfloat16)
    long, *short = (Tree.of([([4 + row, 9], [9] * length)]) for row, length in enumerate((600, 20, 20, 20)))
    apart = kept_for_backward(model, pack([long])) + kept_for_backward(model, pack(short))
    assert kept_for_backward(model, pack([long, *short])) < 1.1 * apart


def test_a_gpus_micro_batch_grows_with_its_free_memory():
    small, large = (
        pass_size.plan_pass(FinetuneSettings(), free=free, token_bytes=7 * 10**6, on_cpu=False)
        for free in (8 * 10**9, 64 * 10**9)
    )
    assert small.tokens * 7 * 10**6 < 8 * 10**9
    assert 7 < large.tokens / small.tokens < 9
    assert not large.recomputes(large.tokens)
    assert large.recomputes(16000)


@pytest.mark.parametrize("packed", [True, False])
def test_micro_batches_hold_each_question_once_and_keep_to_their_size(trees, packed):
    batcher = Batcher(packed, ranks=3)
    batches = [batch for share in batcher.shares(trees) for batch in batcher.micro_batches(share, 200)]
    assert sorted(id(tree) for batch in batches for tree in batch) == sorted(map(id, trees))
    assert max(map(batcher.tokens, batches)) <= 200
    assert len(batches) < len(trees)


def test_a_modes_own_system_prompt_is_computed_once_with_the_same_gradient():
    starts = ([5, 6, *range(10, 50)], [5, 7, *range(50, 90)])
    trees = [Tree.of([([*start, 8, 20 + row, 9], [30 + row, start[1], 2]) for start in starts]) for row in range(6)]
    batches = [pack(batch) for batch in Batcher(packed=True).micro_batches(trees, 1000)]
    assert [len(batch.ids) for batch in batches] == [43 + 6 * 4] * 2
    model = make_model()
    expected = torch.autograd.grad(mean_loss(model, trees), list(model.parameters()))
    loss = torch.cat([token_losses(model, batch) for batch in batches]).mean()
    torch.testing.assert_close(torch.autograd.grad(loss, list(model.parameters())), expected, atol=1e-4, rtol=1e-3)


def test_questions_stay_whole_where_their_modes_share_more():
    trees = [Tree.of([([*range(row, row + 40), mode, 9], [30, 2]) for mode in (6, 7)]) for row in range(5, 11)]
    assert Batcher(packed=True).micro_batches(trees, 1000) == [trees]


def test_the_bar_counts_optimizer_steps_and_the_duration_is_stated(train, capsys):
    train("run", micro_batch_tokens=50, trainer={"enable_progress_bar": True})
    shown = capsys.readouterr().err
    assert re.search(r"6/6 training steps, [\d,]+ tokens at [\d,]+/s", shown)
    assert re.search(r"training will take about \d+ s more", shown)


def test_validation_can_run_within_an_epoch(train):
    _, history = train("run", micro_batch_tokens=50, trainer={"val_check_interval": 1})
    assert [record["step"] for record in history if "val/loss" in record] == [1, 2, 3, 4, 5, 6]


@pytest.mark.filterwarnings("error:.*autograd kernel was not registered")
def test_qlora_trains_on_4_bit_weights_and_its_bundle_answers_with_them(run, small, tmp_path):
    wide = save_model(tmp_path / "wide", hidden_size=64, head_dim=16, initializer_range=0.05)
    folder = run(*small, f"model.name={wide}", "model.bits=4")
    history = losses(report_of(folder)["training"])
    assert history[-1] < history[0] - 0.3
    source = read_bundle(folder / "bundle")[2]
    layer = load_model(source, torch.float32, CPU).model.layers[0].mlp.up_proj
    assert type(layer.base_layer).__name__ == "Linear4bit"
    assert layer.base_layer.weight.nbytes == 64 * 64 // 2
    trial = read_trials(folder / "trials.jsonl")[-1]
    assert Reasoner.load(folder).answer(trial.question, mode="long").text == trial.replies["long"].text


@pytest.mark.skipif(not hardware.has_fbgemm(), reason="This CPU has no FBGEMM")
@pytest.mark.parametrize(
    ("method", "precision", "trainings"),
    [("lora", "32", 2), ("lora", "bf16", 2 if hardware.onednn_computes_in(torch.bfloat16) else 1), ("full", "32", 1)],
)
def test_int8_trains_only_lora_and_its_bundle_answers_in_int8(run, small, tmp_path, method, precision, trainings):
    settings = (*small, f"finetune.method={method}", f"trainer.precision={precision}")
    exact = read_trials(run(*settings) / "trials.jsonl")[-1]
    folder = run(*settings, "model.bits=8")
    assert len([path for path in (tmp_path / ".cotwise").glob("finetune-*") if path.is_dir()]) == trainings
    assert read_bundle(folder / "bundle")[2].bits == 8
    trial = read_trials(folder / "trials.jsonl")[-1]
    assert trial.replies["short"].logprobs != exact.replies["short"].logprobs
    assert Reasoner.load(folder).answer(trial.question, mode="short").text == trial.replies["short"].text
