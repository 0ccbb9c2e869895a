"""Exits through a real llama-server, a real Ollama and a mock of vLLM, against the local engine on one tiny thinker."""

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace

import hosted_services as services
import httpx
import pytest
import torch
from conftest import configure
from mock_server import completion, serving
from real_servers import free_port, started
from tiny import CHATML, make_model, make_tokenizer

from cotwise.data.chat.tokens import Chat
from cotwise.data.example import Example
from cotwise.data.prompts import Prompt
from cotwise.data.sampling import Sampling
from cotwise.generation.base import Request, complete
from cotwise.generation.cache import CachedGenerator
from cotwise.generation.exits import ExitPlan
from cotwise.generation.local.capacity import Capacity
from cotwise.generation.local.generator import LocalGenerator
from cotwise.generation.modes import ModeRunner
from cotwise.generation.remote.client import ServerClient
from cotwise.generation.remote.continuing import Continuation, OllamaText
from cotwise.generation.remote.generator import ServerGenerator
from cotwise.generation.remote.requests import PROBE_QUESTION
from cotwise.generation.remote.settings import ServerSettings, preset
from cotwise.generation.remote.weights import later_weights, notice_weights
from cotwise.generation.streaming import StreamHandle
from cotwise.serve.gguf_file import write_gguf

CUE = "The final answer is \\boxed{"
TEMPLATE = CHATML.removeprefix("{{ bos_token }}")
TEMPLATE += "{% if add_generation_prompt and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
OLLAMA_TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
PARAGRAPHS = ["Look in it", "It holds pens", "Count them", "That is all"]
EXAMPLE = Example("box", "What is in the box", ("3",), "number")


def lessons():
    """Yield questions and replies. The answer is a guess after the first paragraph, and right after any other."""
    yield PROBE_QUESTION, "", "<think>\nHmm\n</think>\n\n5"
    for count in range(1, len(PARAGRAPHS)):
        thought = "<think>\n" + "".join(f"{paragraph}\n\n" for paragraph in PARAGRAPHS[:count])
        yield EXAMPLE.question, f"{thought}</think>\n\n{CUE}", f"{3 if count > 1 else 0}}} it is"
    yield EXAMPLE.question, "", "<think>\n" + "\n\n".join(PARAGRAPHS) + f"\n</think>\n\n{CUE}3}} it is"


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    tokenizer = make_tokenizer(TEMPLATE)
    tokenizer.add_tokens(["\n\n", "<think>", "</think>"])
    chat = Chat(tokenizer)
    shape = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 32, "max_position_embeddings": 512}
    model = make_model("qwen3", vocab_size=len(tokenizer), initializer_range=0.02, **shape).train()
    rows = []
    for question, given, taught in lessons():
        start = [*chat.prompt(Prompt.of(question, think=True)), *tokenizer.encode(given, add_special_tokens=False)]
        end = [*tokenizer.encode(taught, add_special_tokens=False), chat.end]
        rows.append((torch.tensor(start + end), torch.tensor([-100] * len(start) + end)))
    ids = torch.nn.utils.rnn.pad_sequence([row[0] for row in rows], batch_first=True)
    labels = torch.nn.utils.rnn.pad_sequence([row[1] for row in rows], batch_first=True, padding_value=-100)
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-3)
    for _ in range(90):
        optimizer.zero_grad()
        model(ids, labels=labels).loss.backward()
        optimizer.step()
    folder = tmp_path_factory.mktemp("thinker")
    model.eval().save_pretrained(folder)
    write_gguf(folder, model.config, chat, Sampling(temperature=0.5, top_p=0.75), folder / "model.gguf")
    local = LocalGenerator(model, chat, capacity=Capacity(rows=8, step_tokens=512, slots=4000))
    return SimpleNamespace(model=model, chat=chat, folder=folder, local=local)


