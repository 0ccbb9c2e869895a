import random
from collections import Counter

import pytest
from conftest import configure
from hypothesis import given
from hypothesis import strategies as st
from tiny import questions, write_jsonl

from cotwise.data.sources import DataSettings, load_splits
from cotwise.data.splits import group_split
from cotwise.errors import InputError


def asked(examples):
    return [example.question for example in examples]


@given(st.lists(st.integers(0, 12), min_size=2), st.floats(0, 1), st.integers(0, 5))
def test_carving_keeps_units_whole_and_ignores_order(units, share, seed):
    carved, rest = group_split(units, share * len(units), str, seed)
    assert Counter(carved + rest) == Counter(units)
    assert not set(carved) & set(rest)
    assert len(set(units)) < 2 or (carved and rest)
    assert set(group_split(units[::-1], share * len(units), str, seed)[0]) == set(carved)


def test_one_file_is_split_by_group_whatever_its_order(tmp_path):
    rows = [row | {"group": index // 4} for index, row in enumerate(questions(200))]
    splits = load_splits(DataSettings(train=write_jsonl(tmp_path / "q.jsonl", rows)), training=True)
    groups = [{example.group for example in part} for part in (splits.train, splits.calibration, splits.test)]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 50
    assert len(splits.test) == pytest.approx(30, abs=2)
    random.Random(0).shuffle(rows)
    assert load_splits(DataSettings(train=write_jsonl(tmp_path / "q.jsonl", rows)), training=True) == splits
    assert asked(load_splits(DataSettings(train=tmp_path / "q.jsonl", seed=1), True).test) != asked(splits.test)


def test_overlap_leaves_train_and_is_counted(tmp_path):
    test = [{"question": "What\u2019s  2+3?", "answer": 5, "id": 1}, {"question": "Held", "answer": 1, "group": "g"}]
    train = [
        {"question": "what's 2 + 3 ?", "answer": 5},
        {"question": "What is 2*3?", "answer": 6, "id": 1},
        {"question": "A twin", "answer": 1, "group": "g"},
    ]
    files = {
        name: write_jsonl(tmp_path / f"{name}.jsonl", rows)
        for name, rows in {"train": train, "test": test, "calibration": questions(3)}.items()
    }
    splits = load_splits(DataSettings(**files), training=True)
    assert asked(splits.train) == ["What is 2*3?"]
    assert splits.counts["train rows dropped: also in a held-out split"] == 1
    assert splits.counts["train rows dropped: their group is in a held-out split"] == 1
    assert splits.train[0].id not in {example.id for example in splits.test}


def test_a_question_repeats_in_train_only_with_new_rationales(tmp_path):
    rows = [row | {"rationale": text} for row in questions(20) for text in ("one", "two", "two")]
    rows += [{"question": "Torn?", "answer": 1}, {"question": "Torn?", "answer": 2}]
    splits = load_splits(DataSettings(train=write_jsonl(tmp_path / "q.jsonl", rows)), training=True)
    assert set(Counter(asked(splits.train)).values()) == {2}
    assert set(Counter(asked(splits.test + splits.calibration)).values()) == {1}
    assert len({*asked(splits.train)}) + len(splits.test) + len(splits.calibration) == 20
    assert splits.counts["rows dropped: one question with conflicting answers"] == 2


def test_without_training_calibration_comes_from_the_evaluation_set(tmp_path):
    data = DataSettings(test=write_jsonl(tmp_path / "q.jsonl", questions(50)), max_calibration=10, max_test=35)
    splits = load_splits(data, training=False)
    assert (len(splits.train), len(splits.calibration), len(splits.test)) == (0, 10, 35)
    assert not {*asked(splits.test)} & {*asked(splits.calibration)}


def test_an_unsplit_set_is_evaluated_whole_but_for_what_training_saw(tmp_path):
    data = DataSettings(train=write_jsonl(tmp_path / "q.jsonl", questions(100)))
    trained = load_splits(data, training=True)
    for seen, size in (([], 100), (trained.train, 100 - len(trained.train))):
        evaluated = load_splits(data, training=False, seen={example.identity for example in seen})
        assert len({*asked(evaluated.test + evaluated.calibration)} - {*asked(seen)}) == size
        assert len(evaluated.test + evaluated.calibration) == size


def test_yes_and_no_conflict_but_other_text_answers_merge(tmp_path):
    pairs = [("A?", "yes"), ("A?", "No"), ("B?", "yes"), ("B?", "true"), ("C?", "NYC"), ("C?", "New York")]
    path = write_jsonl(tmp_path / "q.jsonl", [{"question": q, "answer": a} for q, a in pairs])
    test = load_splits(DataSettings(test=path), training=False, graded=False).test
    assert {e.question: e.answers for e in test} == {"B?": ("yes", "true"), "C?": ("NYC", "New York")}


def test_files_replace_a_split_of_the_presets(tmp_path):
    toy = {"toy": {"preset": "toy", "options": {"seed": 0, "train": 9, "calibration": 5, "test": 4}}}
    splits = load_splits(DataSettings(sets=toy, train=write_jsonl(tmp_path / "mine.jsonl", questions(20))), True)
    assert ({e.benchmark for e in splits.train}, {e.benchmark for e in splits.test}) == ({"mine"}, {"toy"})
    sets = {"other": {"test": write_jsonl(tmp_path / "other.jsonl", questions(10, 1))}}
    assert len(load_splits(DataSettings(sets=sets, train=tmp_path / "mine.jsonl"), True).test) == 10


def test_a_split_that_would_be_empty_is_an_error(tmp_path):
    path = write_jsonl(tmp_path / "q.jsonl", questions(8))
    with pytest.raises(InputError, match=r"train split is empty.*also in a held-out split"):
        load_splits(DataSettings(train=path, test=path), training=True)
    with pytest.raises(InputError, match=r"line 2: the answer is empty"):
        load_splits(DataSettings(train=write_jsonl(path, [*questions(1), {"question": "a"}])), training=True)


def test_a_pooled_set_with_a_calibration_split_of_its_own_still_calibrates():
    splits = load_splits(configure("data=toy", "data.pooled=[toy]").data, training=False)
    assert len(splits.calibration) == pytest.approx(len(splits.test), abs=2)
    assert len(splits.test) > 500


def test_a_file_of_both_numbers_and_words_is_text_but_a_few_words_are_slips(tmp_path):
    def kinds(words):
        rows = [{"question": f"Which is {n}?", "answer": "Billing" if n < words else n} for n in range(40)]
        return {e.kind for e in load_splits(DataSettings(test=write_jsonl(tmp_path / "q.jsonl", rows)), False).test}

    assert (kinds(0), kinds(20)) == ({"number"}, {"text"})
    with pytest.raises(InputError, match="'Billing' is not one"):
        kinds(4)
