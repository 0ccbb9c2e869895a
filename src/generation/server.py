"""Generation through an OpenAI-compatible server: vLLM, llama.cpp, Ollama or a hosted API."""

import io
import os
import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from ..data.images import ImageRef
from ..data.prompts import Prompt
from ..data.trials import Reply
from ..errors import InputError
from .base import Request
from .completions import assemble, text_of
from .server_settings import ServerSettings
from .streaming import StreamHandle

# Parameters that some servers need and others refuse, in the order in which we give them up.
_OPTIONAL = ("chat_template_kwargs", "repetition_penalty", "repeat_penalty", "seed", "logprobs", "top_logprobs")
_LIMITS = ("max_tokens", "max_completion_tokens")
_TOO_LONG = re.compile(r"context|too large", re.IGNORECASE)
_IMAGE_TOKENS = 50_000  # allowed for an image: small hosted models bill tens of thousands
_TEMPLATE_TOKENS = 128  # allowed for a chat template, in the bound on a prompt's cost


class TooLong(InputError):
    """The server's context cannot hold the request."""


class ServerGenerator:
    """`section` is where these settings stand in the config, for messages."""

    def __init__(self, model: str, settings: ServerSettings, need_logprobs: bool, section: str = "model") -> None:
        import openai

        self._section = section
        self._model, self._settings, self._need_logprobs = model, settings, need_logprobs
        # Always pass a key, or the client would send OPENAI_API_KEY to whatever server this is.
        self._key = os.environ.get(settings.api_key_env, "").strip() or "no-key-given"
        self._client = openai.OpenAI(
            base_url=settings.base_url, api_key=self._key, max_retries=settings.max_retries, timeout=settings.timeout
        )
        self._refused: set[str] = set()
        self._spent = 0
        self._width = 1  # the first request goes alone, to learn what the server accepts

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        waiting = deque(enumerate(requests))
        flying: dict[Future[Reply], tuple[int, int]] = {}  # each call's index, and the most that it can cost
        failure: BaseException | None = None
        with ThreadPoolExecutor(self._settings.concurrency) as pool:
            while flying or (waiting and not failure):
                while waiting and not failure and len(flying) < self._width:
                    most = most_prompt_tokens(waiting[0][1].prompt) + waiting[0][1].max_tokens
                    if self._spent + most + sum(cost for _, cost in flying.values()) > (
                        self._settings.max_spend or 1e99
                    ):
                        failure = None if flying else self._over_budget(len(waiting))
                        break
                    index, request = waiting.popleft()
                    flying[pool.submit(self.stream, request)] = (index, most)
                try:
                    finished = wait(flying, return_when=FIRST_COMPLETED).done
                except KeyboardInterrupt as interrupt:
                    if failure:
                        raise
                    failure = interrupt
                    continue
                for future in finished:  # after a failure too: replies under way are paid for
                    index, most = flying.pop(future)
                    if error := future.exception():
                        failure = failure or error
                        continue
                    reply = future.result()
                    self._spent += most if reply.prompt_tokens is None else reply.prompt_tokens + reply.tokens
                    self._width = self._settings.concurrency
                    yield index, reply
        if failure:
            raise failure

    def _over_budget(self, left: int) -> InputError:
        return InputError(
            f"Stopped at {self._spent} tokens with {left} requests of this mode to go: the next could pass "
            f"{self._section}.max_spend={self._settings.max_spend}. Replies so far are kept; run again, or raise it."
        )

    def sole_model(self) -> str:
        """The name of the one model that the server holds."""
        import openai

        try:
            names = [model.id for model in self._client.models.list()]
        except (openai.OpenAIError, AttributeError, TypeError) as error:
            raise self._failure(f"lists no models ({error})", "Check --base-url, or give --upstream-model") from None
        if len(names) != 1:
            raise self._failure(f"holds {names}", "Name the bundle's model with --upstream-model")
        return names[0]

    def stream(self, request: Request, handle: StreamHandle | None = None) -> Reply:
        """With a watcher a reasoned reply is streamed, and closing the stream stops the server's work.

        One that a router reads is not: llama.cpp's stream leaves out the end token's log-probability.
        """
        import openai

        messages: list[Any] = request.prompt.as_chat(request.prompt.image and _image_part(request.prompt.image))
        if request.prompt.cue:  # not every server can continue a reply, so the cue is a turn of its own
            messages += [
                {"role": "assistant", "content": request.prompt.begun},
                {"role": "user", "content": f"{request.prompt.cue} (complete this, and add nothing)"},
            ]
        while True:
            body = self._parameters(request)
            try:
                if handle and request.prompt.think:
                    with self._client.chat.completions.create(
                        model=self._model,
                        messages=messages,
                        extra_body=body,
                        stream=True,
                        stream_options={"include_usage": True},
                    ) as chunks:
                        return self._reply(assemble((c.to_dict(warnings=False) for c in chunks), handle), request)
                raw = self._client.chat.completions.with_raw_response.create(
                    model=self._model, messages=messages, extra_body=body
                )
                return self._reply(raw.http_response.json(), request)
            except openai.APIStatusError as error:
                if not (error.status_code in (400, 422) and self._give_up_one(body, error.message)):
                    too_long = error.status_code in (400, 413) and bool(_TOO_LONG.search(error.message))
                    failure = self._failure(
                        f"answered {error.message}", self._advice(error.status_code, too_long, request)
                    )
                    raise (TooLong(*failure.args) if too_long else failure) from None
            except openai.APIConnectionError as error:
                advice = "Check model.base_url and model.timeout; replies so far are kept"
                raise self._failure(f"did not answer ({error.message})", advice) from None
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise self._failure(f"sent no chat completion ({error!r})", "Check model.base_url") from None

    def _advice(self, status: int, too_long: bool, request: Request) -> str:
        if too_long:
            longest = "limits.long" if self._section == "model" else "teacher.max_tokens"
            return f"Lower {longest}, or limits.prompt to leave out prompts like {request.prompt.texts[-1][:40]!r}"
        remedies = {401: f"Put its key in {self._settings.api_key_env}", 404: "Check model.name and model.base_url"}
        return remedies.get(status, "Replies so far are kept; the same command continues")

    def _parameters(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = dict.fromkeys(_LIMITS, request.max_tokens) | {
            "temperature": request.sampling.temperature,
            "logprobs": True,
            "top_logprobs": 1,
            "chat_template_kwargs": {"enable_thinking": request.prompt.think},
            "repetition_penalty": 1.0,  # vLLM and llama.cpp may default to a penalty, under these two names
            "repeat_penalty": 1.0,
        }
        if request.sampling.temperature:
            body |= {"seed": request.seed, "top_p": 1.0} | request.sampling.model_dump(exclude_none=True)
        return {name: value for name, value in body.items() if name not in self._refused}

    def _give_up_one(self, sent: dict[str, Any], complaint: str) -> bool:
        """Stop sending a parameter that the server names in its refusal. One of the two limits always stays."""
        too_long = _TOO_LONG.search(complaint)
        for name in (*_OPTIONAL, *(_LIMITS if sent.keys() >= set(_LIMITS) and not too_long else ())):
            if name in sent and re.search(rf"(?<!Use ')\b{name}\b", complaint):
                if name == "logprobs" and self._need_logprobs:
                    raise self._no_logprobs()
                self._refused |= {name, "top_logprobs"} if name == "logprobs" else {name}
                return True
        return False

    def _reply(self, completion: dict[str, Any], request: Request) -> Reply:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        text, finish = text_of(choice["message"]), choice.get("finish_reason")
        entries = list((choice.get("logprobs") or {}).get("content") or ())
        tokens = usage.get("completion_tokens") or len(entries)
        if text and not entries and self._need_logprobs:
            raise self._no_logprobs()
        if finish in ("error", "abort") or (text and not tokens):
            raise self._failure("gave a reply up, or sent no token counts", "Check its log; replies so far are kept")
        if tokens > request.max_tokens + 1:  # some count the end token on top
            raise self._failure(f"ignored the limit of {request.max_tokens} tokens", "Update it, or use another")
        if finish == "content_filter" or (not finish and tokens >= request.max_tokens):
            finish = "length"
        ended = finish != "length" and entries and _is_end_token(entries[-1]["token"], text)
        end = float(entries.pop()["logprob"]) if ended else None
        logprobs = [float(entry["logprob"]) for entry in entries] if entries or not text else None
        return Reply(tokens, text, logprobs, end, usage.get("prompt_tokens"), finish or "stop")

    def _no_logprobs(self) -> InputError:
        return self._failure(
            "gives no log-probabilities, which routers and signatures read",
            "Use one that does (vLLM, llama.cpp), or compare the modes alone with router=none 'modes=[short,long]'",
        )

    def _failure(self, problem: str, remedy: str) -> InputError:
        problem = problem.replace(self._key, "***")[:400]  # servers echo a wrong key
        remedy = re.sub(r"\bmodel(?=\.\w)", self._section, remedy)
        return InputError(f"The server at {self._settings.base_url} {problem}. {remedy}.")


def _image_part(picture: ImageRef) -> dict[str, Any]:
    """The pixels that a local model would get, without the file's name or metadata."""
    image = picture.load()
    image.info.clear()
    image.save(png := io.BytesIO(), "PNG")
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"}}


def most_prompt_tokens(prompt: Prompt) -> int:
    """No tokenizer makes more tokens than bytes."""
    text = sum(len(text.encode()) + 8 for text in (*prompt.texts, prompt.begun, prompt.cue))
    return text + _TEMPLATE_TOKENS + _IMAGE_TOKENS * bool(prompt.image)


def _is_end_token(token: str, text: str) -> bool:
    """llama.cpp lists the end token as "", vLLM by its name, and others not at all."""
    return not token or (bool(re.fullmatch(r"<.+>", token)) and not text.endswith(token))
