"""Whole runs on tiny models, in this process."""

import csv
import re
import shutil
import threading

import pytest
import torch
import yaml
from conftest import report_of
from peft import PeftModel
from tiny import CHATML, make_model, make_tokenizer, questions, save_model, write_jsonl

from cotwise import InputError, Reasoner
from cotwise.data.prompts import Prompt
from cotwise.data.trials import read_trials
from cotwise.pipeline.runner import Runner
from cotwise.serve.bundle import read_bundle, read_router
from cotwise.trainers.ranks import Ranks
from cotwise.trainers.tracking import wandb_mode


def test_the_model_learns_and_stops(learnt):
    policies = report_of(learnt[0])["benchmarks"]["sums"]["policies"]
    assert set(policies) == {"short", "long", "random", "oracle", "car", "quantile", "signature", "gain"}
    assert min(policies["short"]["accuracy"], policies["long"]["accuracy"]) > 0.4
    assert (policies["short"]["tokens"], policies["long"]["cut_off"]) == (2, 0)


def test_a_finished_command_and_a_new_router_load_no_model(run, small, no_weights):
    first = run(*small)
    before = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    no_weights()
    assert run(*small) == run(*small, "finetune.micro_batch_tokens=64", "generation.batch_size=2") == first
    assert (first / "report.json").read_bytes() == before[first / "report.json"]
    other = run(*small, "router=car")
    assert (other != first, report_of(other)["router"], read_router(other / "bundle").router.name) == (
        True,
        "car",
        "car",
    )
    with pytest.raises(InputError, match="nothing is overwritten"):
        run(*small, "router=car", f"run_dir={first}")


def test_a_finished_run_keeps_its_results_when_the_cache_is_gone(run, small, tmp_path, no_weights):
    folder = run(*small)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    shutil.rmtree(tmp_path / ".cotwise")
    no_weights()
    assert run(*small) == folder
    assert before == {path: path.read_bytes() for path in before}


def test_an_unfinished_folder_is_emptied_for_another_run_unless_that_reads_it(run, small):
    folder = run(*small, "run_dir=mine")
    (folder / "report.json").unlink()
    with pytest.raises(InputError, match="This run reads"):
        run("trials=mine/trials.jsonl", "run_dir=mine")
    assert (folder / "trials.jsonl").exists()
    run(*small, "run_dir=mine", "router=none")
    assert not (folder / "bundle").exists()


def test_stages_follow_contents_not_names(run, small, tmp_path):
    def trainings(rows, name, *more):
        run(*small, f"data.train={write_jsonl(tmp_path / name, rows)}", *more)
        return len([path for path in (tmp_path / ".cotwise").glob("finetune-*") if path.is_dir()])

    assert trainings(questions(20), "a.jsonl") == trainings(questions(20)[::-1], "b.jsonl") == 1
    assert trainings(questions(20, 2), "a.jsonl") == 2
    assert trainings(questions(20, 2), "a.jsonl", "seed=1") == 3


def test_a_folder_of_the_users_own_is_left_alone(run, small, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"holds config\.yaml"):
        run(*small, "run_dir=.")
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_a_failed_stage_publishes_nothing_and_two_runs_do_it_once(tmp_path):
    runner, calls = Runner(tmp_path, Ranks(torch.device("cpu"))), []

    def fail(out):
        (out / "half").touch()
        raise MemoryError

    with pytest.raises(MemoryError):
        runner.run("stage", 1, fail)
    threads = [
        threading.Thread(target=runner.run, args=("stage", 1, lambda out: calls.append((out / "half").exists())))
        for _ in range(3)
    ]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert calls == [True]


