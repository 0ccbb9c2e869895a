import gzip
import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotwise.eval import grade
from cotwise.eval.grading import read_answer, reasoning_of

OPTIONS = ("a dog", "New York", "York", "True")


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("$29.00", "29"),
        ("1,000", "1000"),
        ("\u22125", "-5"),
        ("-$5", "-5"),
        ("1/2", "0.5"),
        (r"\boxed{1{,}000}", "1,000"),
        ("18.", "18"),
        (r"So it is $\boxed{\frac{1}{2}}$ of 8.", "1/2"),
        ("2 1/2 hours", "2.5"),
        ("0.3333", "1/3"),
        (".5", 0.5),
        ("10-3", "3"),
        ("The answer is 12. Check: 12 - 4 = 8.", "12"),
        ("The answer is 3 + 4 = 7.", "7"),
        ("The answer is 5. No, wait. **Answer:** 6 apples in 2 bags", "6"),
        ("The answer is 4.\n\nQ: And 2 + 7?\nA: The answer is 9.", "4"),
        ("<think>The answer is 3</think>4", "4"),
        ("3 * 6 = 18\n#### 18", "Steps.\n#### 18"),
        ("Seven.", "7"),
        ("Here is the reasoning before the answer:\n\n1. Ben has 9.\n2. So Ben has 7.", "7"),
        ("Answer:\n1. Ben has 9.\n2. So Ben has 7.", "7"),
        ("The final answer is:\n7\nI hope that these 2 steps help.", "7"),
        ("#### **Step 1: subtract**\nBen has 7 pens.", "7"),
        ("**Answer:** After losing 2 pens, Ben has 7 pens.", "7"),
        ("The answer is 7 (Monday) + 2 (Friday) = 9 visitors.", "9"),
        ("25%", "25"),
    ],
)
def test_right_numbers(reply, gold):
    assert grade(reply, gold, "number")


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        (r"\boxed{\frac{1}{2}}", r"\boxed{\frac{1}{3}}"),
        (r"\boxed{1/2}", "2"),
        ("5", "-5"),
        ("1000000000000001", "1000000000000000"),
        ("0.33", "1/3"),
        ("180", "18"),
        ("18 is a step, and then 20", "18"),
        ("The answer is 5 or 6", "5"),
        ("<think>so 18", "18"),
        ("1/0", "1"),
        ("9" * 5000, "9"),
        ("", "0"),
    ],
    ids=lambda text: text[:20],
)
def test_wrong_numbers(reply, gold):
    assert not grade(reply, gold, "number")


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{:,}", "Answer: ${:,.2f}", r"\boxed{{{}}}", "2 + 2, so {}."]))
def test_a_number_grades_right_in_any_dress_and_its_neighbour_wrong(number, form):
    assert grade(form.format(number), number, "number")
    assert not grade(form.format(number), str(Fraction(number) + 1), "number")


@given(st.text("0123456789.,/-e \n\\{}()AB:#=$" + "boxedfrac"), st.sampled_from(["number", "choice", "text"]))
def test_no_reply_crashes_the_grader(reply, kind):
    assert grade(reply, "1", kind, OPTIONS) in (True, False)


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        ("(b)", "B"),
        ("Answer: <D>", "D"),
        ("C. York", "C"),
        ("New York", "B"),
        ("The answer is York.", "C"),
        ("The answer is a dog", "A"),
        ("The answer is A because it barks", "A"),
        ("(A) is wrong and (C) too.\nSo the correct answer is:\n\n**(B) New York**", "B"),
        ("(A) barks. (B) is big. That leaves (C).", "C"),
        (r"\(\boxed{\text{D}}\)", "D"),
        ("So the statement is true.", "D"),
        ("So the statement is not true.", None),
        ("Let's find the correct answer:\n\nA) barks\nB) is big\nSo it is (B).", "B"),
        ("A cat would know.", None),
        ("I am not sure.", None),
        ("Answer: A or B", None),
        ("Answer: <Your Answer Letter Choice>", None),
        ("(A) a dog\n(B) New York", None),
        ("Answer: F", None),
    ],
)
def test_choices(reply, letter):
    assert read_answer(reply, "choice", OPTIONS).answer == letter


