"""The Python functions, and the parts in examples/, which are written outside the package."""

import html
import json
import runpy
import shutil
import sys
from dataclasses import dataclass

import hydra
import pandas as pd
import pytest
from conftest import ROOT, report_of
from datasets import Dataset
from hydra.core.global_hydra import GlobalHydra
from mock_server import completion, serving
from tiny import questions, write_jsonl

import cotwise
from cotwise import InputError, Reasoner
from cotwise.data.splits.trials_file import read_trials
from cotwise.routing.policy import FixedMode

QUIET = {"logger": "none", "trainer.enable_progress_bar": False, "trainer.accelerator": "cpu"}
LISTS = [{"question": f"Name the colours of flag {n}.", "answer": "red, white, blue"} for n in range(8)]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """A user's folder, with a copy of examples/."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder != str(ROOT)])
    yield
    for name in [name for name in sys.modules if name.startswith("examples")]:
        del sys.modules[name]


@pytest.fixture
def remote():
    with serving(lambda _: completion("Answer: blue and red", ["a", "b"])) as server:
        yield server, QUIET | {"model.name": "m", "model.base_url": server.url, "data.test": LISTS, "data.kind": "text"}


def short(run):
    return run.report.overall.policies["short"]


def test_the_example_grader_regrades_without_a_new_request(remote):
    server, settings = remote
    assert short(cotwise.evaluate(settings)).accuracy == 0
    server.seen.clear()
    regraded = cotwise.evaluate(settings | {"data.grader": "examples.grader.overlap"})
    assert short(regraded).accuracy == 1
    assert short(regraded).score == pytest.approx(2 / 3)
    assert short(cotwise.evaluate(settings | {"data.metric": "f1"})).score == pytest.approx(2 / 3)
    assert server.seen == []


def test_a_changed_function_is_another_grader(remote):
    def wanting(word):
        return lambda reply, example: word in reply

    runs = [cotwise.evaluate(remote[1] | {"data.grader": wanting(word)}) for word in ("blue", "white", "blue")]
    assert [short(run).accuracy for run in runs] == [1, 0, 1]
    assert runs[0].folder == runs[2].folder


def test_an_edited_graders_file_is_another_run(remote, tmp_path):
    accuracies = []
    for word in ("blue", "violet"):
        (tmp_path / "examples/mine.py").write_text(f"def grade(reply, example):\n    return {word!r} in reply\n")
        sys.modules.pop("examples.mine", None)
        accuracies.append(short(cotwise.evaluate(remote[1] | {"data.grader": "examples.mine.grade"})).accuracy)
    assert accuracies == [1, 0]


@pytest.mark.parametrize(
    "grader",
    [
        "from examples.middle import WORD\ndef grade(reply, example):\n    return WORD in reply\n",
        "def grade(reply, example):\n    from . import middle\n    return middle.WORD in reply\n",
    ],
    ids=["at the top", "in the function"],
)
def test_an_edit_to_a_module_that_a_grader_imports_is_another_run(remote, tmp_path, grader):
    (tmp_path / "examples/mine.py").write_text(grader)
    (tmp_path / "examples/middle.py").write_text("from .words import WORD\n")
    runs = []
    for word in ("blue", "violet", "blue"):
        (tmp_path / "examples/words.py").write_text(f"WORD = {word!r}\n")
        for name in [name for name in sys.modules if name.startswith("examples")]:
            del sys.modules[name]
        runs.append(cotwise.evaluate(remote[1] | {"data.grader": "examples.mine.grade"}))
    assert [short(run).accuracy for run in runs] == [1, 0, 1]
    assert runs[0].folder == runs[2].folder


@pytest.mark.parametrize("result", [None, "yes", 7, float("nan")])
def test_a_graders_result_that_is_no_grade_is_named(remote, result):
    with pytest.raises(InputError, match=r"data\.grader gave"):
        cotwise.evaluate(remote[1] | {"data.grader": lambda reply, example: result})


def test_a_users_grader_checks_the_chains_too():
    rows = [row | {"rationale": "Look at it.\nAnswer: blue and red"} for row in LISTS]
    settings = QUIET | {"data.train": rows, "data.kind": "text", "distill.method": "rationales"}
    assert cotwise.filter_chains(settings).report.chains.kept == 0
    assert cotwise.filter_chains(settings | {"data.grader": "examples.grader.overlap"}).report.chains.kept == 8


def test_the_example_router_is_reported_and_served_alike_and_only_on_trust(run, learnt):
    folder = run(*learnt[1], "router=own", "router._target_=examples.router.ByLength", "+router.quantile=0.3")
    reported = report_of(folder)["overall"]["policies"]["own"]
    assert 0 < reported["long_share"] < 1
    del sys.modules["examples.router"]
    with pytest.raises(InputError, match="--trust-code"):
        Reasoner.load(folder)
    assert "examples.router" not in sys.modules
    tested = [trial.question for trial in read_trials(folder / "trials.jsonl") if trial.split == "test"]
    answers = Reasoner.load(folder, trust_code=True).answer_batch(tested)
    assert sum(answer.tokens for answer in answers) / len(tested) == pytest.approx(reported["tokens"])


@dataclass
class Always:
    mode: str = "short"

    def fit(self, trials, seed):
        return FixedMode(self.mode)


@pytest.mark.parametrize(
    "router",
    [
        {"router": Always("long")},
        {"router": Always, "router.mode": "long"},
        {"router._target_": Always, "router.mode": "long"},
    ],
)
def test_a_router_can_be_an_object_or_a_class_with_its_arguments(remote, router):
    assert cotwise.evaluate(remote[1] | router).report.overall.policies["own"].long_share == 1


def test_a_router_that_cannot_be_stored_is_named(remote):
    class Plain:
        def fit(self, trials, seed):
            return self

        def next_modes(self, states):
            return FixedMode("short").next_modes(states)

    with pytest.raises(InputError, match="dataclass"):
        cotwise.evaluate(remote[1] | {"router": Plain})


def test_the_example_filter_runs_in_a_list_with_ours(run, tmp_path):
    rows = [
        {"question": "What is 1 plus 2?", "answer": 3, "rationale": rationale}
        for rationale in ("1 + 2 = 3", "Maybe 1 + 2 = 3", "Maybe 1 + 2 = 4\nAnswer: 4")
    ]
    filters = "[{_target_: cotwise.distill.filters.right_answer}, {_target_: examples.chain_filter.NoHedging}]"
    data = f"data.train={write_jsonl(tmp_path / 'q.jsonl', rows)}"
    folder = run("+experiment=eccot_filter", data, "topics.count=0", f"distill.filters={filters}")
    reasons = [json.loads(line)["reason"] for line in (folder / "chains.jsonl").read_text().splitlines()]
    assert reasons == ["kept", "hedges", "wrong answer"]


def test_the_example_script_trains_from_a_dataframe(llama, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "argv", ["train_from_dataframe.py", str(llama)])
    runpy.run_path("examples/train_from_dataframe.py", run_name="__main__")
    (folder,) = tmp_path.glob("runs/car-*")
    assert report_of(folder)["counts"]["train rows"] == 72
    assert capsys.readouterr().out.splitlines()[-1].startswith("Answer(")


def test_rows_in_memory_give_the_report_of_their_file(remote, tmp_path):
    rows = questions(20)
    sources = [write_jsonl(tmp_path / "q.jsonl", rows), rows, pd.DataFrame(rows), Dataset.from_list(rows)]
    runs = [cotwise.evaluate(remote[1] | {"data.test": source, "data.name": "q"}) for source in sources]
    assert len({(run.folder / "trials.jsonl").read_text() for run in runs}) == 1
    assert not any("from box" in (run.folder / "config.yaml").read_text() for run in runs)


def test_a_run_shows_its_verdict_in_a_notebook_as_text(remote):
    run = cotwise.evaluate(remote[1] | {"data.name": "<b>flags", "prompts.system": "Say ${nothing} \\${more}."})
    assert html.escape(run.report.verdict.text) in run._repr_html_()
    assert "<b>" not in run._repr_html_()
    assert remote[0].seen[0]["messages"][0] == {"role": "system", "content": "Say ${nothing} \\${more}."}


def test_a_callers_own_hydra_is_left_as_it_was(remote):
    with hydra.initialize(version_base="1.3"):
        own = GlobalHydra.instance().hydra
        cotwise.evaluate(remote[1])
        assert GlobalHydra.instance().hydra is own


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        ("car", {"optimiser.lr": 1}, "optimiser: no such setting"),
        ("cra", {}, "experiment/cra"),
        ("car", {"router": "gian"}, "router/gian"),
        ("eccot_baselines", {}, "is a sweep"),
        ("car", ["optimizer.lr=1"], "are a dictionary"),
        ({"optimizer.lr": 1}, None, "are a dictionary"),
    ],
)
def test_a_slip_in_python_is_named(experiment, settings, message):
    with pytest.raises(InputError, match=message):
        cotwise.train(experiment, settings)
