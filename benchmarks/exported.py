"""Does the export of a `think_less` run think as briefly in another engine?

python benchmarks/exported.py RUN UNTRAINED --transformers EXPORT
python benchmarks/exported.py RUN UNTRAINED --url URL    # llama-server, Ollama or vLLM, with the export loaded

UNTRAINED is a `cotwise eval` run of the base model on the same test questions.
Each question is sent bare, as a plain client would send it, and sampled as the export says.
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os.path import commonprefix
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openai
from scipy.stats import bootstrap
from tqdm import tqdm

from cotwise.data.modes import LONG
from cotwise.data.splits.trials_file import read_trials
from cotwise.grading.answers import grade
from cotwise.serve.bundle import read_manifest

Messages = list[Any]
TOKENS_A_ROUND = 16  # `generate` computes a finished row to the end of its call


class Written(NamedTuple):
    question: int
    text: str
    tokens: int


def from_transformers(folder: Path, chats: Sequence[Messages], limit: int) -> Iterator[Written]:
    """Generate on a CPU, in float32 from 16-bit weights. The prompts' common start is read once."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    os.environ["TRANSFORMERS_SDPA_FORCE_GQA"] = "1"  # or a padded batch copies its keys for each head
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, torch.float16, inplace=True)
    prompts = [tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]
    common = torch.tensor([commonprefix([prompt[:-1] for prompt in prompts])])
    with torch.no_grad():
        cache = model(common, use_cache=True, logits_to_keep=1).past_key_values
    cache.batch_repeat_interleave(len(chats))
    rest = tokenizer.pad({"input_ids": [prompt[common.shape[1] :] for prompt in prompts]}, return_tensors="pt")
    ids = torch.hstack([common.expand(len(chats), -1), rest["input_ids"]])
    mask = torch.nn.functional.pad(rest["attention_mask"], (common.shape[1], 0), value=1)
    start = ids.shape[1]
    questions = torch.arange(len(chats))
    torch.manual_seed(0)
    while len(questions):
        room = min(TOKENS_A_ROUND, start + limit - ids.shape[1])
        ids = model.generate(ids, attention_mask=mask, cache=cache, use_cache=True, max_new_tokens=room)
        ends = ids[:, start:] == tokenizer.eos_token_id
        done = ends.any(1) | (ids.shape[1] == start + limit)
        for row in done.nonzero().flatten().tolist():
            reply = ids[row, start:][ends[row].cumsum(0) == 0]
            yield Written(int(questions[row]), tokenizer.decode(reply), len(reply) + int(ends[row].any()))
        mask = torch.nn.functional.pad(mask, (0, ids.shape[1] - mask.shape[1]), value=1)
        ids, mask, questions = ids[~done], mask[~done], questions[~done]
        if done.any():
            cache.batch_select_indices(~done)


def from_server(url: str, chats: Sequence[Messages], limit: int, rows: int) -> Iterator[Written]:
    client = openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=None)
    name = client.models.list().data[0].id

    def ask(question: int) -> Written:
        reply = client.chat.completions.create(model=name, messages=chats[question], max_tokens=limit, seed=question)
        return Written(question, reply.choices[0].message.content or "", reply.usage.completion_tokens)

    with ThreadPoolExecutor(rows) as pool:
        yield from pool.map(ask, range(len(chats)))


def saving(tokens: Any, untrained: Any) -> Any:
    return 1 - np.mean(tokens) / np.mean(untrained)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("untrained", type=Path)
    engine = parser.add_mutually_exclusive_group(required=True)
    engine.add_argument("--transformers", type=Path)
    engine.add_argument("--url")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--rows", type=int, default=8, help="requests that a server gets at once")
    arguments = parser.parse_args()
    trials = [trial for trial in read_trials(arguments.run / "trials.jsonl") if trial.split == "test"]
    trials = trials[: arguments.questions]
    untrained = {trial.question: trial.replies[LONG] for trial in read_trials(arguments.untrained / "trials.jsonl")}
    before = [untrained[trial.question].tokens for trial in trials]
    limit = read_manifest(arguments.run / "bundle").modes[LONG].limit

    def show(name: str, tokens: list[int], right: int) -> None:
        low, high = bootstrap((tokens, before), saving, paired=True, method="percentile", rng=0).confidence_interval
        print(
            f"{name}: {np.mean(tokens):.1f} tokens, {saving(tokens, before):.1%} [{low:.1%}, {high:.1%}] fewer. "
            f"{right} of {len(trials)} are right, and {sum(count >= limit for count in tokens)} reach the limit."
        )

    show("Untrained", before, sum(bool(untrained[trial.question].correct) for trial in trials))
    own = [trial.replies[LONG] for trial in trials]
    show("In the run", [reply.tokens for reply in own], sum(bool(reply.correct) for reply in own))
    chats = [[{"role": "user", "content": trial.question}] for trial in trials]
    if arguments.url:
        replies = from_server(arguments.url, chats, limit, arguments.rows)
    else:
        replies = from_transformers(arguments.transformers, chats, limit)
    written = sorted(tqdm(replies, total=len(chats), unit="reply"))
    right = sum(grade(reply.text, trial.gold, trial.kind) for reply, trial in zip(written, trials, strict=True))
    show("Exported", [reply.tokens for reply in written], right)


if __name__ == "__main__":
    main()
