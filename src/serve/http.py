"""`cotwise serve`: an OpenAI-compatible chat endpoint that routes each request."""

import asyncio
import json
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..data.modes import Mode
from ..data.trials import Reply
from ..errors import InputError
from ..generation import base
from ..generation.server import ServerGenerator, TooLong
from ..generation.streaming import Cancelled, Engine, StreamHandle, StreamingGenerator
from ..settings import explain
from .guard import Guard, error_body, is_loopback, refusal
from .protocol import ChatRequest, Completion
from .reasoner import Answer, Reasoner

KEY_VARIABLE = "COTWISE_SERVE_KEY"
_TEXT_BYTES, _IMAGE_BYTES = 1 << 20, 20 << 20
_BODY_SECONDS = 60
_LEFT = HTTPException(499, "The client has left.")
Event = str | Answer | HTTPException  # the reply so far, or how it ended


@dataclass(frozen=True)
class _Caller:
    """One client's generator."""

    live: StreamingGenerator
    handle: StreamHandle
    max_tokens: int | None = None

    def generate(self, requests: Sequence[base.Request]) -> Iterator[tuple[int, Reply]]:
        for index, request in enumerate(requests):
            request = replace(request, max_tokens=min(request.max_tokens, self.max_tokens or request.max_tokens))
            continues = bool(request.prompt.cue)  # its text is only a part of the reply
            yield index, self.live.stream(request, StreamHandle(self.handle.gone) if continues else self.handle)

    def for_mode(self, mode: Mode, is_final: bool) -> "_Caller":
        """A reply that the router reads is never cut, as that would change the route. Only a reasoned one is shown."""
        unseen = StreamHandle(self.handle.gone)
        if not is_final:
            return _Caller(self.live, unseen)
        return self if mode.reasons else replace(self, handle=unseen)


def create_app(reasoner: Reasoner, name: str, key: str | None = None, queue: int = 256) -> FastAPI:
    generator: Any = reasoner.generator
    live: StreamingGenerator = generator if isinstance(generator, ServerGenerator) else Engine(generator)
    # An upstream server's reply is streamed for any client, as closing the stream is what stops its work.
    show_nobody = (lambda _: None) if live is generator else None
    most_bytes = _IMAGE_BYTES if reasoner.sees else _TEXT_BYTES
    workers = ThreadPoolExecutor(queue)
    app = FastAPI(title="cotwise", openapi_url=None)
    app.add_middleware(Guard, key, queue, most_bytes)
    app.add_exception_handler(HTTPException, lambda _, error: refusal(error.status_code, error.detail))

    def work(chat: ChatRequest, handle: StreamHandle) -> Answer | HTTPException:
        try:
            example = reasoner.examples([("Cannot answer", chat.row())], "The request")[0]
            if example.shown is not None:
                raise InputError("The messages exceed the model's context length. Shorten them.")
        except InputError as error:
            return HTTPException(400, str(error))
        try:
            caller = _Caller(live, handle, chat.max_completion_tokens or chat.max_tokens)
            return chat.stopped(reasoner.route([example], chat.mode, caller.for_mode)[0])
        except Cancelled:
            return _LEFT
        except TooLong:
            return HTTPException(400, "The messages and the reply exceed the model's context length. Shorten them.")
        except Exception as error:  # the log may name the upstream server; the client is not told
            logging.getLogger("uvicorn.error").error("%s", error, exc_info=not isinstance(error, InputError))
            return HTTPException(502 if live is generator else 500, "Generation failed; the server's log says why.")

    @app.get("/health")
    async def health() -> Any:
        return {"status": "ok"}

    @app.get("/v1/models")
    async def models() -> Any:
        return {"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": "cotwise"}]}

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        chat, loop, events = await _read(request, most_bytes), asyncio.get_running_loop(), asyncio.Queue[Event]()

        def tell(event: Event) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        handle = StreamHandle(show=(lambda text: tell(chat.settled(text))) if chat.stream else show_nobody)
        leaving = asyncio.ensure_future(request.receive())  # after the body, only a disconnection can come
        leaving.add_done_callback(lambda _: handle.gone.set())
        leaving.add_done_callback(lambda _: events.put_nowait(_LEFT))  # its place is free, even if the model stalls
        job = workers.submit(work, chat, handle)
        job.add_done_callback(lambda _: tell(HTTPException(500, "Failed.") if job.exception() else job.result()))
        first = await events.get()  # so that a refusal still has its status
        if isinstance(first, HTTPException) or (isinstance(first, Answer) and not chat.stream):
            leaving.cancel()
            if isinstance(first, HTTPException):
                return refusal(first.status_code, first.detail)
            return JSONResponse(Completion(name).whole(first))
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return StreamingResponse(_stream(Completion(name), first, events, with_usage), media_type="text/event-stream")

    return app


async def _read(request: Request, most_bytes: int) -> ChatRequest:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > most_bytes:
                    raise HTTPException(413, f"The request is larger than {most_bytes:,} bytes.")
        return ChatRequest.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(400, f"{explain(error)}.") from None
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive whole.") from None


async def _stream(
    completion: Completion, event: Event, events: asyncio.Queue[Event], with_usage: bool
) -> AsyncIterator[str]:
    def line(body: dict[str, Any]) -> str:
        return f"data: {json.dumps(body)}\n\n"

    yield line(completion.chunk({"role": "assistant", "content": ""}))
    sent = ""
    while not isinstance(event, HTTPException):
        text = event.text if isinstance(event, Answer) else event
        if len(text) > len(sent) and text.startswith(sent):
            yield line(completion.chunk({"content": text[len(sent) :]}))
            sent = text
        if isinstance(event, Answer):
            yield line(completion.chunk({}, event))
            if with_usage:
                yield line(completion.usage_chunk(event))
            yield "data: [DONE]\n\n"
            return
        event = await events.get()
    yield line(error_body(event.status_code, event.detail))


def listen(host: str, port: int) -> tuple[socket.socket, str | None]:
    """The bound socket and the key that clients need. This comes before the weights are loaded."""
    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    if not key and not is_loopback(host):
        raise InputError(f"--host {host} lets other machines in. Set {KEY_VARIABLE} to the key that they must send.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET), key
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error}. Choose another --port or --host.") from None


def serve(app: FastAPI, bound: socket.socket) -> None:
    host, port = bound.getsockname()[:2]
    print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/v1", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([bound])
