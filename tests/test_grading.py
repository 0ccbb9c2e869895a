import runpy
from collections import defaultdict
from fractions import Fraction

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from cotwise.eval import grade
from cotwise.grading.answers import read_answer, reasoning_of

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
        ("So the answer is no for most people.", "no", True),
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


def test_agreement_with_the_labels_of_real_replies(real_data):
    agreement = defaultdict(list)
    for source, _, ours, theirs in runpy.run_path(ROOT / "benchmarks" / "grader.py")["cases"](real_data):
        agreement[source].append(ours == theirs)
    del agreement["direct_vs_cot, yes or no, not extracted"]  # these have no label
    assert (len(agreement), len(agreement["GSM8K's model solutions"])) == (4, 5276)
    assert all(sum(agrees) / len(agrees) >= 0.995 for agrees in agreement.values())
