"""`cotwise cache`: what the cache holds, and removing what can be made again."""

import json
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError
from ..generation.cache import ABOUT
from ..report.tables import Table

_STAGES = {"finetune": "trained weights", "topics": "topics", "csbert": "a trained encoder", "likelihood": "scores"}
_STAGE = re.compile(rf"({'|'.join(_STAGES)})-[0-9a-f]{{20}}(\.partial)?")


@dataclass(frozen=True)
class Entry:
    name: str  # its path within the cache
    holds: str
    precious: bool  # it was paid for, or may have been, or other files point to it
    size: int
    days: float  # since it was last used


def entries(folder: Path) -> list[Entry]:
    """The largest first. Nothing that cotwise did not write is among them."""
    if not folder.is_dir():
        raise InputError(f"There is no cache in {folder}. Give the runs' cache_dir with --dir.")
    found = []
    for path, holds, precious in _known(folder):
        files = [file.lstat() for file in (path, *path.rglob("*"))]
        days = (time.time() - max(file.st_mtime for file in files)) / 86400
        size = sum(file.st_size for file in files[1:])
        found.append(Entry(path.relative_to(folder).as_posix(), holds, precious, size, days))
    return sorted(found, key=lambda entry: -entry.size)


def _known(folder: Path) -> Iterator[tuple[Path, str, bool]]:
    for path in folder.iterdir():
        if (stage := _STAGE.fullmatch(path.name)) and path.is_dir():
            yield path, _STAGES[stage[1]] + (", unfinished" if stage[2] else ""), False
    for path in filter(Path.is_dir, folder.glob("replies/" + "[0-9a-f]" * 20)):
        about = {"model": "an unknown model", "paid": True}
        with suppress(OSError, ValueError):
            about = json.loads((path / ABOUT).read_bytes())
        yield path, f"replies of {about['model']}", bool(about["paid"])
    if (folder / "images").is_dir():
        yield folder / "images", "images, which chains.jsonl and kept.jsonl may name", True


def prune(folder: Path, names: Collection[str], days: float) -> list[Entry]:
    """Remove the named entries or, without names, all that are neither precious nor used within `days`."""
    present = entries(folder)
    if unknown := set(names) - {entry.name for entry in present}:
        raise InputError(f"The cache has no entry {min(unknown)}, and nothing was removed. `cotwise cache` lists them.")
    if names:
        chosen = [entry for entry in present if entry.name in names]
    else:
        chosen = [entry for entry in present if not entry.precious and entry.days >= days]
    removed = []
    for entry in chosen:
        path = folder / entry.name
        with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):  # a run may be making it
            shutil.rmtree(path)
            removed.append(entry)
    return removed


def entry_table(title: str, listed: Collection[Entry]) -> Table:
    rows = [
        {
            "entry": entry.name,
            "MB": f"{entry.size / 1e6:,.1f}",
            "days unused": f"{entry.days:.0f}",
            "holds": entry.holds,
            "pruned": "only when named" if entry.precious else "",
        }
        for entry in listed
    ]
    return Table(f"{title}: {len(rows)} entries, {sum(entry.size for entry in listed) / 1e6:,.1f} MB", rows)
