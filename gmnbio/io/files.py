"""What every reader and writer needs from the file system."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from gmnbio.errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is removed if it fails."""
    target = Path(path)
    # The same folder, so that the rename is atomic; the same ending, which writers take the format from.
    partial = target.with_name(f".{uuid4().hex[:8]}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else one_line(error)
        raise InputError(
            f"Cannot write {target}: {cause}. Free some space or choose another path."
        ) from error


def one_line(error: BaseException) -> str:
    """The start of a library's message, fit to quote in one of ours."""
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
