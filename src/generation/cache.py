"""Replies kept on disk as they finish, so that no request is paid for twice."""

import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from ..data.trials import Reply
from ..storage import digest
from .base import Generator, Request

FORMAT = 1


class CachedGenerator:
    """Answers from `folder`, which belongs to one model, and starts that model only for what is missing.

    Every process appends to a file of its own, so ranks and runs can share the folder without locks.
    """

    def __init__(
        self, folder: Path, start: Callable[[], Generator], progress: bool = True, need_logprobs: bool = False
    ) -> None:
        self._folder, self._start, self._progress, self._need_logprobs = folder, start, progress, need_logprobs
        self.label = "replies"  # of the progress bar
        self._file = folder / f"{uuid.uuid4().hex}.log"

    @cached_property
    def _generator(self) -> Generator:
        return self._start()

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        wanted: defaultdict[str, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            wanted[digest(FORMAT, request)].append(index)
        for key, reply in self._stored(wanted):
            yield from ((index, reply) for index in wanted.pop(key))
        if not wanted:
            return
        keys = list(wanted)
        replies = self._generator.generate([requests[wanted[key][0]] for key in keys])
        self._folder.mkdir(parents=True, exist_ok=True)
        done = len(requests) - len(keys)
        bar = tqdm(replies, self.label, len(requests), initial=done, unit="reply", disable=not self._progress)
        with self._file.open("a", encoding="utf-8") as file:
            for position, reply in bar:
                print(keys[position], json.dumps(reply.to_dict()), file=file, flush=True)
                yield from ((index, reply) for index in wanted[keys[position]])

    def _stored(self, wanted: dict[str, list[int]]) -> Iterator[tuple[str, Reply]]:
        for path in sorted(self._folder.glob("*.log")):
            with path.open(encoding="utf-8") as file:
                for line in file:
                    key, _, body = line.partition(" ")
                    if key in wanted:
                        with suppress(json.JSONDecodeError):  # a kill can tear the last line
                            reply = Reply(**json.loads(body))
                            if reply.logprobs is not None or not self._need_logprobs:
                                yield key, reply
