"""Thoughts that are ended where their answer was settled, and a tiny thinker that is trained on them."""

import json
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from conftest import QUIET, report_of
from tiny import write_jsonl
from tiny_thinker import CUE, save_thinker
from transformers import AutoModelForCausalLM, AutoTokenizer

from cotwise import InputError
from cotwise.data.chains import ChainExit
from cotwise.data.example import Example
from cotwise.data.prices import NO_PRICES
from cotwise.data.splits.trials_file import read_trials
from cotwise.data.trials import Exit, Reply, Trial
from cotwise.distill.context import FilterContext
from cotwise.distill.filters import Trim
from cotwise.distill.reading import read_chain, thought_of
from cotwise.distill.thinker import paragraph_ends
from cotwise.eval.before_and_after import with_before_and_after
from cotwise.eval.build_report import report_routing
from cotwise.eval.comparison import compare_routers
from cotwise.pipeline.entry import configure
from cotwise.pipeline.run import run_experiment
from cotwise.serve.export import export

ROWS = [{"question": f"Repeat 3 from box {chr(65 + n)}.", "answer": 3} for n in range(24)]
REPLY = "First 2 + 2 = 4.\n\nSo the total number is:\n\n\\[\n\\boxed{4}\n\\]"


def trace(digits):
    thought = "\n\n".join(f"It is {digit}" for digit in digits)
    return f"<think>\n{thought}\n</think>\n\n{CUE}{digits[-1]}}}"


def chains_of(folder):
    return [json.loads(line) for line in (folder / "chains.jsonl").read_text().splitlines()]


def steps_to(count):
    return "\n\n".join(f"Step {number} gives 4." for number in range(count))


def trimmed(answers, gold=("4",), thought=None, kind="number", said=REPLY, forced=False, **settings):
    """Trim a thought with one paragraph for each of these exits' answers."""
    thought = thought or steps_to(len(answers))
    chain = read_chain(Example("q", "2 + 2?", gold, kind), f"<think>\n{thought}\n</think>\n\n{said}", sample=0)
    chain = replace(chain, exits=tuple(map(ChainExit, paragraph_ends(thought), answers)), forced=forced)
    recorded = SimpleNamespace(exits_of=lambda chains: [one.exits for one in chains])
    return Trim(**settings)([chain], FilterContext(thinker=recorded))[0]


@pytest.mark.parametrize("gold", [("4",), ()])
@pytest.mark.parametrize(
    ("answers", "steps"),
    [(["4", "4", "4"], 1), (["3", "4.0", "4"], 2), (["4", "3", "4", "4"], 3), (["4", None, "4"], 3)],
)
def test_a_thought_ends_at_the_first_exit_from_which_its_answer_stays(answers, steps, gold):
    assert thought_of(trimmed(answers, gold)) == steps_to(steps)


@pytest.mark.parametrize(
    ("kind", "answer", "paragraphs", "kept"),
    [
        ("number", "9", ["She has 5 + 24 = 29.", "Less 20, that is 9.", "Yes, 9."], 2),
        ("number", "1200", ["Twelve boxes of 100.", "So $1,200.", "Yes."], 2),
        ("math", "\\sqrt{2}", ["Take a unit square.", "Its diagonal is $\\sqrt{2}$.", "Yes."], 2),
        ("text", "Lisbon", ["It is in Portugal.", "That is Lisbon.", "Yes."], 2),
        ("number", "9", ["Add them.", "Subtract.", "Done."], 3),
        ("number", "40", ["40 are green. In all 150.", "So 60 of 150 are blue.", "That is 40%."], 3),
        ("number", "2", ["First, 2 + 48 = 50. Then 50 + 50 = 100.", "100 / 50 = 2. That seems right.", "Yes."], 2),
    ],
)
def test_a_thought_does_not_end_where_an_exit_only_guessed_its_last_step(kind, answer, paragraphs, kept):
    chain = trimmed([answer] * 3, (answer,), "\n\n".join(paragraphs), kind, said=f"{CUE}{answer}}}")
    assert thought_of(chain) == "\n\n".join(paragraphs[:kept])


def test_the_brief_reply_is_the_models_own_closing_sentence():
    assert trimmed(["4", "4"]).text.endswith("</think>\n\nSo the total number is:\n\n\\[\n\\boxed{4}\n\\]")


def test_a_setting_keeps_the_full_reply():
    assert trimmed(["4", "4"], reply="full").text == f"<think>\n{steps_to(1)}\n</think>\n\n{REPLY}"


