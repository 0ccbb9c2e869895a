"""Generation for many threads at once, each of which watches its own reply grow."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from ..data.trials import Reply
from .base import Request

if TYPE_CHECKING:
    from .decoding import Batch, Row
    from .local import LocalGenerator


class Cancelled(Exception):
    """Nobody waits for this reply any more."""


@dataclass(frozen=True)
class StreamHandle:
    gone: threading.Event = field(default_factory=threading.Event)  # set it, and generation stops
    show: Callable[[str], None] | None = None  # is given the reply so far, whenever it has grown


class StreamingGenerator(Protocol):
    def stream(self, request: Request, handle: StreamHandle) -> Reply:
        """Raises `Cancelled` once the handle is gone."""
        ...


@dataclass
class _Job:
    handle: StreamHandle
    moved: threading.Event = field(default_factory=threading.Event)
    ended: bool = False
    error: Exception | None = None


class Engine:
    """One thread runs the model. A request joins the running batch at its next step."""

    def __init__(self, generator: "LocalGenerator") -> None:
        self._generator = generator
        self._jobs: dict[Row, _Job] = {}
        self._arrived: deque[Row] = deque()
        self._work = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def stream(self, request: Request, handle: StreamHandle) -> Reply:
        row, job = self._generator.row(request), _Job(handle)
        if row.limit:
            self._jobs[row] = job
            self._arrived.append(row)
            self._work.set()
        while row.limit and not job.ended:
            job.moved.wait()
            job.moved.clear()
            if handle.show and not job.ended:
                handle.show(self._generator.chat.text(row.ids[:]))
        if job.error or handle.gone.is_set():
            raise job.error or Cancelled
        return self._generator.reply(row)

    def _run(self) -> None:
        batch: Batch | None = None
        waiting: deque[Row] = deque()
        while batch or waiting or self._work.wait():
            self._work.clear()
            while self._arrived:
                waiting.append(self._arrived.popleft())
            for row in [row for row in waiting if self._unwanted(row)]:
                waiting.remove(row)
                self._end(row)
            queued, left = list(waiting), list["Row"]()
            try:
                batch = self._generator.admit(batch, waiting)
            except Exception as error:  # the newcomers fail, and the running rows go on
                self._fail(queued[: len(queued) - len(waiting)], error)
            held = list(batch.rows) if batch else []
            try:
                batch, left = self._generator.advance(batch, self._unwanted)
            except Exception as error:
                batch = None
                self._fail(held, error)
            for row in left:
                self._end(row)
            for row in batch.rows if batch else ():
                if (job := self._jobs[row]).handle.show:
                    job.moved.set()

    def _unwanted(self, row: "Row") -> bool:
        return self._jobs[row].handle.gone.is_set()

    def _fail(self, rows: "list[Row]", error: Exception) -> None:
        for row in rows:
            self._end(row, error)

    def _end(self, row: "Row", error: Exception | None = None) -> None:
        job = self._jobs.pop(row)
        job.error, job.ended = error, True
        job.moved.set()
