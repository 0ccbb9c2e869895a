"""Replies kept on disk as they finish, so that no request is paid for twice."""

import json
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from tqdm import tqdm

from ..data.trials import Reply
from ..storage import digest
from .base import Generator, Request

FORMAT = 1


def _key(request: Request) -> str:
    form = to_jsonable_python(request, exclude={"prompt"} if request.parameters else {"prompt", "parameters"})
    return digest(FORMAT, form | {"prompt": request.prompt.hashed_form()})


class CachedGenerator:
    """Answers from `folder`, which belongs to one model, and starts that model only for what is missing.

    Every process appends to a file of its own, so ranks and runs can share the folder without locks.
    """

    def __init__(
        self, folder: Path, start: Callable[[], Generator], progress: bool = True, need_logprobs: bool = False
    ) -> None:
        self._folder, self._start, self._progress, self._need_logprobs = folder, start, progress, need_logprobs
        self._label, self._expected, self._done = "replies", 0, 0
        self._bar: Any = None
        self._file = folder / f"{uuid.uuid4().hex}.log"
        self._read: Counter[Path] = Counter()  # bytes
        self._places: defaultdict[str, list[tuple[Path, int]]] = defaultdict(list)

    @cached_property
    def _generator(self) -> Generator:
        return self._start()

    def expect(self, label: str, count: int = 0) -> None:
        """One progress bar for the next `count` replies, however many calls bring them."""
        self._label, self._expected, self._done = label, count, 0

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        wanted: defaultdict[str, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            wanted[_key(request)].append(index)
        for key, reply in self._stored(wanted):
            yield from ((index, reply) for index in wanted.pop(key))
        self._expected = max(self._expected, self._done + len(requests))
        self._advance(len(requests) - len(wanted))
        if not wanted:
            return
        keys = list(wanted)
        replies = self._generator.generate([requests[wanted[key][0]] for key in keys])
        self._folder.mkdir(parents=True, exist_ok=True)
        if self._bar is None and self._progress:
            self._bar = tqdm(desc=self._label, total=self._expected, initial=self._done, unit="reply")
        with self._file.open("a", encoding="utf-8") as file:
            for position, reply in replies:
                print(keys[position], json.dumps(reply.to_dict()), file=file, flush=True)
                self._advance(1)
                yield from ((index, reply) for index in wanted[keys[position]])

    def _advance(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
            if self._done >= self._expected:
                self._bar.close()
                self._bar = None

    def _stored(self, wanted: dict[str, list[int]]) -> Iterator[tuple[str, Reply]]:
        self._index()
        places = sorted((*place, key) for key in wanted for place in self._places.get(key, ()))
        for path, lines in groupby(places, key=itemgetter(0)):
            with path.open("rb") as file:
                for _, offset, key in lines:
                    file.seek(offset)
                    with suppress(ValueError):  # a full disk can tear a line
                        reply = Reply(**json.loads(file.readline().partition(b" ")[2]))
                        if key in wanted and (reply.logprobs is not None or not self._need_logprobs):
                            yield key, reply

    def _index(self) -> None:
        """Note where each key's replies lie, reading only what is new. A line that a kill tore has no end."""
        for path in self._folder.glob("*.log"):
            with path.open("rb") as file:
                file.seek(self._read[path])
                for line in takewhile(lambda line: line.endswith(b"\n"), file):
                    self._places[line.partition(b" ")[0].decode("latin-1")].append((path, self._read[path]))
                    self._read[path] += len(line)
