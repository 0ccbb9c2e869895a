"""Reading a chain's steps and answer, and checking its answer and its arithmetic."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotwise.data.chains import split_steps
from cotwise.data.example import Example
from cotwise.data.splits.splits import Splits
from cotwise.data.splits.trials_file import read_trials
from cotwise.data.trials import Reply
from cotwise.data_prep.release import parse, read
from cotwise.distill.checking import check_answers
from cotwise.distill.collect import given_chains
from cotwise.distill.filters.arithmetic import equations
from cotwise.distill.reading import chain_of, read_chain, settle_unstated, with_numbers
from cotwise.distill.targets import spelt_out
from cotwise.distill.teacher.teacher import quoted

SUM = Example("q", "Ada has 3 pens and buys 4. How many has she?", ("7",), "number")
BARE = replace(SUM, answers=())
FRUIT = Example("f", "Which is a fruit?", ("B",), "choice", choices=("granite", "pear", "oak"))


def chains(example, *texts):
    return [read_chain(example, text, sample) for sample, text in enumerate(texts)]


def from_rows(example, *texts, is_reply=False):
    """Return the chains of a set that has these rationales."""
    return given_chains(Splits(), [replace(example, rationale=text, is_reply=is_reply) for text in texts])


@pytest.mark.parametrize(
    "text",
    [
        "3 + 4 = 7\nAnswer: 7",
        "3 + 4 = 7\r\n#### 7",
        "3 + 4 = 7\n\n**Final answer:** \\boxed{7}",
        "3 + 4 = 7\nAnswer:\n7",
        "3 + 4 = 7\nThe answer is 7.\n#### 7",
        "3 + 4 = 7\n\nThus, the final answer is:\n\\[\n\\boxed{7}\n\\]",
        "3 + 4 = 7\n所以答案是7。",
        "<think>\n3 + 4 = 7\n</think>\n\nAnswer: 7",
    ],
)
def test_a_chain_stays_as_written_and_is_quoted_as_stored_verdicts_know_it(text):
    chain = read_chain(SUM, text, 0)
    assert chain.text == text
    assert chain.answer == "7"
    assert chain.fault is None
    assert quoted(chain) == "3 + 4 = 7\nAnswer: 7"


@pytest.mark.parametrize(
    "text",
    [
        "[THINK]3 + 4 = 7[/THINK]It is 7.",
        "3 + 4 = 7</think>It is 7.",
        "<|begin_of_thought|>\n\n3 + 4 = 7\n\n<|end_of_thought|>\n\n"
        "<|begin_of_solution|>\n\nIt is 7.\n\n<|end_of_solution|>",
    ],
)
def test_only_the_marks_of_a_thought_are_changed(text):
    assert read_chain(SUM, text, 0).text == "<think>\n3 + 4 = 7\n</think>\n\nIt is 7."


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (Reply(9, "3 + 4 = 7\nAnswer: 7", finish_reason="length"), "cut off"),
        (Reply(9, "<think>\n3 + 4 = 7\nAnswer: 7"), "cut off"),
        (Reply(2, "Answer: 7"), "no steps"),
        (Reply(2, "7"), "no steps"),
        (Reply(0, ""), "no steps"),
        (Reply(9, "I cannot help with pens."), "no readable answer"),
        (Reply(9, "She has some.\nAnswer: 7 or 8"), "no readable answer"),
        (Reply(9, "<think>3 + 4 = 7, so the answer is 7.</think>"), "no readable answer"),
        (Reply(9, "3 + 4 = 7\nAnswer: 7\n\nQ: And 5 + 5?\nA: The answer is 10."), "runs on into another question"),
    ],
)
def test_a_failed_reply_is_no_chain(reply, fault):
    assert chain_of(SUM, reply, 0).fault == fault


def test_a_check_inside_the_thought_does_not_change_the_stated_answer():
    (chain,) = from_rows(SUM, "<think>3 + 4 = 7. Let me check: 7 - 4 = 3. Good.</think>Answer: 7")
    assert chain.answer == "7"


def test_where_most_rationales_state_no_answer_they_take_the_gold_one_unchecked():
    found = from_rows(SUM, "Add what she bought.", "She has 3 + 4 = 7 pens in 2 bags.", "7 + 1 = 8\nAnswer: 8")
    assert [chain.answer for chain in found] == ["7", "7", "8"]
    assert [chain.unchecked for chain in found] == [True, True, False]
    assert check_answers(found) == [None, None, "wrong answer"]


def test_where_most_state_an_answer_the_rest_are_unusable():
    found = from_rows(SUM, "3 + 4 = 7\nAnswer: 7", "4 + 3 = 7\nAnswer: 7", "She has 3 + 4 = 7, or is it the")
    assert check_answers(found) == [None, None, "no readable answer"]


def test_each_set_is_settled_by_its_own_rationales():
    stating = [replace(SUM, benchmark="a", rationale=f"Add {n}.\nAnswer: 7") for n in range(3)]
    found = given_chains(Splits(), [*stating, replace(SUM, benchmark="b", rationale="Add them up.")])
    assert found[-1].unchecked


def test_a_teachers_unmarked_reply_is_unusable_only_where_most_mark_theirs():
    marked = ["3 + 4 = 7\nAnswer: 7"] * 2
    unmarked = ["She has 3 + 4 = 7 pens."] * 2
    assert check_answers(settle_unstated(chains(SUM, *marked, unmarked[0]))) == [None, None, "no readable answer"]
    assert check_answers(settle_unstated(chains(SUM, marked[0], *unmarked))) == [None] * 3


def test_a_trace_that_a_model_ended_is_checked_by_its_last_words_but_not_one_in_a_file():
    thought = "<think>\n3 + 4 = 7\n</think>\n\n"
    replies = [*["So it is \\boxed{7}."] * 3, "She has **7 pens**.", "She has **8 pens**."]
    traces = [thought + reply for reply in replies]
    assert check_answers(settle_unstated(chains(SUM, *traces))) == [None] * 4 + ["wrong answer"]
    assert check_answers(from_rows(SUM, *traces))[3:] == ["no readable answer"] * 2


def test_every_whole_and_right_reply_of_a_real_thinker_is_a_chain(real_data):
    trials = read_trials(real_data / "smollm3_thoughts" / "trials.jsonl.gz")
    replies = [trial.replies["long"] for trial in trials]
    questions = [Example(trial.id, trial.question, tuple(trial.gold), "number") for trial in trials]
    reasons = check_answers(settle_unstated([chain_of(*pair, 0) for pair in zip(questions, replies, strict=True)]))
    assert [reason is None for reason in reasons] == [reply.correct for reply in replies]


@pytest.mark.parametrize(
    ("example", "reply"),
    [
        (FRUIT, "Oaks bear acorns.\n\nSo the best match is:\n\n**C. oak**\n\nIt fits well."),
        (FRUIT, "Stones look like loaves.\n\nThe closest option is:\n\nA. granite"),
        (FRUIT, "Error: the request to the model timed out"),
        (SUM, "Okay, let me think about what buying means here. It could mean that the"),
        (replace(SUM, answers=("9\\pi",), kind="math"), "The area is 2 times pi times 3, which is 6π. Or is that the"),
        (Example("t", "Where is the Louvre?", ("Paris",)), "Error: the request to the model timed out"),
    ],
)
def test_a_models_reply_never_takes_the_gold_answer(example, reply):
    (chain,) = from_rows(example, reply, is_reply=True)
    assert chain.answer not in example.answers
    assert check_answers([chain]) != [None]


def test_among_traces_a_thought_that_broke_off_without_any_tag_is_rejected():
    broken = ["Okay, buying means that the", "So 3 + 4 = 7", "So the answer is 7. Wait, but what if the"]
    whole = ["3 + 4 = 7\n</think>\n\nShe has \\boxed{7}.", "3 + 4 = 7, so\n\\[\n\\boxed{7}\n\\]"]
    assert [chain.kept for chain in from_rows(SUM, *broken, *whole)] == [False] * 3 + [True] * 2


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("I add. Maybe the answer is 7. But wait, let me", False),
        ("<think>Add.</think>She has \\boxed{7}.\n\nTo see why, 3 + 4 =", False),
        ("I add them.\nAnswer: 7\nThat is all she has.", True),
        ("I add them.\nAnswer: 7\nConfidence: high", True),
        ("I add them.\nAnswer:\n7 pens", True),
        ("I add them. She has \\boxed{7} pens", True),
        ("<think>Add.</think>7", True),
    ],
)
def test_a_chain_that_stops_within_a_sentence_after_its_answer_is_cut_off(text, kept):
    found = from_rows(SUM, text, "3 + 4 = 7\nAnswer: 7", "4 + 3 = 7\nAnswer: 7", is_reply=True)
    assert [chain.kept for chain in found] == [kept, True, True]


def test_a_set_whose_chains_all_end_without_a_full_stop_is_not_cut_off():
    assert all(chain.kept for chain in from_rows(SUM, "I add.\nAnswer: 7\nThanks", "I sum.\nAnswer: 7\nDone"))


def test_a_rationale_in_think_tags_is_an_explanation_unless_it_states_an_answer():
    found = from_rows(SUM, "<think>Add them.</think>", "<think>3 * 4 = 12, so the answer is 12.</think>")
    assert [chain.answer for chain in found] == ["7", "12"]


def test_an_explanation_without_a_gold_answer_is_kept_without_any():
    (chain,) = from_rows(Example("t", "Why is the sky blue?"), "Air scatters short waves. Blue ones are short.")
    assert chain.answer is None
    assert chain.unchecked
    assert check_answers([chain]) == [None]


def test_a_last_line_with_a_verdict_states_a_replys_answer():
    review = Example("v", "Keep this review?", ("KEEP",), "label", labels=("KEEP", "DROP"))
    (chain,) = from_rows(review, "One might DROP it, but it is polite.\nVerdict: KEEP", is_reply=True)
    assert chain.stated
    assert chain.answer == "KEEP"


@pytest.mark.parametrize(
    ("said", "answer"),
    [("$18 (9 eggs at $2 each)", "18"), ("7 pens", "7"), ("3 March 2020",) * 2, ("Paris",) * 2, ("007",) * 2],
)
def test_a_bare_questions_chains_show_whether_its_answer_is_a_number(said, answer):
    assert with_numbers(chains(Example("b", "What?"), f"Let us see it.\nAnswer: {said}"))[0].answer == answer


def test_a_refusal_or_a_near_miss_is_not_taught():
    assert chain_of(Example("b", "What?"), Reply(9, "I am sorry. I cannot help with that."), 0).fault
    year = Example("y", "When?", ("2019",), metric="relaxed")
    assert check_answers(chains(year, "See the bar.\nAnswer: 2016", "See the bar.\nAnswer: 2019.")) == [
        "wrong answer",
        None,
    ]


def test_without_gold_the_majority_stands_in_and_a_tie_has_none():
    said = [f"It is clear enough.\nAnswer: {answer}" for answer in ("7", "7.0", "12")]
    assert check_answers(chains(BARE, *said)) == [None, None, "minority answer"]
    assert check_answers(chains(BARE, *said[1:])) == ["no majority answer"] * 2
    assert check_answers(chains(BARE, said[2])) == [None]
    assert check_answers(chains(SUM, said[2], said[2], said[0])) == ["wrong answer", "wrong answer", None]


def test_an_option_is_taught_by_its_words_unless_they_could_be_misread():
    assert spelt_out(FRUIT, "B") == "pear"
    assert spelt_out(replace(FRUIT, choices=("C", "A", "B")), "B") == "B"
    assert spelt_out(replace(FRUIT, choices=("long " * 20, "pear")), "B") == "B"


@pytest.mark.parametrize(
    ("step", "verdicts"),
    [
        ("She has 3 + 4 = 7 pens.", [True]),
        ("She has 3 + 4 = 8 pens.", [False]),
        ("$1,200 x 2 = $<<1200*2=2400>>2,400", [True]),
        ("3 apples + 4 apples = 9 apples", [False]),
        ("10 / 3 = 3.33, and 2 \\times 3 = 5", [True, False]),
        ("20% * 50 = 10", [True]),
        ("3 + 4 = 7 * 2 = 14", [True, True]),
        ("C = (7 - -7 * 4) = (7 - 28) = -21", [False, True]),
        ("x + 3 + 4 = 9", []),
        ("2x - 3 = 9", []),
        ("half of 8 + 2 = 6", []),
        ("5 feet = 60 inches", []),
        ("2^3 + 1 = 9", [True]),
        ("5**2 - 9 = 16", [True]),
        ("5**2 - 9 = 43", [False]),
        ("**5² - 9 = 16**", [True]),
        ("x^2 + 1 + 2 = 9", []),
        ("9**9**9 + 1 = 3", []),
        ("1 / 0 = 4", []),
        ("1,25 * 0,5 = 0,625", [True]),
        ("1,25 * 1,5 = 1,875", [True]),
        ("1,25 * 1,5 = 1,975", [False]),
        ("1,00,000 + 50,000 = 1,50,000", []),
        ("5 * 4 * 3 * 2 * 1 = 5! = 120", []),
        ("3 + 4 = 8!", [False]),
        ("Try A: 2*3 + 1 = 9? No.", []),
        ("3 * 10^8 = 3e8", []),
        ("5000 + 5000 = 1万", []),
        ("√(9+16) = 5", []),
        ("50 + 10% = 55", [True]),
        ("2 horas + 30 minutos = 150 minutos", [True]),
        ("50 + 10% = 999", [False]),
        ("20 students - 5 girls = 12 students", [False]),
        ("3 + 4 = 8千克", [False]),
        ("On days 1,2 he gets 1,200 + 300 = 1,500.", [True]),
        ("The share is \\frac{20}{50} = 40\\%.", [True]),
        ("The share is \\frac{20}{50} = 45\\%.", [False]),
        ("So 900 + 2 chairs = 1100.", [True]),
        ("So 900 + 2 chairs = 1100 chairs.", [False]),
        ("7 @ 10/21 = 7 * 10 * 2", []),
        ("In all: 3 + 4 = 8", [False]),
        ("Step 1 - 3 + 4 = 7", [True]),
        ("9**9**9 + (1)(2) = 3", []),
    ],
)
def test_written_arithmetic(step, verdicts):
    assert [equation.holds for equation in equations(step)] == verdicts


@given(st.lists(st.integers(1, 999), min_size=2, max_size=5), st.data(), st.integers(0, 3))
def test_arithmetic_agrees_with_python(numbers, data, slip):
    text = " ".join(f"{number} {data.draw(st.sampled_from('+-*'))}" for number in numbers)[:-2]
    assert [one.holds for one in equations(f"So it is {text} = {eval(text) + slip} cups.")] == [not slip]


def test_the_arithmetic_check_seldom_faults_peoples_solutions(real_data):
    solutions = [re.sub("<<.*?>>", "", row["answer"]) for row in parse(read(real_data / "gsm8k" / "test.jsonl"))]
    verdicts = [one.holds for text in solutions for step in split_steps(text) for one in equations(step)]
    assert len(verdicts) > 3500
    assert np.mean(verdicts) > 0.995


@pytest.mark.parametrize(
    ("gold", "kind", "boxed", "reason"),
    [
        ("12", "number", r"12\sqrt{2}", "wrong answer"),
        ("3/4", "number", r"\frac34", None),
        (r"\frac{1}{6}", "math", r"\dfrac{1}{6}", None),
        (r"\frac{1}{6}", "math", r"\dfrac{1}{5}", "wrong answer"),
    ],
)
def test_a_boxed_answer_is_checked_whole(gold, kind, boxed, reason):
    row = Example("r", "How much?", (gold,), kind)
    assert check_answers([read_chain(row, rf"Dividing gives $\boxed{{{boxed}}}$.", 0)]) == [reason]


def test_options_that_are_short_in_characters_but_long_in_tokens_are_taught_by_letter():
    assert (
        spelt_out(replace(FRUIT, choices=("这种石头非常坚硬而且完全不能吃", "这种水果又甜又多汁而且长在树上")), "B")
        == "B"
    )
    assert spelt_out(replace(FRUIT, choices=("石头", "梨")), "B") == "梨"


def test_one_formula_in_two_dresses_is_one_vote():
    said = [rf"It follows at once. \boxed{{{answer}}}" for answer in (r"\dfrac{\pi}{2}", r"\frac{\pi} {2}", r"\pi")]
    assert check_answers(chains(replace(BARE, kind="math"), *said)) == [None, None, "minority answer"]


def test_peoples_solutions_train_as_explanations(real_data):
    rows = []
    for number, row in enumerate(parse(read(real_data / "gsm8k" / "test.jsonl"))):
        steps, answer = re.sub("<<.*?>>", "", row["answer"]).split("\n#### ")
        rows.append(Example(str(number), row["question"], (answer.replace(",", ""),), "number", steps))
    assert Counter(check_answers(given_chains(Splits(), rows)))[None] >= len(rows) - 1


@pytest.mark.parametrize("written", ["2,375", "2.375"])
def test_a_chain_in_a_set_with_decimal_commas_may_write_its_answer_with_either_mark(written):
    question = Example("d", "Wie viel ist 19 durch 8?", ("2.375",), "number", decimal_mark=",")
    assert read_chain(question, f"Wir teilen 19 durch 8.\nAntwort: {written}", 0).answer == "2.375"