def test_a_dry_run_marks_the_supervised_tokens_and_writes_nothing(run, small, tmp_path, no_weights, capsys):
    rows = [*questions(9), {"question": "Bare?", "answer": 1}, {"question": "x " * 300, "answer": 1}, *questions(1, 1)]
    files = [
        f"data.{name}={write_jsonl(tmp_path / f'{name}.jsonl', part)}"
        for name, part in (("train", rows), ("calibration", questions(3, 2)))
    ]
    no_weights()
    run(*small, *files, "limits.prompt=200", "dry_run=true")
    shown = capsys.readouterr().out
    assert shown.count("assistant\n⟦") == shown.count("<|im_end|>⟧") == 2
    for fact in (
        "train: 10 rows",
        "1 train rows without a rationale",
        "1 train rows dropped: prompt longer",
        "1 train rows dropped: also in",
        "supervised.",
    ):
        assert fact in shown
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("row", "taught"),
    [
        ({"answer": 7, "rationale": "3 + 4 = 7\nAnswer: 7"}, ["7", "3 + 4 = 7\nAnswer: 7"]),
        ({"answer": 7, "rationale": "Add 3 and 4."}, ["7", "Add 3 and 4.\nAnswer: 7"]),
        ({"answer": 7, "rationale": "3 + 4 = 8"}, ["7"]),
        ({"answer": 7, "rationale": "Add them.\nAnswer:\n8"}, ["7"]),
        (
            {"answer": "B", "choices": "rock|pear", "rationale": "It grows.\nAnswer: B"},
            ["pear", "It grows.\nAnswer: pear"],
        ),
    ],
)
def test_a_row_teaches_its_answer_once_and_an_option_by_its_words(run, small, tmp_path, capsys, row, taught):
    rows = [row | {"question": f"Which is it, the {n}th time?"} for n in range(20)]
    file = write_jsonl(tmp_path / "q.jsonl", rows)
    run(*small, f"data.train={file}", "data.test=null", "limits.short=16", "limits.long=64", "dry_run=true")
    assert re.findall(r"⟦([^ ].*?)<", capsys.readouterr().out, re.DOTALL) == taught


def test_no_usable_row_is_an_error_and_a_false_rationale_is_dropped(run, small, tmp_path, capsys):
    with pytest.raises(InputError, match=r"Raise limits\.prompt"):
        run(*small, "limits.prompt=5")
    with pytest.raises(InputError, match=r"limits\.short=1"):
        run(*small, "limits.short=1")
    rows = [
        row | {"rationale": f"The answer is {99 if index else row['answer']}."}
        for index, row in enumerate(questions(5))
    ]
    run(
        *small,
        f"data.train={write_jsonl(tmp_path / 'q.jsonl', rows)}",
        f"data.calibration={write_jsonl(tmp_path / 'c.jsonl', questions(3, 2))}",
        "dry_run=true",
    )
    assert "4 rationales dropped: they state another answer" in capsys.readouterr().out


@pytest.mark.parametrize("router", ["quantile", "gain", "signature"])
def test_a_moved_bundle_routes_and_pays_as_the_report_says(run, learnt, tmp_path, router):
    folder = run(*learnt[1], f"router={router}")
    reasoner = Reasoner.load(shutil.move(folder / "bundle", tmp_path / "moved"), device="cpu")
    trials = [trial for trial in read_trials(folder / "trials.jsonl") if trial.split == "test"]
    answers = [reasoner.answer(trial.question) for trial in trials]
    for trial, answer in zip(trials, answers, strict=True):
        assert answer.answer == trial.replies[answer.mode].answer
        assert (answer.reasoning is None) == (answer.mode == "short")
        assert 0 < answer.confidence <= 1
    reported = report_of(folder)["overall"]["policies"][router]
    assert sum(answer.tokens for answer in answers) / 40 == pytest.approx(reported["tokens"])
    assert sum(answer.mode == "long" for answer in answers) / 40 == pytest.approx(reported["long_share"])
    assert router != "quantile" or 0 < reported["long_share"] < 1


def test_the_reasoner_takes_a_mode_and_refuses_bad_questions(learnt):
    reasoner = Reasoner.load(learnt[0])
    assert reasoner.answer("Repeat 3 from box Abc.", mode="long").reasoning.startswith("It is")
    for question, message in ((" ", "empty"), ("x " * 10**6, "limit of 4096 tokens")):
        with pytest.raises(InputError, match=message):
            reasoner.answer(question)


def test_a_bundle_is_a_plain_adapter_tied_to_its_router(run, small, tmp_path):
    bundle, other = (run(*small, f"seed={seed}") / "bundle" for seed in (0, 1))
    assert any(
        "lora_B" in name and weight.any()
        for name, weight in PeftModel.from_pretrained(make_model(), bundle).named_parameters()
    )
    assert Reasoner.load(bundle, base_model=str(save_model(tmp_path / "copy"))).answer("Why?").tokens > 0
    shutil.copy(other / "adapter_model.safetensors", bundle)
    with pytest.raises(InputError, match="fitted on other weights"):
        Reasoner.load(bundle)
    (other / "router.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade cotwise"):
        Reasoner.load(other)


