"""Several ranks against one, each job in processes of its own."""

import socket
import subprocess
import sys
import time

import pytest
import torch
from conftest import QUIET, command, report_of
from safetensors.torch import load_file
from test_faults import assert_alike
from tiny import questions, save_model, write_jsonl
from tiny_vision import save_picture, save_vision_model

from cotwise.models.hardware import has_fbgemm


def weights_of(folder):
    return load_file(next((folder / "bundle").glob("*.safetensors")))


def torchrun_on_two_nodes(words, cwd):
    """Each node has one process, and the command names no devices or nodes."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [
        subprocess.Popen([*torchrun, f"--node-rank={node}", "-m", "cotwise.train", *words], cwd=cwd) for node in (0, 1)
    ]
    try:
        assert [node.wait(400) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()


@pytest.mark.parametrize(("strategy", "launcher"), [("auto", "torchrun"), ("fsdp", "lightning")])
def test_two_ranks_give_the_gradients_and_the_report_of_one(run, small, tmp_path, strategy, launcher):
    """AdamW hides a gradient's size, so the norm is compared, and the weights for its direction."""
    tied = save_model(tmp_path / "tied", tie_word_embeddings=True)
    small = [*small, f"model.name={tied}", "finetune.micro_batch_tokens=200", "optimizer.lr=0.003"]
    ones = [run(*small, f"finetune.method={method}") for method in ("lora", "full")]
    # A sweep whose second job reuses the ranks, with its flag last.
    words = [*QUIET, *small, f"trainer.strategy={strategy}", "finetune.checkpoint_activations=true"]
    words += ["finetune.method=lora,full", "run_dir=two", "cache_dir=c"]
    if launcher == "torchrun":
        torchrun_on_two_nodes([*words, "-m"], tmp_path)
    else:
        command("train", *words, "trainer.devices=2", "-m", cwd=tmp_path)
    assert len(list((tmp_path / "two").iterdir())) == 2
    assert len(list(tmp_path.glob("c/replies/*/*.log"))) == 4  # each rank has answered for each model
    for one in ones:
        two = tmp_path / "two" / one.name
        torch.testing.assert_close(weights_of(one), weights_of(two), atol=2e-4, rtol=0)
        first, second = report_of(one), report_of(two)
        assert all(record["train/gradient_norm"] > 0 for record in first["training"] if "train/loss" in record)
        for key in ("training", "examples", "verdict", "counts"):
            assert_alike(first[key], second[key])
        assert_alike(first["overall"]["policies"], second["overall"]["policies"])


def test_a_sharded_vision_tower_learns_in_bf16_and_is_saved_in_float32(tmp_path):
    """Some micro-batches have no image."""
    rows = [
        row | {"image": save_picture(tmp_path / f"{n}.png", n).name if n % 4 == 0 else None}
        for n, row in enumerate(questions(20))
    ]
    model = save_vision_model(tmp_path / "model", "qwen2_vl")
    words = [f"model.name={model}", f"data.train={write_jsonl(tmp_path / 'q.jsonl', rows)}", "limits.long=16"]
    words += ["limits.short=8"]
    words += ["finetune.method=full", "finetune.vision=true", "finetune.micro_batch_tokens=99", "trainer.max_epochs=2"]
    command(
        "train",
        *QUIET,
        *words,
        "trainer.devices=2",
        "trainer.strategy=fsdp",
        "trainer.precision=bf16",
        "run_dir=run",
        cwd=tmp_path,
    )
    before, after = load_file(model / "model.safetensors"), weights_of(tmp_path / "run")
    assert {weight.dtype for weight in after.values()} == {torch.float32}
    assert any("visual" in name and not torch.equal(before[name], after[name]) for name in before)


def test_sigterm_saves_a_sharded_run_and_any_number_of_ranks_continues(run, small, tmp_path):
    small = [*small, "trainer.max_epochs=20", "finetune.checkpoint_seconds=0", "optimizer.lr=0.001"]
    words = [sys.executable, "-m", "cotwise.train", *QUIET, *small, "trainer.devices=2", "trainer.strategy=fsdp"]

    def saved_step():
        paths = tmp_path.glob(".cotwise/*.partial/checkpoint.pt")
        return max((torch.load(path, weights_only=True)["step"] for path in paths), default=0)

    for _ in range(2):
        start = saved_step()
        with subprocess.Popen(words, cwd=tmp_path) as process:
            while process.poll() is None and saved_step() <= start + 2:
                time.sleep(0.1)
            process.terminate()
            assert process.wait(120) == 143
    assert 4 < saved_step() < 60
    assert_alike(
        report_of(run(*small))["training"], report_of(run(*small, "cache_dir=unbroken", "run_dir=u"))["training"]
    )


@pytest.mark.skipif(not has_fbgemm(), reason="This CPU has no FBGEMM")
def test_two_ranks_train_through_int8_as_one_does(run, small, tmp_path):
    small = [*small, "model.bits=8", "trainer.precision=32", "finetune.method=lora", "trainer.max_steps=1"]
    one = report_of(run(*small))["training"][0]
    two = ["trainer.devices=2", "finetune.checkpoint_activations=true", "run_dir=two", "cache_dir=c"]
    command("train", *QUIET, *small, *two, cwd=tmp_path)
    assert report_of(tmp_path / "two")["training"][0] == pytest.approx(one, rel=0.01)
