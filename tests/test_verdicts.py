"""A verdict must survive its unread replies, its repeated questions and its size."""

import gzip
import json
import runpy
from dataclasses import fields, replace
from itertools import islice

import numpy as np
import pytest
from conftest import ROOT, report_of
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from mock_server import completion, serving
from scipy import stats
from tiny import trial, write_jsonl

from cotwise.data.splits.trial_splits import assign_splits, link_repeats
from cotwise.data.splits.trials_file import _ExitLine, _ReplyLine, read_trials, write_trials
from cotwise.data.trials import Exit, Reply, Trial
from cotwise.errors import InputError
from cotwise.eval.build_report import report_routing
from cotwise.eval.comparison import compare_routers
from cotwise.eval.conditions import Conditions
from cotwise.eval.report import StudentSummary
from cotwise.grading.loops import loops
from cotwise.report.comparison import compare
from cotwise.report.page import report_page
from cotwise.report.plots import draw_plots
from cotwise.routing.methods import Gain
from cotwise.serve.bundle import read_manifest
from cotwise.serve.card import model_card

SIMULATION = runpy.run_path(ROOT / "benchmarks" / "verdicts.py")
SPLITS = ("calibration", "test")
CUT = Reply(512, "Let me see", finish_reason="length", correct=False)
LOOP = "Wait, let me check the sum again. " * 40


def report(trials, method=Gain(), **conditions):  # noqa: B008
    comparison = compare_routers(trials, method and ("gain", method), window=50, per_benchmark=False, seed=0)
    return report_routing(comparison, method, window=50, seed=0, conditions=Conditions(**conditions))


def with_reply(one, **replies):
    return replace(one, replies=one.replies | replies)


def long_is_cut(splits=SPLITS, reply=CUT):
    """Short gets 80% right, and long 95%. In these splits, long is cut off on a fifth of the questions."""
    trials = [trial(n, n % 20 >= 4, n % 20 != 0, split=split) for split in SPLITS for n in range(300)]
    return [
        with_reply(one, long=reply) if one.split in splits and 1 <= n % 20 <= 4 else one for n, one in enumerate(trials)
    ]


@pytest.fixture
def evaluate(run, tmp_path):
    def evaluate(trials, *overrides):
        write_trials(tmp_path / "t.jsonl", trials)
        return run("trials=t.jsonl", *overrides)

    return evaluate