def test_a_chain_whose_thought_never_reached_its_answer_stays_whole():
    assert trimmed(["4", "3"]).text == f"<think>\n{steps_to(2)}\n</think>\n\n{REPLY}"


@pytest.mark.parametrize(
    ("answers", "reason"), [(["3", "4"], "cut off"), (["4", "3"], "cut off"), (["4", "4"], "kept")]
)
def test_a_thought_that_was_broken_off_is_learnt_only_if_it_had_settled_before(answers, reason):
    assert trimmed(answers, forced=True).reason == reason


def overthinking(rng):
    """Its first paragraph is wrong, and it may stop there. Its second is right, and it says that again and again."""
    return [1] + [3] * rng.choice([0, 0, 1, 4, 5, 6, 7, 8])


@pytest.fixture(scope="module")
def modes():
    return configure("+experiment=think_less").all_modes


def test_it_is_trained_and_measured_on_what_a_plain_client_sends(modes):
    assert modes["long"].prompt(Example("q", "2 + 2?")).as_chat() == [{"role": "user", "content": "2 + 2?"}]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, modes):
    folder = tmp_path_factory.mktemp("think_less")
    model = save_thinker(folder / "model", modes["long"], think=overthinking)
    settings = ["+experiment=think_less", f"model.name={model}", "limits.long=80", f"cache_dir={folder / 'cache'}"]
    for split, rows in (("train", ROWS[:12]), ("calibration", ROWS[12:16]), ("test", ROWS[16:])):
        settings.append(f"data.{split}={write_jsonl(folder / f'{split}.jsonl', rows)}")
    with patch("cotwise.generation.exits._SMALLEST_GAP", 2):
        yield SimpleNamespace(folder=folder, model=model, settings=settings)


@pytest.fixture(scope="module")
def trained(tiny):
    training = ["optimizer.lr=0.01", "trainer.max_epochs=25", "untuned=100", f"run_dir={tiny.folder / 'run'}"]
    return run_experiment(configure(*QUIET, *tiny.settings, *training)).folder


def test_its_own_thoughts_are_ended_at_their_first_right_paragraph(trained):
    shortened = [row["rationale"] for row in chains_of(trained) if row["kept"] and "trimmed_from" in row]
    assert set(shortened) == {trace([1, 3])}


def test_the_report_sets_the_trained_model_beside_the_untrained_one(trained):
    report = report_of(trained)
    policies = report["before_and_after"]["policies"]
    assert list(policies) == ["untrained", "untrained with exits", "trained", "trained with exits"]
    test = [trial.replies["long"] for trial in read_trials(trained / "trials.jsonl") if trial.split == "test"]
    assert policies["trained"]["tokens"] == pytest.approx(fmean(reply.tokens for reply in test))
    assert policies["trained"]["saving"] > 0.3
    assert policies["trained"]["difference"] >= 0
    assert f"writes {policies['trained']['saving']:.1%} fewer tokens" in report["verdict"]["text"]
    assert any("were shortened" in sentence for sentence in report["verdict"]["details"])


def plain_replies(folder, mode, thinking):
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    chats = [mode.prompt(Example("", row["question"])).as_chat() for row in ROWS[16:] * 4]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, enable_thinking=thinking, padding=True, return_tensors="pt"
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(folder)
    ids = model.generate(**inputs, max_new_tokens=80, eos_token_id=tokenizer.eos_token_id)
    replies = [row[inputs["input_ids"].shape[1] :] for row in ids.tolist()]
    return [[token for token in reply if token not in tokenizer.all_special_ids] for reply in replies], tokenizer


def test_the_export_thinks_less_in_plain_transformers_and_not_at_all_when_told_so(tiny, trained, modes):
    exported, _ = export(trained)
    before, _ = plain_replies(tiny.model, modes["long"], thinking=True)
    after, tokenizer = plain_replies(exported, modes["long"], thinking=True)
    assert fmean(map(len, after)) < 0.7 * fmean(map(len, before))
    assert fmean(f"</think>\n\n{CUE}" in tokenizer.decode(reply) for reply in after) > 0.9
    direct, _ = plain_replies(exported, modes["short"], thinking=False)
    assert fmean(tokenizer.decode(reply).strip().isdigit() for reply in direct) > 0.9


def test_the_control_learns_each_questions_shortest_right_sample_untrimmed(run, tiny, trained):
    control = chains_of(run(*tiny.settings, "distill.method=own_shortest", "trainer.max_steps=1"))
    for whole, cut in zip(control, chains_of(trained), strict=True):
        assert len(whole.get("rationale", "")) == cut.get("trimmed_from", len(cut.get("rationale", "")))
    kept = [row for row in control if row["kept"]]
    assert len(kept) > 3
    for row in kept:
        right = [one for one in control if one["id"] == row["id"] and one["chain_answer"] == one["answer"][0]]
        assert len(row["rationale"]) == min(len(one["rationale"]) for one in right)


