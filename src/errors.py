"""The error that users see without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can fix. The message names the file, line or setting, and the remedy."""


@contextmanager
def short_errors() -> Iterator[None]:
    """End a command with the message alone when the input is at fault."""
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