@given(st.text("ab \n", min_size=1, max_size=300), st.text("abc", max_size=50), st.integers(0, 300))
def test_any_passage_that_fills_the_end_of_a_text_is_a_loop(passage, start, broken_off):
    assert loops(start + passage * (1200 // len(passage) + 4) + passage[:broken_off])


@pytest.mark.parametrize("doubts", [40, 80, 300])
def test_a_thought_may_go_round_a_passage_of_thousands_of_characters(doubts):
    passage = "".join(f"Is it {n}? But let me check the problem once again. " for n in range(doubts))
    assert loops("First, the wages. " + passage * 4)
    assert not loops("First, the wages. " + passage * 3)


@pytest.mark.parametrize(
    "text",
    ["", "0." + "3" * 200, "".join(f"Step {n}: add one more apple.\n" for n in range(200)), LOOP + "So it is 18."],
)
def test_work_that_goes_on_is_no_loop(text):
    assert not loops(text)


def test_cut_off_reasoning_gives_no_verdict_and_no_bundle_until_the_limit_is_chosen(evaluate):
    folder = evaluate(long_is_cut())
    made = report_of(folder)
    assert made["verdict"]["text"].startswith("No verdict and no bundle: on the test questions, 60 of 300 long replies")
    assert made["verdict"]["details"][0].endswith("set limits.long=512.")
    assert made["recommended"] is None
    assert not (folder / "bundle").exists()

    folder = evaluate(long_is_cut(), "limits.long=512")
    text = report_of(folder)["verdict"]["text"]
    assert text.startswith("No routing is needed")
    assert text.endswith("This holds at limits.long=512, which 60 of 300 long replies reach.")
    assert (folder / "bundle").exists()


def test_a_chosen_limit_does_not_cover_replies_that_ended_before_it():
    assert report(long_is_cut(), chosen_limits={"long": 4096}).verdict.withheld


def test_a_router_fitted_on_cut_off_replies_gets_no_verdict_though_its_test_loss_is_small():
    sound_test = [trial(n, n % 5, n % 5, split="test") for n in range(300)]
    verdict = report([*long_is_cut()[:300], *sound_test]).verdict
    assert "on the calibration questions, 60 of 300 long replies were cut off" in verdict.text
    assert verdict.withheld


@pytest.mark.parametrize(
    ("reply", "withheld"),
    [
        (replace(CUT, text=LOOP), False),
        (replace(CUT, finish_reason="loop"), False),
        (replace(CUT, finish_reason="forced"), False),
        (replace(CUT, finish_reason="asked", parsed=False), False),
        (replace(CUT, finish_reason="asked", parsed=False, text="<think>\nAnswer: 3\n</think>\n\n"), True),
        (replace(CUT, finish_reason="stop", parsed=False), True),
    ],
)
def test_only_a_reply_that_may_have_been_right_holds_a_verdict_back(reply, withheld):
    assert report(long_is_cut(reply=reply)).verdict.withheld == withheld


def test_a_few_unreadable_short_replies_widen_the_interval_and_block_nothing():
    trials = [trial(n, n % 2, True, [-0.1 if n % 2 else -2.0], split=split) for split in SPLITS for n in range(300)]
    unreadable = Reply(2, logprobs=[-2.0], correct=False, parsed=False)
    made = report([with_reply(one, short=unreadable) if n % 30 == 0 else one for n, one in enumerate(trials)])
    assert made.verdict.pays
    assert made.overall.policies["short"].unread == pytest.approx(1 / 30)
    assert made.overall.reasoning.gain_range == pytest.approx([0.5 - 1 / 30, 0.5])
    assert made.overall.reasoning.interval[0] < report(trials).overall.reasoning.interval[0] - 0.02


def test_the_advice_names_the_limit_of_a_mode_that_has_its_own(evaluate):
    trials = [with_reply(trial(n, n % 2, True, split=split), brief=CUT) for split in SPLITS for n in range(40)]
    made = report_of(evaluate(trials, "+prompts.modes.brief.limit=512", "router=none"))
    assert any("cut off at prompts.modes.brief.limit," in note for note in made["notes"])
    assert "limits.long" not in json.dumps([made["notes"], made["verdict"]])


def served(run, tmp_path, respond, *overrides, rows=None):
    rows = rows or [{"question": f"What is {n} plus {n + 7}?", "answer": 2 * n + 7} for n in range(24)]
    with serving(respond) as server:
        data = write_jsonl(tmp_path / "sums.jsonl", rows)
        model = ["model.name=mock", f"model.base_url={server.url}", "finetune.method=none"]
        return run(*model, f"data.test={data}", "modes=[short,long]", *overrides)


def question_sum(body):
    words = body["messages"][0]["content"].split("?")[0].split()
    return sum(int(word) for word in words if word.isdigit())


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("<seed:think>", "</seed:think>"), ("<|begin_of_thought|>", "<|end_of_thought|>"), ("", "</think>"), ("⟦", "⟧")],
)
def test_a_server_that_thinks_in_unknown_tags_gets_no_verdict(run, tmp_path, opening, closing):
    def respond(body):
        words = [opening, *["Okay,", " let", " me", " see.\n"] * 20, closing, f"\nAnswer: {question_sum(body)}"]
        sent = words[: body.get("max_tokens") or body.get("max_completion_tokens")]
        return completion("".join(sent), sent, finish="stop" if sent == words else "length")

    folder = served(run, tmp_path, respond, "model.allow_thinking=true")
    verdict = report_of(folder)["verdict"]
    assert "12 of 12 short replies were cut off" in verdict["text"]
    assert "Raise limits.short" in verdict["details"][0]
    assert not (folder / "bundle").exists()


def test_a_server_that_sends_whole_replies_as_reasoning_gets_no_verdict(run, tmp_path):
    def respond(body):
        answer = f"Answer: {question_sum(body)}"
        if "directly" in body["messages"][0]["content"]:
            return completion(answer, [answer])
        return completion("", [], reasoning_content=f"I add them. {answer}", completion_tokens=9)

    folder = served(run, tmp_path, respond, "model.allow_thinking=true")
    assert "12 of 12 long replies hold no readable answer" in report_of(folder)["verdict"]["text"]
    assert not (folder / "bundle").exists()


def test_agreement_with_a_log_is_never_called_accuracy(run, tmp_path, capsys):
    def chat(n):
        turns = {"user": f"What is {n} plus {n + 7}?", "assistant": f"Answer: {2 * n + 7}"}
        return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}

    def respond(body):
        return completion(f"Answer: {question_sum(body)}")

    folder = served(run, tmp_path, respond, rows=list(map(chat, range(12))))
    figures = json.loads((folder / "bundle" / "figures.json").read_text())
    card = model_card(read_manifest(folder / "bundle"), figures, check="")
    for text in (capsys.readouterr().out, (folder / "report.html").read_text(), card):
        said = text.replace(str(tmp_path), "").lower()
        assert "agreement" in said
        assert "accuracy" not in said
        assert "% right" not in said


def test_a_bundle_holds_that_it_is_unfit(run, tmp_path):
    folder = served(run, tmp_path, lambda _: completion("Answer: -1"))
    assert json.loads((folder / "bundle" / "figures.json").read_text())["verdict"]["unfit"]


