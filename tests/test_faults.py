"""Kills, a full disk, no memory, and two runs on one cache. Children are forked, which spares them the imports."""

import multiprocessing
import random
import resource
import shutil
import signal
import time
from itertools import product

import pytest
import torch
from conftest import report_of
from safetensors.torch import load_file
from tiny import write_jsonl

from cotwise import InputError
from cotwise.errors import explained
from cotwise.pipeline.cache import StageCache
from cotwise.trainers.ranks import Ranks

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def started(work, *arguments):
    child = FORK.Process(target=work, args=arguments)
    child.start()
    return child


def assert_alike(first, second):
    """Numbers within 1e-4: a continued run generates in other batches, and at another pace."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        first = {key: value for key, value in first.items() if key != "seconds"}
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_alike(*pair)
    else:
        assert first == (pytest.approx(second, abs=1e-4) if isinstance(first, float) else second)


@pytest.fixture
def full(learnt, encoder, llama, tmp_path):
    """Every stage, with a local teacher."""
    sums = product(range(1, 4), range(1, 4), "abcde")
    rows = [{"question": f"What is {a} plus {b} in box Aa{box}?", "answer": a + b} for a, b, box in sums]
    return [
        *["+experiment=full", f"model.name={llama}", f"teacher.name={learnt[0] / 'bundle'}", "teacher.max_tokens=20"],
        *[f"data.train={write_jsonl(tmp_path / 'q.jsonl', rows)}", "distill.prompts.reason=${prompts.long}"],
        *[f"distill.encoder={encoder}", "distill.samples=2", "distill.prompts.topic=''", "topics.steps=20", "window=4"],
        *[
            *["topics.count=4", "rank.weights.coefficient=0.2", "rank.weights.likelihood=0.2", "csbert.max_steps=2"],
            "limits.short=4",
            "limits.long=24",
            "finetune.checkpoint_seconds=0",
            "trainer.max_epochs=6",
        ],
        *["finetune.dropout=0.1", "generation.batch_size=8"],
    ]


def test_twenty_kills_across_full_end_in_the_report_of_an_unbroken_run(run, full, tmp_path):
    run(*full, "cache_dir=warm", "run_dir=warm/run")  # the first run in a process also pays for late imports
    start = time.monotonic()
    unbroken = run(*full)
    whole, chance, kills, stages = time.monotonic() - start, random.Random(0), 0, set()
    assert "topics" in report_of(unbroken)["chains"]
    while kills < 20:
        shutil.rmtree(tmp_path / "broken", ignore_errors=True)
        for attempt in range(99):
            child = started(run, *full, "cache_dir=broken/cache", "run_dir=broken/run")
            child.join(chance.uniform(0.1, 0.4 + 0.05 * attempt) * whole)
            if child.exitcode == 0:
                break
            assert child.exitcode is None
            chance.choice([child.kill, child.kill, child.terminate])()
            child.join()
            kills += child.exitcode != 0
            stages |= {path.name.partition("-")[0] for path in tmp_path.glob("broken/cache/*.partial")}
        assert_alike(report_of(tmp_path / "broken" / "run"), report_of(unbroken))
        weights = [
            load_file(run / "bundle" / "adapter_model.safetensors") for run in (unbroken, tmp_path / "broken/run")
        ]
        torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert len(stages) > 1


def test_two_runs_share_a_cache(run, full, tmp_path):
    children = [started(run, *full, f"run_dir={name}", f"router={name}") for name in ("car", "gain")]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert_alike(*(report_of(tmp_path / name)["overall"]["policies"]["long"] for name in ("car", "gain")))
    assert len([path for path in tmp_path.glob(".cotwise/finetune-*") if path.is_dir()]) == 1


@pytest.mark.parametrize("seconds", [0, 300], ids=["at a checkpoint", "at the weights"])
def test_a_full_disk_is_named_and_the_same_command_continues(run, small, tmp_path, seconds):
    def cramped():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with pytest.raises(InputError, match="The disk is full"), explained():
            run(*small, "seed=1", f"finetune.checkpoint_seconds={seconds}")

    earlier = run(*small)
    before = {path: path.read_bytes() for path in earlier.rglob("*") if path.is_file()}
    child = started(cramped)
    child.join()
    assert child.exitcode == 0
    assert before == {path: path.read_bytes() for path in before}
    assert (
        report_of(run(*small, "seed=1"))["training"] == report_of(run(*small, "seed=1", "cache_dir=fresh"))["training"]
    )


def test_running_out_of_memory_says_what_to_change():
    with pytest.raises(InputError, match=r"finetune\.micro_batch_tokens"), explained():
        torch.empty(1 << 50)


@pytest.mark.parametrize("error", [TypeError("got an unexpected positional argument"), ValueError("No space left")])
def test_an_unknown_error_keeps_its_traceback(error):
    with pytest.raises(type(error)), explained():
        raise error


@pytest.mark.parametrize("name", ["history.json", "weights/adapter_model.safetensors"])
def test_a_stage_with_a_file_cut_short_is_made_again(run, small, tmp_path, name):
    first = report_of(run(*small))
    (file,) = tmp_path.glob(f".cotwise/finetune-*/{name}")
    file.write_bytes(file.read_bytes()[:40])
    again = report_of(run(*small, "run_dir=again"))
    assert again["training"] == first["training"]
    assert again["overall"] == first["overall"]


def test_replies_that_are_cut_short_in_the_cache_are_asked_for_again(run, small, tmp_path):
    first = report_of(run(*small))
    (file,) = tmp_path.glob(".cotwise/replies/*/*.log")
    file.write_bytes(file.read_bytes()[:999])
    assert_alike(report_of(run(*small, "run_dir=again"))["overall"]["policies"], first["overall"]["policies"])


def test_a_rank_does_not_wait_for_one_that_failed(tmp_path):
    first, second = (StageCache(tmp_path, Ranks(torch.device("cpu"), rank, 2, "job")) for rank in (0, 1))
    with pytest.raises(InputError), second.failing_together():
        raise InputError
    with pytest.raises(SystemExit):
        first.run("stage", 1, lambda _: None)