@contextmanager
def llama_cpp(thinker):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c 512 -np 1 -t 1 -ctk f32 -ctv f32 -fa off".split()
    command = ["llama-server", "-m", thinker.folder / "model.gguf", *options]
    with started(command, f"http://127.0.0.1:{port}/health", thinker.folder / "llama.log"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(thinker, port=None, temperature=0.5):
    folder = thinker.folder
    host = f"127.0.0.1:{port or free_port()}"
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    env |= {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    lines = ["FROM model.gguf", f'TEMPLATE """{OLLAMA_TEMPLATE}"""', "PARAMETER num_ctx 256", "PARAMETER num_thread 1"]
    lines += ["PARAMETER repeat_penalty 1", f"PARAMETER temperature {temperature}"]
    (folder / "Modelfile").write_text("\n".join(lines))
    with started(["ollama", "serve"], f"http://{host}/api/version", folder / "ollama.log", env):
        subprocess.run(
            ["ollama", "create", "m", "-f", "Modelfile"], cwd=folder, env=env, check=True, capture_output=True
        )
        yield f"http://{host}/v1"


@contextmanager
def vllm(thinker):
    respond, native = services.vllm_holding(thinker.model, thinker.chat.tokenizer, thinker.chat.end)
    with serving(respond, with_probes=True, native=native) as server:
        yield server.url


@pytest.fixture(scope="module", params=[llama_cpp, ollama, vllm], ids=lambda start: start.__name__)
def server(request, thinker):
    program = {llama_cpp: "llama-server", ollama: "ollama"}.get(request.param)
    if program and not shutil.which(program):
        pytest.skip(f"needs {program} on PATH")
    with request.param(thinker) as url:
        yield client(request.param.__name__, url)


def client(kind, url):
    return ServerGenerator("m", preset(kind).model_copy(update={"base_url": url}), need_logprobs=False)


@pytest.fixture(autouse=True)
def _close_exits(monkeypatch):
    monkeypatch.setattr("cotwise.generation.exits._SMALLEST_GAP", 4)


@dataclass(frozen=True)
class StopsWhenNoGuess:
    def stops(self, exits):
        return exits[-1].answer != "0"


def asked(limit=16384, rule=None):
    prompt = Prompt.of(EXAMPLE.question, think=True)
    return Request(prompt, limit, limit_is_auto=True, exits=ExitPlan(CUE, 12, EXAMPLE, rule))


def test_a_servers_exits_are_those_of_the_local_engine(thinker, server):
    served = server.stream(asked())
    (local,) = complete(thinker.local, [asked(200)])
    assert served.text == local.text
    assert served.finish_reason == "stop"
    assert served.prompt_tokens == local.prompt_tokens
    assert len(served.exits) == len(PARAGRAPHS)
    assert [one.at for one in served.exits[:-1]] == [one.at for one in local.exits[:-1]]
    assert served.exits[-1].last
    for theirs, ours in zip(served.exits, local.exits, strict=True):
        assert theirs.text == ours.text
        assert theirs.logprobs == pytest.approx(ours.logprobs, abs=0.02)
        assert theirs.prompt_tokens >= served.prompt_tokens + ours.at  # its own prompt at least


def test_a_thought_at_its_limit_has_a_last_exit(server):
    reply = server.stream(asked(limit=3))
    assert reply.cut_off
    assert [(one.at, one.last) for one in reply.exits] == [(3, True)]


def test_a_reply_without_exits_fits_a_context_below_the_automatic_limit(server):
    reply = server.stream(replace(asked(), exits=None, sampling_is_auto=True))
    assert reply.finish_reason == "stop"


def test_a_served_question_stops_where_its_trial_did_and_pays_the_same(server):
    config = configure()
    mode = replace(config.all_modes["long"], instruction="", limit=200, think=True, sampling_is_auto=False)
    runner = ModeRunner(server, config.prompts, 12, Sampling(temperature=0.3))
    asks = [(EXAMPLE, mode)]
    rule = StopsWhenNoGuess()
    trials = [reply.under(rule) for reply in replace(runner, records_exits=True).ask(asks)]
    served = replace(runner, stop_rules={"long": rule}).ask(asks)
    assert [reply.answer for reply in served] == ["3"]
    assert [len(reply.exits) for reply in served] == [2]
    for field in ("tokens", "prompt_tokens", "answer", "finish_reason"):
        assert [getattr(reply, field) for reply in served] == [getattr(reply, field) for reply in trials]


def test_what_is_shown_of_a_stopped_thought_begins_its_reply(server):
    shown = []
    reply = server.stream(asked(rule=StopsWhenNoGuess()), StreamHandle(show=shown.append))
    assert shown == [f"<think>\n{PARAGRAPHS[0]}"]
    assert reply.text == f"<think>\n{PARAGRAPHS[0]}\n\n{PARAGRAPHS[1]}\n</think>\n\n{CUE}3}}"


def test_every_token_that_a_server_bills_is_charged(thinker):
    respond, native = services.vllm_holding(thinker.model, thinker.chat.tokenizer, thinker.chat.end)
    bills = []

    def billing(path, body):
        answer = native(path, body)
        bills.append(answer.get("usage", {}))
        return answer

    with serving(respond, with_probes=True, native=billing) as server:
        generator = client("vllm", server.url)
        generator.stream(asked())
        bills.clear()  # of the test calls
        reply = generator.stream(asked()).paying_for_exits()
    assert reply.tokens == sum(bill.get("completion_tokens", 0) for bill in bills)
    assert reply.prompt_tokens == sum(bill.get("prompt_tokens", 0) for bill in bills)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on PATH")
def test_llama_cpp_reports_what_exits_send_again_as_cached(thinker):
    with llama_cpp(thinker) as url:
        exits = client("llama_cpp", url).stream(asked()).exits
    assert sum(one.cached_tokens for one in exits) > 0.7 * sum(one.prompt_tokens for one in exits)


@pytest.mark.parametrize("cached", [None, 90])
def test_ollamas_cached_tokens_count_where_it_reports_them(cached):
    sent = {"response": "So", "done_reason": "length", "eval_count": 1, "prompt_eval_count": 100}
    if cached:
        sent["prompt_eval_cached_count"] = cached
    with serving(pytest.fail, native=lambda *_: sent) as server:
        api = OllamaText(ServerClient(ServerSettings(base_url=server.url)), "m")
        piece = api.complete({"model": "m"}, Continuation("Hm", limit=1), threading.Event())
    assert piece.prompt_tokens == 100
    assert piece.cached_tokens == cached


def test_a_reply_with_recorded_exits_is_reused_without_them(server, tmp_path):
    (recorded,) = complete(CachedGenerator(tmp_path, lambda: server, False, server="model"), [asked()])
    stored = CachedGenerator(tmp_path, pytest.fail, False, server="model")
    assert complete(stored, [asked()]) == [recorded]
    assert complete(stored, [replace(asked(), exits=None)]) == [replace(recorded, exits=())]


def test_a_server_without_its_own_api_replies_whole_and_the_report_says_so():
    with serving(lambda _: completion("3", reasoning="So")) as server:
        generator = client("llama_cpp", server.url)
        reply = generator.stream(asked())
        assert "no exits" in generator.notes(asked(), reply)["exits"]
    assert reply.text == "<think>\nSo\n</think>\n\n3"


@pytest.mark.skipif(not shutil.which("ollama"), reason="needs ollama on PATH")
def test_a_second_ollama_create_is_noticed_if_it_changes_the_model(thinker, tmp_path):
    port = free_port()
    changed = []
    for temperature in (0.5, 0.5, 0.7):
        with ollama(thinker, port, temperature) as url:
            settings = ServerSettings(base_url=url, name="m")
            notice_weights(settings, tmp_path)
        changed.append(bool(later_weights(settings, tmp_path)))
    assert changed == [False, False, True]


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on PATH")
def test_llama_cpp_tells_of_its_weights(thinker, tmp_path):
    with llama_cpp(thinker) as url:
        notice_weights(ServerSettings(base_url=url, name="m"), tmp_path)
    assert list(tmp_path.glob("*.weights"))


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on PATH")
def test_llama_cpp_samples_as_the_gguf_file_says(thinker):
    with llama_cpp(thinker) as url:
        used = httpx.post(url.replace("/v1", "/completion"), json={"prompt": "What", "n_predict": 1}).json()
    settings = used["generation_settings"]
    assert [settings[name] for name in ("temperature", "top_k", "top_p", "min_p")] == [0.5, 0, 0.75, 0]
