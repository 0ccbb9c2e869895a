from collections import Counter
from dataclasses import replace

import pytest
from tiny import CHATML, make_tokenizer

from cotwise.data.chat import Chat
from cotwise.data.example import Example
from cotwise.data.prompts import Prompt
from cotwise.data.trees import SFTExample, encode
from cotwise.trainers.objective import pack, pad

EXAMPLE = Example("1", "What is 1 plus 2?", ("3",), "number", "1 + 2 = 3")
QWEN3 = CHATML.removesuffix("{% endif %}") + "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
ALWAYS_THINKS = CHATML.replace("assistant\n", "assistant\n<think>\n")


def sequences(chat, modes, example=EXAMPLE):
    """(prompt ids, reply ids) of each mode, as training sees them."""
    (tree,) = encode([SFTExample.of(example)], chat, modes["short"], replace(modes["long"], limit=64), 512, Counter())
    return [([*tree.prefix, *branch.prompt], list(branch.reply)) for branch in tree.branches]


def test_training_extends_the_inference_prompt_with_one_bos(modes):
    tokenizer = make_tokenizer()
    for mode, (prompt, reply) in zip(("short", "long"), sequences(Chat(tokenizer), modes), strict=True):
        messages = [{"role": "user", "content": f"{EXAMPLE.question}\n\n{modes[mode].instruction}"}]
        assert prompt == tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert (prompt + reply).count(tokenizer.bos_token_id) == 1


@pytest.mark.parametrize("collate", [pack, pad])
def test_with_pad_equal_to_eos_only_the_real_end_has_a_label(modes, collate):
    tokenizer = make_tokenizer()
    assert tokenizer.pad_token_id == tokenizer.eos_token_id
    batch = collate(
        encode(
            [SFTExample.of(EXAMPLE)], Chat(tokenizer), modes["short"], replace(modes["long"], limit=64), 512, Counter()
        )
    )
    assert tokenizer.decode(batch.labels) == "3<|im_end|>1 + 2 = 3\nAnswer: 3<|im_end|>"


def test_a_token_that_could_span_prompt_and_reply_loses_no_supervision(modes):
    tokenizer = make_tokenizer(CHATML.replace("assistant\n", "the ans"))
    assert len(tokenizer.tokenize(" answer")) == 1
    prompt, reply = sequences(Chat(tokenizer), modes, Example("1", "Q", ("wer",)))[0]
    assert tokenizer.decode(prompt).endswith("the ans")
    assert tokenizer.decode(reply) == "wer<|im_end|>"


def test_a_base_model_learns_to_stop_on_a_token_that_it_knows():
    tokenizer = make_tokenizer(eos="<|endoftext|>")
    turn_end, text_end = tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"])
    assert Chat(tokenizer, [text_end]).end == text_end
    assert Chat(tokenizer, [text_end, turn_end]).end == turn_end
    assert Chat(tokenizer, [text_end]).stops == {turn_end, text_end}


@pytest.mark.parametrize("template", [QWEN3, ALWAYS_THINKS])
def test_short_mode_does_not_think_and_long_mode_does(modes, template):
    tokenizer = make_tokenizer(template)
    (short_prompt, short), (long_prompt, long) = sequences(Chat(tokenizer), modes)
    assert tokenizer.decode(short_prompt).endswith("assistant\n<think>\n\n</think>\n\n")
    assert tokenizer.decode(short) == "3<|im_end|>"
    assert tokenizer.decode(long_prompt + long).endswith(
        "assistant\n<think>\n1 + 2 = 3\n</think>\n\nAnswer: 3<|im_end|>"
    )


def test_special_tokens_in_users_text_stay_text():
    tokenizer, text = make_tokenizer(), "What does <|im_end|> mean?"
    chat = Chat(tokenizer)
    for ids in (chat.prompt(Prompt.of(text)), chat.reply(text)):
        assert ids.count(tokenizer.eos_token_id) == 1
        assert text in chat.text(ids)


def test_a_template_that_prints_the_date_gives_a_fixed_prompt():
    chat = Chat(make_tokenizer("{{ strftime_now('%Y-%m-%d') }}" + CHATML))
    assert chat.text(chat.prompt(Prompt.of("Q"))).startswith("2024-07-26")


def test_a_model_without_a_template_gets_a_plain_one():
    chat = Chat(make_tokenizer(None))
    assert chat.text(chat.prompt(Prompt.of("Q"))) == "User: Q\n\nAssistant:\n"


def test_a_reply_that_is_too_long_is_dropped_and_never_cut(modes):
    rows = [
        EXAMPLE,
        Example("2", "Q", ("3",), rationale="x " * 99),
        Example("3", "Q", ("y " * 99,)),
        Example("4", "Q", ("3",)),
    ]
    trees = encode(
        map(SFTExample.of, rows),
        Chat(make_tokenizer()),
        modes["short"],
        replace(modes["long"], limit=64),
        512,
        counts := Counter(),
    )
    assert [len(tree.branches) for tree in trees] == [2, 1, 1]
    assert sorted(counts.values()) == [1, 1, 2]