def test_a_comparison_gives_a_range_and_the_reason_where_a_run_has_no_verdict(evaluate, capsys):
    folder = evaluate(long_is_cut())
    capsys.readouterr()
    compare([folder])
    printed = capsys.readouterr().out
    assert "-15.0 to +5.0" in printed
    assert f"{folder.name}: No verdict and no bundle" in printed


@pytest.mark.parametrize(("limit", "undecided"), [([], True), (["limits.long=512"], False)])
def test_a_students_lead_that_rests_on_the_others_cut_off_replies_is_undecided(evaluate, tmp_path, limit, undecided):
    folders = []
    for method, splits in (("eccot", ()), ("other", SPLITS)):
        folder = evaluate(long_is_cut(splits), "router=none", *limit)
        student = StudentSummary(method=method, mode="long", model_labelled=[], chance=None)
        (folder / "report.json").write_text(json.dumps(report_of(folder) | {"student": student.stored()}))
        folders.append(folder)
    compare(folders, tmp_path)
    against = json.loads((tmp_path / "comparison.json").read_text())["students"][1]["against"]
    assert against["difference"] == pytest.approx(-0.2)
    assert against["undecided"] == undecided
    assert (against["holm_p"] > 0.05) == undecided


def copied(trials, copies=8):
    return [replace(one, id=f"{one.id}-{n}", question=f"Is {one.id}?") for one in trials for n in range(copies)]


def test_copies_of_a_question_tell_no_more_than_the_question():
    distinct = [trial(n, n % 3, n % 4, split="test") for n in range(62)]
    once = report(distinct, method=None).overall
    repeated = report(copied(distinct), method=None).overall
    assert repeated.groups == 62
    assert repeated.reasoning.interval == pytest.approx(once.reasoning.interval, abs=0.02)
    assert repeated.reasoning.mcnemar_p == pytest.approx(once.reasoning.mcnemar_p)
    assert repeated.reasoning.z_p == pytest.approx(once.reasoning.z_p)


def test_copies_are_split_together_and_none_is_lost():
    trials = assign_splits(copied([replace(trial(n, 1, 1), split=None) for n in range(62)]), share=0.5, seed=0)
    calibration, test = ({one.question for one in trials if one.split == split} for split in SPLITS)
    assert len(trials) == 496
    assert len(calibration) == 31
    assert not calibration & test


def test_a_repeat_ties_its_groups_and_benchmarks_together():
    places = [("a", "g", "Why?"), ("a", "g", "How?"), ("b", None, "how ?"), ("b", None, "When?")]
    trials = [
        Trial(str(n), {}, benchmark=benchmark, group=group, question=question)
        for n, (benchmark, group, question) in enumerate(places)
    ]
    first, *others = (one.unit for one in link_repeats(trials))
    assert [unit == first for unit in others] == [True, True, False]


def test_calibration_rows_that_are_also_tested_are_dropped_with_a_note(evaluate):
    trials = [
        trial(n, n % 2, 1, split=split, question=f"{n + 30 * SPLITS.index(split)}?")
        for split in SPLITS
        for n in range(40)
    ]
    assert any(note.startswith("10 calibration rows dropped") for note in report_of(evaluate(trials))["notes"])


@pytest.mark.parametrize("size", [4, 16, 60])
def test_a_small_calibration_is_called_too_few(size):
    trials = [trial(n, n % 4 == 0, True) for n in range(size)] + [trial(n, n % 2, 1, split="test") for n in range(40)]
    verdict = report(trials).verdict
    assert verdict.text.startswith("Too few calibration questions to tell")
    assert verdict.pays is None


def test_a_small_test_is_called_too_few():
    trials = [trial(n, 1, 1) for n in range(300)] + [trial(n, 1, 1, split="test") for n in range(9)]
    assert report(trials).verdict.text.startswith("Too few test questions to tell: on 9, always answering short")


def test_none_right_of_twenty_has_wilsons_interval_and_an_axis_from_zero(monkeypatch):
    made = report([trial(n, 0, 0, split="test") for n in range(20)], method=None)
    wilson = stats.binomtest(0, 20).proportion_ci(method="wilson")
    assert made.overall.policies["long"].accuracy_interval == pytest.approx(list(wilson))
    limits = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: limits.append(figure.axes[0].get_ylim()))
    draw_plots(made)
    assert limits[0][0] == 0


def test_a_test_table_is_not_titled_train():
    page = report_page(report([trial(n, 0, 1, split="test", benchmark="train") for n in range(5)], method=None), {})
    assert "Test: 5 questions from train" in page


def test_simulated_verdicts_are_not_reversed_by_cut_off_replies():
    found, naive = SIMULATION["cut_off_runs"]("long", 0.3, range(4), size=400)
    assert found["reversed"] == found["bad bundle"] == 0
    assert naive["reversed"] >= 2


