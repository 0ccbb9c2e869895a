import pytest
from conftest import configure

from cotwise.data.example import Example
from cotwise.data.trials import Reply
from cotwise.generation.base import Sampling
from cotwise.generation.modes import ModeRunner

SUM, PICK = Example("1", "1 + 2?", ("3",), "number"), Example("2", "Sky?", ("B",), "choice", choices=("red", "blue"))


class Script:
    """Gives these replies in turn. Each costs 10 tokens on a prompt of 100, and one that ends in "…" is cut off."""

    def __init__(self, *texts):
        self.texts, self.requests = list(texts), []

    def generate(self, requests):
        self.requests += requests
        for index in range(len(requests)):
            text = self.texts.pop(0)
            yield index, Reply(10, text, prompt_tokens=100, finish_reason="length" if text.endswith("…") else "stop")


def test_wrong_unparsed_and_cut_off_replies_are_told_apart(prompts):
    replies = ModeRunner(Script("3", "4", "Hmm", "So 3…"), prompts, configure().limits).ask([SUM] * 4, "long")
    assert [(r.correct, r.parsed, r.cut_off, r.tokens) for r in replies] == [
        (True, True, False, 10),
        (False, True, False, 10),
        (False, False, False, 10),
        (False, True, True, 10),
    ]


@pytest.mark.parametrize(
    ("extract", "first", "calls", "correct"),
    [
        ("unstated", "Answer: B", 1, True),
        ("unstated", "Hard to say.", 2, True),
        ("always", "Answer: A", 2, True),
        ("never", "Hard to say.", 1, False),
        ("always", "Answer: B…", 1, False),
    ],
)
def test_the_extraction_call_is_charged(prompts, extract, first, calls, correct):
    script = Script(first, " (B) blue, as…")
    (reply,) = ModeRunner(script, prompts.model_copy(update={"extract": extract}), configure().limits).ask(
        [PICK], "long"
    )
    assert (reply.tokens, reply.prompt_tokens, reply.correct, reply.text) == (10 * calls, 100 * calls, correct, first)
    assert [(r.prompt.begun, r.prompt.cue) for r in script.requests[1:]] == [
        (first, "So the best answer letter choice is")
    ] * (calls - 1)


@pytest.mark.parametrize(
    ("estimate", "budget"), [("Budget: [[80]]", 80), ("12", 12), ("Budget: [[5000]]", 1024), ("1 + 2 = 3", 50)]
)
def test_tale_pays_for_its_estimate_and_has_a_default(prompts, estimate, budget):
    script = Script(estimate, "3")
    (reply,) = ModeRunner(script, prompts, configure().limits).ask([SUM], "tale")
    assert f"less than {budget} tokens" in script.requests[1].prompt.texts[0]
    assert (reply.tokens, reply.correct) == (20, True)


def test_a_sample_is_seeded_by_the_seed_and_the_question_alone(prompts):
    def seeds(seed, examples):
        script = Script("3", "3")
        ModeRunner(script, prompts, configure().limits, Sampling(temperature=1), seed).ask(examples, "short")
        return [request.seed for request in script.requests]

    assert seeds(0, [SUM, PICK]) == seeds(0, [PICK, SUM])[::-1]
    assert len({*seeds(0, [SUM, PICK]), *seeds(1, [SUM, PICK])}) == 4


def test_a_reasoned_text_reply_that_states_no_answer_is_asked_for_one(prompts):
    script = Script("Rain falls there a lot, and it has the fjords.", ": Bergen. It lies on the…")
    (reply,) = ModeRunner(script, prompts, configure().limits).ask([Example("3", "Which city?", ("Bergen",))], "long")
    assert (reply.correct, reply.tokens) == (True, 20)