def test_choices_without_their_texts_and_with_repeated_ones():
    assert grade("So the answer is (c).", "C", "choice")
    assert not grade("So the answer is (c).", "A", "choice")
    assert not grade("Answer: <Your Answer Letter Choice>", "A", "choice", ["letter", "parcel"])
    assert grade("B", "A", "choice", ["same", "same", "other"])


@pytest.mark.parametrize(
    ("reply", "gold", "right"),
    [
        ("the  Eiffel Tower.", "Eiffel tower", True),
        ("It is in France.\nAnswer: **Paris**", ["Lutetia", "Paris"], True),
        ("Yes, it can.", "true", True),
        ("There were five, so the statement is false.", "no", True),
        ("No one knows", "no", False),
        ("The answer is Paris. It lies on the Seine.", "Paris", True),
        ("It is in France. So the capital is Paris.", "Paris", True),
        ("Paris is the capital.", "Paris", True),
        ("Answer: St. Louis", "St. Louis", True),
        ("Answer: No it cannot.", "no", True),
        ("The capital is not Paris.", "Paris", False),
        ("It is Paris or Lyon.", "Lyon", False),
        ("Not Paris", "Paris", False),
        ("C", "C++", False),
        ("35", "3.5", False),
        ("7", "007", False),
        ("?", "!", False),
    ],
)
def test_text(reply, gold, right):
    assert grade(reply, gold, "text") is right


def test_an_unknown_kind_is_an_error():
    with pytest.raises(ValueError, match="kind must be"):
        grade("1", "1", "numeric")


def test_the_reasoning_is_the_reply_without_its_conclusion():
    assert (
        reasoning_of("1 + 2 = 3\nAnswer: 3") == reasoning_of("<think>\n1 + 2 = 3\n</think>\n\nAnswer: 3") == "1 + 2 = 3"
    )


def records(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


def test_agreement_with_gsm8ks_own_flags(real_data):
    rows = records(real_data / "gsm8k" / "example_model_solutions.jsonl.gz")
    agree = [
        grade(solved["solution"], row["ground_truth"], "number") == solved["is_correct"]
        for row in rows
        for solved in row.values()
        if isinstance(solved, dict)
    ]
    assert len(agree) == 5276
    assert sum(agree) / len(agree) >= 0.995


@pytest.mark.parametrize(
    ("name", "kind", "gold"), [("commonsenseqa", "choice", "answerKey"), ("svamp", "number", "target")]
)
def test_agreement_with_the_scores_of_gpt4o_mini_chains(real_data, name, kind, gold):
    rows = records(next((real_data / "gpt4o_mini_chains").glob(f"{name}_*")))
    agree = [
        grade(row[way]["generation"][0], row[gold], kind) == row[way]["score"]
        for row in rows
        for way in ("vanilla", "cot")
    ]
    assert sum(agree) / len(agree) >= 0.995


@pytest.mark.parametrize(
    ("name", "published"),
    [("GSM8K", (19.5, 63.4)), ("SVAMP", (69.5, 77.5)), ("MultiArith", (43.6, 96.5)), ("StrategyQA", (63.9, 72.5))],
)
def test_code_davincis_accuracy_matches_its_authors_extraction(real_data, name, published):
    folder = real_data / "direct_vs_cot" / name
    gold = {row["id"]: row["answer"] for row in records(folder / "test.jsonl")}
    for way, accuracy in zip(("standard", "COT"), published, strict=True):
        replies = records(folder / f"code002_{way}" / "predictions.jsonl.gz")
        right = [
            grade(row["completion"], gold[row["id"]], "text" if name == "StrategyQA" else "number") for row in replies
        ]
        assert 100 * sum(right) / len(right) == pytest.approx(accuracy, abs=0.5)
