from collections import Counter
from itertools import islice

import pytest
import torch
from tiny import make_model, make_tokenizer

from cotwise.data.chat import Chat
from cotwise.data.prompts import Prompt
from cotwise.generation.base import Request, Sampling, complete
from cotwise.generation.cache import CachedGenerator
from cotwise.generation.local import LocalGenerator
from cotwise.generation.settings import GenerationSettings
from cotwise.models.architectures import SHARE_PREFIXES

CHAT = Chat(make_tokenizer(), range(5, 380, 9))  # many end tokens, so that rows finish at different steps
REQUESTS = [
    Request(Prompt.of(text), 12) for text in ("Why?", "What is 1 plus 2 in box 3?", "Repeat 4", "x y z " * 3, "Q")
]


def by_hand(model, request, chat=CHAT):
    """Greedy decoding with a whole forward pass for each token: no cache, padding or batch."""
    ids, logprobs = chat.prompt(request.prompt), []
    while len(logprobs) < request.max_tokens and not (logprobs and ids[-1] in chat.stops):
        with torch.no_grad():
            best = model(torch.tensor([ids]), use_cache=False).logits[0, -1].log_softmax(0).max(0)
        ids.append(best.indices.item())
        logprobs.append(best.values.item())
    return logprobs


def all_logprobs(reply):
    return [*reply.logprobs, *[reply.end_logprob] * (not reply.cut_off)]


@pytest.mark.parametrize("kind", [*SHARE_PREFIXES, "gemma2", "bloom", "lfm2"])
def test_batches_of_one_and_four_equal_plain_forward_passes(kind):
    model = make_model(kind)
    expected = [by_hand(model, request) for request in REQUESTS]
    for batch_size in (1, 4):
        for reply, logprobs in zip(complete(LocalGenerator(model, CHAT, GenerationSettings(batch_size=batch_size)), REQUESTS), expected, strict=True):
            assert all_logprobs(reply) == pytest.approx(logprobs, abs=1e-4)
            assert reply.tokens == len(logprobs)


def test_long_prompts_and_replies_outgrow_the_reserved_cache():
    model, chat = make_model(), Chat(make_tokenizer())
    requests = [Request(Prompt.of(f"{index} " * (200 + index)), 70) for index in range(4)]
    reply = complete(LocalGenerator(model, chat), requests)[0]
    assert reply.cut_off
    assert reply.logprobs == pytest.approx(by_hand(model, requests[0], chat), abs=1e-4)


def test_a_checkpoints_generation_config_cannot_change_greedy_output():
    model = make_model()
    plain = complete(LocalGenerator(model, CHAT), REQUESTS)
    model.generation_config.update(repetition_penalty=9.0, do_sample=True, temperature=5.0, min_new_tokens=12)
    assert complete(LocalGenerator(model, CHAT), REQUESTS) == plain


def test_a_reply_ends_at_the_models_last_position():
    generator = LocalGenerator(make_model("gpt2", n_positions=40), Chat(make_tokenizer()))
    *replies, too_long = complete(
        generator, [*(Request(r.prompt, 99) for r in REQUESTS), Request(Prompt.of("x " * 40), 99)]
    )
    assert {reply.prompt_tokens + reply.tokens for reply in replies if reply.cut_off} == {40}
    assert (too_long.tokens, too_long.cut_off) == (0, True)


def test_samples_follow_the_tempered_top_k_and_keep_raw_logprobs():
    model, chat, prompt = make_model(), Chat(make_tokenizer()), Prompt.of("Why?")
    requests = [Request(prompt, 1, Sampling(temperature=0.3, top_k=3), seed) for seed in range(600)]
    replies = complete(LocalGenerator(model, chat, GenerationSettings(batch_size=600)), requests)
    top = model(torch.tensor([chat.prompt(prompt)])).logits[0, -1].log_softmax(0).topk(3).values
    drawn = Counter((top - all_logprobs(reply)[0]).abs().lt(1e-4).nonzero().item() for reply in replies)
    assert [drawn[rank] / 600 for rank in range(3)] == pytest.approx((top / 0.3).softmax(0).tolist(), abs=0.06)
    alone = complete(LocalGenerator(model, chat, GenerationSettings(batch_size=1)), requests[:8])
    assert [reply.text for reply in alone] == [reply.text for reply in replies[:8]]


def test_replies_are_cached_as_they_finish_and_survive_a_torn_line(tmp_path):
    engine, asked = LocalGenerator(make_model(), CHAT), []

    class Counting:
        def generate(self, requests):
            asked.append(len(requests))
            return engine.generate(requests)

    early = dict(islice(CachedGenerator(tmp_path, Counting, progress=False).generate(REQUESTS), 3))
    (log,) = tmp_path.iterdir()
    log.write_text(log.read_text()[:-20])
    replies = complete(CachedGenerator(tmp_path, Counting, progress=False), REQUESTS * 2)
    assert asked == [5, 3]
    assert all(replies[index].text == reply.text for index, reply in early.items())
    assert complete(CachedGenerator(tmp_path, lambda: pytest.fail("started a model")), REQUESTS) == replies[:5]


def test_a_released_reply_cache_still_answers(tmp_path):
    (tmp_path / "old.log").write_text('e0477ab803c2c7b4c44b {"tokens": 1, "text": "kept"}\n')
    request = Request(Prompt.of("Why?", think=True), 12, Sampling(temperature=0.6), 5)
    assert complete(CachedGenerator(tmp_path, lambda: pytest.fail("started a model")), [request])[0].text == "kept"
