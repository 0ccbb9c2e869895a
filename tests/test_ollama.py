"""A real Ollama, with SmolLM2-135M-Instruct imported from a folder. Nothing is pulled, and its cloud is off."""

import os
import shutil
import subprocess

import pytest
from conftest import report_of
from huggingface_hub import hf_hub_download
from real_servers import NAME, QUESTIONS, free_port, started
from tiny import write_jsonl

from cotwise.data.example import Message
from cotwise.data.prompts import Prompt
from cotwise.data.trials import read_trials
from cotwise.generation.base import Request, Sampling, complete
from cotwise.generation.server import ServerGenerator, ServerSettings, TooLong
from cotwise.models.reference import find_model

FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
# SmolLM2's chat template, which leaves a last message of the assistant's open.
MODELFILE = '''FROM ./model
SYSTEM """You are a helpful AI assistant named SmolLM, trained by Hugging Face"""
TEMPLATE """{{- range $i, $_ := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if not $last }}<|im_end|>
{{ else if ne .Role "assistant" }}<|im_end|>
<|im_start|>assistant
{{ end }}{{ end }}"""
PARAMETER repeat_penalty 1
PARAMETER num_ctx 128
PARAMETER num_thread 1
'''


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not shutil.which("ollama"):
        pytest.skip("needs ollama on PATH")
    folder, host = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    (folder / "model").mkdir()
    for name in FILES:
        shutil.copy(hf_hub_download(NAME, name), folder / "model" / name)
    (folder / "Modelfile").write_text(MODELFILE)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    env |= {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    with started(["ollama", "serve"], f"http://{host}/api/version", folder / "server.log", env):
        subprocess.run(["ollama", "create", "smollm2"], cwd=folder, env=env, check=True, capture_output=True)
        yield f"http://{host}/v1"
    shutil.rmtree(folder)


def client(url, **settings):
    return ServerGenerator("smollm2", ServerSettings(base_url=url, **settings), True)


def test_eval_runs_against_it(url, run, tmp_path):
    data = write_jsonl(tmp_path / "q.jsonl", QUESTIONS)
    server = ["model=ollama", "model.name=smollm2", f"model.base_url={url}"]
    limits = ["window=4", "limits.short=8", "limits.long=12"]
    folder = run(*server, f"data.test={data}", *limits, "finetune.method=none", "router=quantile")
    trials = read_trials(folder / "trials.jsonl")
    assert {"short", "long"} <= report_of(folder)["overall"]["policies"].keys()
    assert len(trials) == len(QUESTIONS)
    for trial in trials:
        assert len(trial.replies["probe"].logprobs) == 4
        assert -8 < sum(trial.replies["probe"].logprobs) < 0
        assert trial.replies["short"].text


def test_it_continues_a_begun_reply_from_the_prompt_that_a_local_model_gets(url):
    prompt = Prompt.of("What is 2+2?", cue="Answer:")
    (reply,) = complete(client(url, prefill={}), [Request(prompt, 8)])
    assert reply.text.startswith(" 4")
    assert reply.prompt_tokens == len(find_model(NAME).chat().prompt(prompt))


LONG_TEXT = "The cat sat on a mat. " * 20


@pytest.mark.parametrize("texts", [[LONG_TEXT], [LONG_TEXT, "Yes.", "Who sat?"]], ids=["cut", "left out"])
def test_a_prompt_that_it_shortens_in_silence_is_an_error(url, texts):
    messages = tuple(Message(("user", "assistant")[index % 2], text) for index, text in enumerate(texts))
    with pytest.raises(TooLong, match="OLLAMA_CONTEXT_LENGTH"):
        client(url).stream(Request(Prompt(messages), 2))


def test_earlier_messages_that_fit_pass_and_its_own_top_k_is_noted(url):
    prompt = Prompt((Message("user", "The cat sat."), Message("assistant", "Yes."), Message("user", "Who sat?")))
    generator, greedy, sampled = client(url), Request(prompt, 2), Request(prompt, 2, Sampling(temperature=1))
    assert generator.notes(greedy, generator.stream(greedy)) == {}
    assert generator.notes(sampled, generator.stream(sampled))["decoding"].endswith("file: PARAMETER top_k 0.")
