"""Put a streamed chat completion together."""

from collections.abc import Iterable, Sequence
from typing import Any

from .base import Request
from .streaming import Cancelled, StreamHandle


def text_of(message: dict[str, Any], whole: bool = True) -> str:
    """A message with its reasoning, which servers send under one of two names, back in a think block."""
    text, thought = message.get("content") or "", message.get("reasoning_content") or message.get("reasoning")
    if not thought:
        return text
    return f"<think>\n{thought}" + (f"\n</think>\n\n{text}" if text or whole else "")


def assemble(chunks: Iterable[dict[str, Any]], handle: StreamHandle) -> dict[str, Any]:
    """The completion that the server would have sent at once."""
    message = dict.fromkeys(("content", "reasoning_content", "reasoning"), "")
    logprobs: list[Any] = []
    finish, usage = "abort", None  # unless the stream says how it ended
    for chunk in chunks:
        if handle.gone.is_set():
            raise Cancelled
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            for name in message:
                message[name] += (choice.get("delta") or {}).get(name) or ""
            logprobs += (choice.get("logprobs") or {}).get("content") or ()
            finish = choice.get("finish_reason") or finish
        if handle.show:
            handle.show(text_of(message, whole=False))
    choice = {"message": message, "finish_reason": finish, "logprobs": {"content": logprobs}}
    return {"choices": [choice], "usage": usage}


def split_thought(text: str) -> tuple[str, str]:
    thought, closed, rest = text.rpartition("</think>")
    if not closed and text.lstrip().startswith("<think>"):
        thought, rest = text, ""
    return thought.replace("<think>", "", 1).strip(), rest


def is_routed_on(request: Request) -> bool:
    """Whether a router may read the reply's log-probabilities. Few servers give them for a reply that thinks."""
    return not request.prompt.think and not request.prompt.begun


def are_placeholders(logprobs: Sequence[float]) -> bool:
    return bool(logprobs) and all(value == 0 or value <= -9999 for value in logprobs)
