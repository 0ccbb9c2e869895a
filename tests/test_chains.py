"""Reading chains, checking their answers and arithmetic, and cutting by rank."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from conftest import configure
from hypothesis import given
from hypothesis import strategies as st

from cotwise.data.chains import split_steps
from cotwise.data.example import Example
from cotwise.data.trials import Reply
from cotwise.data_prep.release import parse, read
from cotwise.distill.arithmetic import equations
from cotwise.distill.checking import check_answers
from cotwise.distill.rank import score, select, truncate
from cotwise.distill.reading import chain_of, read_chain, spelt_out, with_numbers
from cotwise.distill.settings import RECIPES
from cotwise.distill.teacher import Teacher, curate
from cotwise.distill.triples import contrasts
from cotwise.eval.overlap import overlap
from cotwise.pipeline.inputs import gather
from cotwise.pipeline.teaching import given_chains

SUM = Example("q", "Ada has 3 pens and buys 4. How many has she?", ("7",), "number")
BARE = replace(SUM, answers=())
FRUIT = Example("f", "Which is a fruit?", ("B",), "choice", choices=("granite", "pear", "oak"))
CONFIG = configure()


def chains(example, *texts):
    return [read_chain(example, text, sample) for sample, text in enumerate(texts)]


@pytest.mark.parametrize(
    "text",
    [
        "3 + 4 = 7\nAnswer: 7",
        "3 + 4 = 7\r\n#### 7",
        "3 + 4 = 7\n\n**Final answer:** \\boxed{7}",
        "3 + 4 = 7\nAnswer:\n7",
        "<think>\n3 + 4 = 7\n</think>\n\nAnswer: 7",
        "3 + 4 = 7</think>The answer is 7.",
        "3 + 4 = 7\nSo the answer is 7 pens.\n\nQ: And 5 + 5?\nA: The answer is 10.",
    ],
)
def test_a_chain_is_its_steps_and_its_own_answer_however_it_is_wrapped(text):
    chain = read_chain(SUM, text, 0)
    assert (chain.text, chain.answer, chain.fault) == ("3 + 4 = 7", "7", None)


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (Reply(9, "3 + 4 = 7\nAnswer: 7", finish_reason="length"), "cut off"),
        (Reply(2, "Answer: 7"), "no steps"),
        (Reply(2, "7"), "no steps"),
        (Reply(0, ""), "no steps"),
        (Reply(9, "I cannot help with pens."), "no readable answer"),
        (Reply(9, "She has some.\nAnswer: 7 or 8"), "no readable answer"),
    ],
)
def test_a_failed_reply_is_no_chain(reply, fault):
    assert chain_of(SUM, reply, 0).fault == fault


@pytest.mark.parametrize(
    ("row", "text", "answer"),
    [
        (SUM, "She has 3 + 4 = 7 pens in 2 bags.", "7"),
        (SUM, "Add what she bought to what she had.", "7"),
        (SUM, "She has 3 * 4 = 12 pens.", "12"),
        (SUM, "She has 7 + 1 = 8.\nAnswer: 8", "8"),
        (SUM, "3 + 4 = 8 pens. That is the total.", "8"),
        (Example("p", "Can pigs fly?", ("yes",)), "They have no wings. So no, they cannot fly.", "no"),
        (FRUIT, "It grows on trees and is sweet.", "B"),
        (FRUIT, "Stones are tasty. So the answer is (a) granite.", "A"),
        (FRUIT, "Both grow. So the answer is either (b) pear or (c) oak.", None),
    ],
)
def test_a_users_rationale_takes_the_rows_answer_only_if_it_ends_in_no_other(row, text, answer):
    assert read_chain(row, text, 0, row).answer == answer


def test_only_the_clause_that_states_the_answer_is_cut():
    chain = read_chain(SUM, "She has 3. Buying 4 gives her seven pens, so the answer is 7.", 0)
    assert chain.text == "She has 3. Buying 4 gives her seven pens."


@pytest.mark.parametrize(
    ("said", "answer"),
    [("$18 (9 eggs at $2 each)", "18"), ("7 pens in 2 bags", "7"), ("3 March 2020",) * 2, ("Paris",) * 2, ("007",) * 2],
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


def test_steps_are_lines_and_sentences():
    text = "1. Mr. Lee pays $2.50. Then he leaves.\n\n2. Done"
    assert split_steps(text) == ["1. Mr. Lee pays $2.50.", "Then he leaves.", "2. Done"]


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
        ("2^3 + 1 = 9", []),
        ("1 / 0 = 4", []),
        ("9**9**9 + (1)(2) = 3", []),
    ],
)
def test_written_arithmetic(step, verdicts):
    assert [equation.holds for equation in equations(step)] == verdicts


@given(st.lists(st.integers(1, 999), min_size=2, max_size=5), st.data(), st.integers(0, 3))
def test_arithmetic_agrees_with_python(numbers, data, slip):
    text = " ".join(f"{number} {data.draw(st.sampled_from('+-*'))}" for number in numbers)[:-2]
    assert [one.holds for one in equations(f"So it is {text} = {eval(text) + slip} cups.")] == [not slip]


@given(st.text("0123456789+-*/().=% xe,\n", max_size=60))
def test_no_text_breaks_the_reader_or_the_score(text):
    found = chains(BARE, text, f"{text}\nAnswer: 3")
    assert np.isfinite(score(found, np.array([0.1, 0.2]), CONFIG.rank)[0]).all()


def test_the_arithmetic_check_seldom_faults_peoples_solutions(real_data):
    solutions = [re.sub("<<.*?>>", "", row["answer"]) for row in parse(read(real_data / "gsm8k" / "test.jsonl"))]
    verdicts = [one.holds for text in solutions for step in split_steps(text) for one in equations(step)]
    assert len(verdicts) > 3500
    assert np.mean(verdicts) > 0.995


def test_palms_chains_are_read_as_their_release_counts_them(real_data):
    config = configure("+experiment=eccot_filter", "data=commonsenseqa", f"data.root={real_data}", *PALM)
    inputs = gather(config)
    assert Counter(check_answers(given_chains(inputs, inputs.splits.test)))[None] == pytest.approx(962, abs=6)


PALM = ("+data.sets.commonsenseqa.options.all_chains=true", "distill.method=answer_check", "topics.count=0")


def test_a_right_answer_by_false_steps_scores_lowest():
    found = chains(SUM, "3 + 4 = 7\nAnswer: 7", "3 * 4 = 7\nAnswer: 7", "4 + 3 = 7\nAnswer: 7")
    assert score(found, np.zeros(3), CONFIG.rank)[0].argmin() == 1


def pool(size, benchmark=""):
    return [
        read_chain(replace(SUM, id=str(i), question=f"Q{i}", benchmark=benchmark), "3 + 4 = 7", 0) for i in range(size)
    ]


def cut(found, values, steps=(), **changes):
    settings = CONFIG.rank.model_copy(update={"score": "coefficient"} | changes)
    return truncate(select(found, RECIPES["eccot"], settings, 0), np.array(values), steps, settings)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=40), st.sampled_from([0.1, 0.5, 0.8, 1]))
def test_the_cut_keeps_the_best_share_and_random_as_many(values, keep):
    found = pool(len(values))
    kept = [values[int(chain.id)] for chain in cut(found, values, keep=keep).kept]
    assert sorted(kept) == sorted(values)[len(values) - -(-round(keep * 10) * len(values) // 10) :]
    assert len(select(found, RECIPES["random"], CONFIG.rank.model_copy(update={"keep": keep}), 0).kept) == len(kept)


def test_each_set_is_cut_apart_and_both_tails_can_be():
    ranking = cut(pool(5, "a") + pool(5, "b"), np.linspace(0, 0.9, 10), keep=0.6, drop_top=0.2)
    assert ranking.reasons == ["score below the cut", "kept", "kept", "kept", "score above the cut"] * 2
    assert ranking.cuts == {"a": pytest.approx([0.1, 0.3]), "b": pytest.approx([0.6, 0.8])}


def test_steps_can_be_cut_in_place_of_chains():
    found = chains(SUM, "Pens are nice. She adds them. 3 + 4 = 7", "Hm, so 7 then", "Ada counts. It is 7")
    steps = [np.array(values) for values in ([0.1, 0.8, 0.9], [0.0], [0.7, 0.6])]
    ranking = cut(found, [0, 0, 0], steps, unit="steps", keep=0.7)
    assert [chain.text for chain in ranking.kept] == ["She adds them.\n3 + 4 = 7", "Ada counts. It is 7"]


def test_expansion_takes_the_most_confident_chain_of_the_majority():
    found = chains(SUM, "3 * 4 = 12", "4 * 3 = 12", "3 + 4 = 7")
    found = [replace(chain, logprob=logprob) for chain, logprob in zip(found, (-0.9, -0.5, -0.1), strict=True)]
    assert select(found, RECIPES["expansion"], CONFIG.rank, 0).kept == [found[1]]


def test_curation_drops_doubted_repeated_and_false_steps():
    steps = ["She buys pens.", "Maybe she loses one.", "She buys pens.", "3 + 4 = 8", "3 + 4 = 7"]
    words = "\n".join([*steps, "Answer: 7"])
    logprobs = [-3.0 if word in steps[1].split() and word != "she" else -0.1 for word in words.split()]

    class Once:
        def generate(self, requests):
            yield 0, Reply(len(logprobs), words, logprobs)

    teacher, doubts = Teacher(Once(), CONFIG.distill, 99, lambda text: len(text.split())), {}
    written = teacher.write([(SUM, CONFIG.all_modes["long"].prompt(SUM))], 1, doubts)
    assert curate(written, doubts)[0].steps == [steps[0], steps[4]]


def test_false_triples_include_the_teachers_wrong_chains_and_never_the_true_one():
    found = chains(SUM, "She adds. 3 + 4 = 7", "3 * 4 = 12") + chains(FRUIT, "It is sweet.\nAnswer: B")
    groups = contrasts(found, 40, 0)
    assert {group[0].answer for group in groups} == {"7", "pear"}
    false = {triple for group in groups for triple in group[1:]}
    assert not false & {group[0] for group in groups}
    assert {("3 * 4 = 12",), ("She adds.",), ("It is sweet.",)} <= {t.steps for t in false if "Ada" in t.question}
    assert any(not one.holds for triple in false for step in triple.steps for one in equations(step))


def test_overlap_matches_a_worked_example():
    found = overlap(["the cat sat on a mat", "да нет"], ["the cat sat on the mat", "да нет"])
    assert (found["rouge1"], found["rouge2"]) == pytest.approx(((5 / 6 + 1) / 2, (3 / 5 + 1) / 2))
    assert found["bleu4"] == pytest.approx((7 / 8 * 4 / 6 * 2 / 4 * 1 / 3) ** 0.25)