def test_an_adapter_and_a_trials_file_give_the_report_and_router_of_their_run(run, small, tmp_path):
    small = [*small, f"data.calibration={write_jsonl(tmp_path / 'c.jsonl', questions(12, 2))}", "router=quantile"]
    trained = run(*small)
    adapter = run(
        *small, "finetune.method=none", "model.name=null", f"model.adapter={trained / 'bundle'}", "cache_dir=other"
    )
    logged = run(f"trials={trained / 'trials.jsonl'}", "window=6", "router=quantile")
    for folder in (adapter, logged):
        assert report_of(folder)["benchmarks"] == report_of(trained)["benchmarks"]
        assert read_router(folder / "bundle").router == read_router(trained / "bundle").router


def test_a_bundle_is_never_evaluated_on_what_it_was_trained_on(run, small, tmp_path):
    bundle, same = run(*small) / "bundle", write_jsonl(tmp_path / "same.jsonl", questions(40))
    report = report_of(run(*small, "finetune.method=none", f"model.adapter={bundle}", f"data.test={same}"))
    assert report["counts"] == {
        "calibration rows": 3,
        "test rows": 3,
        "test rows dropped: the model was trained on them": 34,
    }


def test_an_adapters_own_chat_template_is_used_and_travels_in_the_bundle(run, small, tmp_path):
    adapter = shutil.copytree(run(*small) / "bundle", tmp_path / "adapter")
    make_tokenizer(f"Mine. {CHATML}").save_pretrained(adapter)
    source = read_bundle(run(*small, "finetune.method=none", f"model.adapter={adapter}") / "bundle")[2]
    assert source.chat().text(source.chat().prompt(Prompt.of("Q"))).startswith("Mine. ")


def test_car_can_fit_on_train_as_the_paper_does(run, small):
    trials = read_trials(run(*small, "router=car", "router.fit_on=train") / "trials.jsonl")
    assert [tuple(trial.replies) for trial in trials if trial.split == "train"] == [("short",)] * 34


def test_baselines_become_policies(run, small):
    policies = report_of(run(*small, "finetune.method=none", "modes=[short,long,tale,draft,concise]"))["overall"][
        "policies"
    ]
    assert {"tale", "draft", "concise", "car_tale"} < policies.keys()
    assert policies["tale"]["tokens"] > 16 >= policies["concise"]["tokens"]


def test_signatures_need_no_answers(run, llama, tmp_path):
    (tmp_path / "q.csv").write_text("question\nWhy?\nHow so?\nWhen?\n")
    folder = run("+experiment=signature_only", f"model.name={llama}", "data.test=q.csv")
    report = report_of(folder)
    assert (report["overall"]["n"], report["overall"]["policies"]) == (3, {})
    assert report["verdict"]["text"].endswith(
        "should help." if report["overall"]["signature"]["aggregated"] > 0 else "should not help."
    )
    assert report_of(run(f"trials={folder / 'trials.jsonl'}"))["overall"] == report["overall"]


def test_the_demo_labels_its_task_as_generated(run, llama):
    report = report_of(
        run(
            "+experiment=demo",
            f"model.name={llama}",
            "data.max_train=8",
            "data.max_calibration=4",
            "data.max_test=4",
            "limits.long=8",
        )
    )
    assert "generated task" in report["notes"][0]


def test_the_csv_logger_has_every_loss_even_when_training_is_reused(run, small):
    for router in ("gain", "car", "car"):
        folder = run(*small, "logger=csv", f"router={router}")
        with (folder / "logs" / "metrics.csv").open() as file:
            rows = list(csv.DictReader(file))
        assert [
            sum(bool(row[key]) for row in rows) for key in ("train/loss", "val/loss", "test/sums/gain/accuracy")
        ] == [6, 2, 1]


def test_wandb_is_offline_without_a_key_and_a_restart_keeps_its_run(run, small, tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    with monkeypatch.context() as patch:
        patch.delenv("WANDB_MODE")
        assert wandb_mode() == "offline"
        (tmp_path / "netrc").write_text("machine 127.0.0.1:9 login user password x")
        assert wandb_mode() == "online"
    run(*small, "logger=wandb")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")  # W&B's service is running by now, and stays where it was started
    folder, _ = (run(*small, "logger=wandb", f"cache_dir={tmp_path}/.cotwise") for _ in range(2))
    logs = list(folder.glob("wandb/offline-run-*/*.wandb"))
    assert {log.name for log in logs} == {f"run-{report_of(folder)['run']}.wandb"}
    logged = logs[0].read_bytes()
    assert all(
        key in logged for key in (b"train/loss", b"val/loss", b"policies", b"accuracy_against_tokens", b"finetune")
    )
    assert b"from box" not in logged  # no question is sent
    assert yaml.safe_load((folder / "config.yaml").read_text())["logger"]["name"] == "wandb"
