import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotwise.models.mrf_etm import count_words, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("बगीचे में 3 तितलियाँ हैं।", {"बगीचे", "तितलियाँ"}),
        ("商店里有3个苹果和香蕉。", {"商店", "苹果", "香蕉"}),
    ],
)
def test_topic_words_are_whole_in_other_scripts(text, words):
    vocabulary, _ = count_words([text, text, "one", "two"], 100)
    assert words <= set(vocabulary)


@given(st.text("abé1²½_' -.\n"))
def test_words_in_latin_letters_are_runs_of_two_or_more(text):
    assert split_words(text) == re.findall(r"\b[^\W\d_]{2,}\b", text)