def test_a_thought_that_reaches_its_limit_is_trimmed_and_is_no_chain_for_the_control(run, tiny):
    settings = [*tiny.settings, "limits.long=24", "trainer.max_steps=1"]
    control = run(*settings, "distill.method=own_shortest")
    assert any(note.endswith("Raise limits.long.") for note in report_of(control)["notes"])
    pairs = zip(chains_of(control), chains_of(run(*settings)), strict=True)
    assert trace([1, 3]) in {cut.get("rationale") for whole, cut in pairs if whole["reason"] == "cut off"}


def test_each_models_exits_are_charged_under_a_rule_from_its_calibration():
    def trials(tokens):
        exits = tuple(Exit(at, 2, logprobs=[-0.01], answer="3", correct=True) for at in (50, tokens - 10))
        long = Reply(tokens, prompt_tokens=10, answer="3", correct=True, exits=exits)
        return [Trial(str(n), {"long": long}, "test" if n < 50 else "calibration") for n in range(450)]

    after = trials(200)
    report = report_routing(compare_routers(after, None, 50, per_benchmark=False, seed=0), None, window=50, seed=0)
    policies = with_before_and_after(report, trials(800), after, NO_PRICES, seed=0).before_and_after.policies
    tokens = {name: policy.tokens for name, policy in policies.items()}
    assert tokens == {"untrained": 800, "untrained with exits": 52, "trained": 200, "trained with exits": 52}
    assert policies["trained"].saving == 0.75


@pytest.mark.parametrize(("wrong", "decision"), [(0, "Use the trained model"), (10, "Keep the untrained model")])
def test_a_trained_model_that_loses_too_much_is_unfit(wrong, decision):
    def trials(tokens, wrong):
        return [Trial(str(n), {"long": Reply(tokens, correct=n >= wrong)}, "test") for n in range(100)]

    after = trials(200, wrong)
    report = report_routing(compare_routers(after, None, 50, per_benchmark=False, seed=0), None, window=50, seed=0)
    verdict = with_before_and_after(report, trials(800, wrong=0), after, NO_PRICES, seed=0).verdict
    assert verdict.decision.startswith(decision)
    assert verdict.unfit == bool(wrong)


def test_without_gold_answers_the_majority_stands_in(run, tiny):
    rows = [{"question": row["question"]} for row in ROWS]
    settings = [setting for setting in tiny.settings if not setting.startswith("data.")]
    folder = run(*settings, f"data.train={write_jsonl(tiny.folder / 'bare.jsonl', rows)}", "trainer.max_steps=1")
    assert report_of(folder)["chains"]["trimmed"] > 0
    assert "test" in report_of(folder)["student"]["model_labelled"]
    assert "agreeing with the untrained model" in report_of(folder)["verdict"]["text"]
    assert "teacher" not in (folder / "report.html").read_text()


def test_a_file_of_traces_is_trimmed_by_a_local_models_exits(run, tiny):
    rows = [ROWS[2] | {"rationale": trace([1, 3, 3, 3])}, ROWS[1] | {"rationale": trace([1, 3])}]
    settings = ["+experiment=eccot_filter", "distill.method=trimmed", f"teacher.name={tiny.model}", "prompts.long=''"]
    folder = run(*settings, f"data.train={write_jsonl(tiny.folder / 'traces.jsonl', rows)}")
    assert [row["rationale"] for row in chains_of(folder)] == [trace([1, 3])] * 2
    assert "1 of them were shortened" in report_of(folder)["verdict"]["text"]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (["+experiment=eccot_filter", "distill.method=trimmed"], "set teacher.name"),
        (["+experiment=think_less", "prompts.exit=null"], "prompts.exit=null takes none"),
    ],
)
def test_trimming_without_exits_is_refused(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        configure(*settings)


def test_a_model_that_does_not_think_is_refused(run, tiny, llama, no_weights):
    with pytest.raises(InputError, match="no thoughts to trim"):
        run(*tiny.settings, f"model.name={llama}")


def test_the_dry_run_counts_what_sampling_costs(run, tiny, no_weights, capsys):
    run(*tiny.settings, "distill.method=own_chains", "dry_run=true")
    said = capsys.readouterr().out
    assert "48 to sample its own chains" in said
    assert f"{48 * 80:,} in replies" in said
