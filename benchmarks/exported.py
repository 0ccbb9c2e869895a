"""Does the export of a `think_less` run think as briefly in another engine?

python benchmarks/exported.py RUN --transformers EXPORT   # in float32
python benchmarks/exported.py RUN --url URL               # llama-server, Ollama or vLLM, with the export loaded

Each test question is sent bare, as a plain client would send it, and sampled as the export says.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import openai

from cotwise.data.modes import LONG
from cotwise.data.splits.trials_file import read_trials
from cotwise.grading.answers import grade
from cotwise.serve.bundle import read_manifest

Messages = list[Any]


class Written(NamedTuple):
    text: str
    tokens: int


def from_transformers(folder: Path, chats: Sequence[Messages], limit: int, rows: int) -> list[Written]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, ContinuousBatchingConfig

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.generation_config.max_new_tokens = limit
    prompts = [tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]
    batching = ContinuousBatchingConfig(
        page_size=64, num_blocks=8 * rows, max_batch_tokens=256, max_requests_per_batch=rows, seed=0
    )
    replies = model.generate_batch(prompts, continuous_batching_config=batching).values()  # in the prompts' order
    tokens = [reply.generated_tokens for reply in replies]
    return [Written(tokenizer.decode(ids).removesuffix(tokenizer.eos_token), len(ids)) for ids in tokens]


def from_server(url: str, chats: Sequence[Messages], limit: int, rows: int) -> list[Written]:
    client = openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=None)
    name = client.models.list().data[0].id

    def ask(chat: Messages) -> Written:
        reply = client.chat.completions.create(model=name, messages=chat, max_tokens=limit, seed=0)
        return Written(reply.choices[0].message.content or "", reply.usage.completion_tokens)

    with ThreadPoolExecutor(rows) as pool:
        return list(pool.map(ask, chats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    engine = parser.add_mutually_exclusive_group(required=True)
    engine.add_argument("--transformers", type=Path)
    engine.add_argument("--url")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--rows", type=int, default=16, help="replies that are written at once")
    arguments = parser.parse_args()
    trials = [trial for trial in read_trials(arguments.run / "trials.jsonl") if trial.split == "test"]
    trials = trials[: arguments.questions]
    own = [trial.replies[LONG] for trial in trials]
    print(f"In the run: {fmean(r.tokens for r in own):.1f} tokens, {sum(bool(r.correct) for r in own)} right")
    limit = read_manifest(arguments.run / "bundle").modes[LONG].limit
    chats = [[{"role": "user", "content": trial.question}] for trial in trials]
    if arguments.url:
        written = from_server(arguments.url, chats, limit, arguments.rows)
    else:
        written = from_transformers(arguments.transformers, chats, limit, arguments.rows)
    right = sum(grade(reply.text, trial.gold, trial.kind) for reply, trial in zip(written, trials, strict=True))
    cut_off = sum(reply.tokens >= limit for reply in written)
    print(f"Exported: {fmean(r.tokens for r in written):.1f} tokens, {right} right of {len(trials)}, {cut_off} cut off")


if __name__ == "__main__":
    main()
