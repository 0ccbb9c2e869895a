"""Content hashes, and writes that a kill cannot leave half done."""

import hashlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

# Raise a stage's version when its code would give another result.
STAGE_VERSIONS = {"finetune": 2, "topics": 2, "csbert": 1, "likelihood": 1}


class Cache(Protocol):
    """What a stage needs of the pipeline's cache."""

    def run(self, name: str, key: object, work: Callable[[Path], None], alone: bool = False) -> Path:
        """The folder that `work` filled, now or for an earlier run with the same `key`."""
        ...


def digest(*parts: object) -> str:
    """A hash of plain values, dataclasses and settings that is the same on every machine."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def seed_of(*parts: object) -> int:
    """One that any server takes."""
    return int(digest(*parts), 16) % 2**31


def files_digest(paths: Iterable[Path]) -> str:
    """A hash of the files' contents, in the order given."""
    hashes = []
    for path in paths:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes)


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock dies with its process, so a kill leaves none behind."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another run that holds {path}", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def mark_used(folder: Path) -> None:
    """So that pruning spares it. It may not exist yet, or be another user's."""
    with suppress(OSError):
        os.utime(folder)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False, default=to_jsonable_python) + "\n")
