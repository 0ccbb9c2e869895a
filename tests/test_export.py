"""Bundles that move, merged models, and answering many questions at once."""

import csv
import json
import shutil
import sys

import pytest
import torch
from conftest import report_of
from mock_server import completion, refusal, serving
from peft import PeftModel
from tiny import make_model, save_model, write_jsonl
from transformers import AutoModelForCausalLM

from cotwise import InputError, Reasoner
from cotwise.cli import main
from cotwise.data.trials import read_trials
from cotwise.models.reference import ModelRef, find_model
from cotwise.serve.export import export


def test_an_export_has_the_adapters_logits_and_works_elsewhere_without_its_base(run, small, tmp_path):
    base = save_model(tmp_path / "base")
    folder = run(*small, f"model.name={base}", "data.name='a|<b>'", "router=quantile")
    moved = shutil.copytree(folder / "bundle", tmp_path / "elsewhere" / "mine")
    expected, ids = Reasoner.load(moved).answer("What is 1 plus 2?"), torch.arange(40)[None]
    adapted = PeftModel.from_pretrained(make_model(), moved)(ids).logits
    out = shutil.move(export(moved)[0], tmp_path / "served")
    shutil.rmtree(base)
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(out)(ids).logits, adapted, atol=1e-4, rtol=0)
    assert not torch.allclose(make_model()(ids).logits, adapted, atol=0.1)
    answer = Reasoner.load(out).answer("What is 1 plus 2?")
    assert (answer.text, answer.mode, answer.confidence) == (
        expected.text,
        expected.mode,
        pytest.approx(expected.confidence),
    )
    card, long = (out / "README.md").read_text(), report_of(folder)["overall"]["policies"]["long"]
    assert f"| a\\|\\<b\\> | 7 | long | {long['accuracy']:.1%} |  | {long['tokens']:.1f} |" in card
    assert str(tmp_path) not in card + (out / "bundle.json").read_text()
    assert (out / "model.safetensors").stat().st_mode == (out / "router.json").stat().st_mode
    assert (out / "trained_on.txt").read_text() == (moved / "trained_on.txt").read_text()
    with pytest.raises(InputError, match="nothing is overwritten"):
        export(out, out)


def test_a_merge_that_loses_the_adapter_is_not_written(run, small, monkeypatch):
    folder = run(*small)
    monkeypatch.setattr("peft.LoraModel.merge_and_unload", lambda tuner: tuner.unload())
    with pytest.raises(InputError, match="differs from the adapter"):
        export(folder)
    assert not list(folder.glob("*export*"))


def test_a_local_copy_stands_in_for_a_hub_model(run, small, llama, tmp_path, monkeypatch):
    """The folder plays the hub's snapshot while the run is made."""
    with monkeypatch.context() as hub:
        hub.setattr("cotwise.pipeline.config.find_model", lambda *_: ModelRef(str(llama), "commit", "commit"))
        hub.setattr("cotwise.models.reference.hf_hub_download", lambda *_, **__: llama / "config.json")
        folder = run(*small)
    assert find_model(str(llama)).fingerprint != "commit"
    assert Reasoner.load(folder, base_model=str(shutil.copytree(llama, tmp_path / "copy"))).answer("Why?").tokens
    with pytest.raises(InputError, match="other weights"):
        Reasoner.load(folder, base_model=str(save_model(tmp_path / "other", seed=1)))


def test_a_batch_gets_the_answers_of_its_questions_alone(learnt):
    reasoner, questions = Reasoner.load(learnt[0]), [t.question for t in read_trials(learnt[0] / "trials.jsonl")][:24]
    together = reasoner.answer_batch([{"question": questions[0]}, *questions[1:]])
    assert [(a.text, a.mode, a.tokens) for a in together] == [
        (a.text, a.mode, a.tokens) for a in map(reasoner.answer, questions)
    ]
    assert {answer.mode for answer in together} == {"short", "long"}
    with pytest.raises(InputError, match="Question 2: the question is empty"):
        reasoner.answer_batch(["Why?", ""])


def test_ask_answers_a_file_and_a_formula_stays_text(learnt, tmp_path, monkeypatch, capsys):
    (tmp_path / "q.csv").write_text(
        "ID;Question;Answer;=Ticket\n7;Repeat 3 from box Aaa.;3;T1\n;;;\n"
        "8;=HYPERLINK(1);;T2\n7;Repeat 3 from box Aaa.\n"
    )

    def ask(*words):
        monkeypatch.setattr(sys, "argv", ["cotwise", "ask", str(learnt[0]), str(tmp_path / "q.csv"), *words])
        main()

    ask()
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    ask("--out", str(tmp_path / "a.csv"))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.DictReader(file))
    assert [row["id"] for row in written] == [row["id"] for row in printed] == ["7", "8", "7"]
    assert (written[0]["answer"], written[1]["question"]) == (printed[0]["answer"], "'=HYPERLINK(1)")
    assert [(row["given_Answer"], row["'=Ticket"]) for row in written] == [("3", "T1"), ("", "T2"), ("", "")]
    with pytest.raises(SystemExit):
        ask("--out", str(tmp_path / "q.csv"))
    assert (tmp_path / "q.csv").read_text().startswith("ID;")


def test_ask_knows_the_runs_columns_and_continues_after_a_failure(run, tmp_path, monkeypatch):
    rows = [{"prompt": f"Why {n}?", "story": f"Tale {n}.", "answer": 3, "options": "x"} for n in range(20)]
    data, fail = write_jsonl(tmp_path / "q.jsonl", rows), []
    with serving(lambda _: refusal(400, "No") if fail and len(server.seen) > 5 else completion()) as server:
        columns = ["data.columns.question=prompt", "data.columns.context=story", "data.columns.choices=null"]
        folder = run(
            "model.name=m", f"model.base_url={server.url}", f"data.test={data}", "finetune.method=none", *columns
        )
        words = ["cotwise", "ask", str(folder), str(data), "--base-url", server.url, "--out", "a.jsonl"]
        monkeypatch.setattr(sys, "argv", words)
        server.seen.clear()
        fail.append(True)
        with pytest.raises(SystemExit):
            main()
        fail.clear()
        server.seen.clear()
        main()
    assert len(server.seen) < len((tmp_path / "a.jsonl").read_text().splitlines()) == 20
    assert all(body["messages"][0]["content"].startswith("Tale") for body in server.seen)
    assert not list(tmp_path.glob(".a.jsonl*"))