def test_simulated_intervals_hold_the_truth_among_copies():
    covered = SIMULATION["repeated_runs"](range(8), size=60)
    assert covered["gain from reasoning"] >= 7


def only(mode, trials):
    return [replace(one, replies={mode: one.replies["long"]}) for one in trials]


@pytest.mark.parametrize("mode", ["long", "steps"])
def test_a_file_of_one_mode_is_measured(evaluate, mode):
    folder = evaluate(only(mode, long_is_cut()[300:]))
    made = report_of(folder)
    assert made["verdict"]["text"].startswith(f"The {mode} mode is between 75.0% and 95.0% right [")
    assert list(made["overall"]["policies"]) == [mode]
    assert "against long" not in (folder / "report.html").read_text()


def sampled(answers):
    """Each question's samples give these answers, of which 18 is right."""
    return [
        Trial(str(n), {"long": Reply(9, answer=said, correct=float(said) == 18)}, "test", kind="number", sample=index)
        for n, own in enumerate(answers)
        for index, said in enumerate(own)
    ]


def test_figures_over_samples_by_hand(evaluate):
    answers = [["18", "18.00", "7", "8"], ["7", "7.0", "18", "8"], ["18", "18", "7", "7"], ["1", "2", "3", "4"]]
    folder = evaluate(sampled(answers * 10))
    overall = report_of(folder)["overall"]
    figures = overall["samples"]["long"]
    assert overall["n"] == 40
    assert figures["average"]["mean"] == pytest.approx(5 / 16)
    assert figures["any_right"]["mean"] == pytest.approx(3 / 4)
    assert figures["vote"]["mean"] == pytest.approx(1.5 / 4)
    assert figures["any_right"]["interval"] == pytest.approx(
        stats.binomtest(30, 40).proportion_ci(method="wilson"), abs=0.03
    )
    assert "pass@4" in (folder / "report.html").read_text()
    assert [one.sample for one in read_trials(folder / "trials.jsonl")[:4]] == [0, 1, 2, 3]


def test_a_trials_file_holds_every_field_of_a_reply():
    assert set(_ReplyLine.model_fields) == {field.name for field in fields(Reply)}
    assert set(_ExitLine.model_fields) == {field.name for field in fields(Exit)}


def test_a_sample_may_not_come_twice(tmp_path):
    write_trials(tmp_path / "t.jsonl", sampled([["18", "7"]])[1:] * 2)
    with pytest.raises(InputError, match="line 2: the id '0' is on line 1 too"):
        read_trials(tmp_path / "t.jsonl")


def test_a_router_that_stops_thoughts_is_not_said_to_always_reason(evaluate):
    def thought(n, split):
        settled = 100 * (1 + n % 3)
        exits = tuple(
            Exit(at, 3, logprobs=[-0.01 if at >= settled else -2.0], answer=str(at >= settled), correct=at >= settled)
            for at in range(100, 1000, 100)
        )
        return Trial(f"{split}{n}", {"long": Reply(1000, correct=True, exits=exits)}, split)

    made = report_of(
        evaluate([thought(n, split) for split, size in (("calibration", 240), ("test", 60)) for n in range(size)])
    )
    policies = made["overall"]["policies"]
    assert made["verdict"]["text"].startswith("Stopping thoughts early saves 79% of tokens at +0.0 points")
    assert made["verdict"]["pays"]
    assert made["verdict"]["details"][-1].startswith("One fixed length for all thoughts saves 70% of tokens")
    assert policies["gain"]["stopped"] == 1
    assert policies["deer"]["tokens"] == pytest.approx(206)
    assert 300 < policies["cap"]["tokens"] < 310
    assert np.ptp(made["overall"]["curves"]["gain"]["tokens"]) > 100


def test_real_r1_lengths_under_a_small_limit_get_no_verdict(real_data):
    def reply(run, gold, limit):
        if run["tokens"] > limit:
            return Reply(limit, correct=False, finish_reason="length")
        return Reply(run["tokens"], correct=run["pred"] == gold)

    with gzip.open(real_data / "r1_vs_v3_medical" / "questions.jsonl.gz") as file:
        rows = [
            row for row in map(json.loads, islice(file, 1000)) if {"DeepSeek-V3", "DeepSeek-R1"} <= row["runs"].keys()
        ]

    def verdict(limit):
        runs = {"short": ("DeepSeek-V3", 10**6), "long": ("DeepSeek-R1", limit)}
        trials = [
            Trial(str(n), {mode: reply(row["runs"][name], row["answer"], most) for mode, (name, most) in runs.items()})
            for n, row in enumerate(rows)
        ]
        return report(assign_splits(trials, share=0.5, seed=0)).verdict

    assert verdict(limit=1024).withheld
    assert not verdict(limit=10**6).withheld
