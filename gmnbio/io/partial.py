"""Writing a file whole or not at all, by way of a partial one beside it."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from gmnbio.errors import InputError
from gmnbio.io.files import StrPath, one_line

_PARTIAL, _LOCK = ".partial-", ".writing-"


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is removed if it fails.

    Several processes may write one path at once: each leaves a whole file, and the last to finish wins.

    Parameters
    ----------
    path
        The file to write. Its folder is made if need be.

    Yields
    ------
    The path to write to, in the same folder and with the same ending.

    Examples
    --------
    >>> import tempfile
    >>> from gmnbio.io import atomic
    >>> with tempfile.TemporaryDirectory() as folder, atomic(f"{folder}/note.txt") as partial:
    ...     partial.write_text("whole")
    5
    """
    target = Path(path).expanduser()
    if target.name.startswith(_PARTIAL):  # Within another such block, which does the rest.
        yield target
        return
    # The same folder, so that the rename is atomic; the same ending, which writers take the format from.
    partial = target.parent / f"{_PARTIAL}{uuid4().hex[:8]}.{target.name}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _clear_abandoned(target)
        with _claimed(partial, wait=True):
            yield partial
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
            partial.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else one_line(error)
        raise InputError(
            f"Cannot write {target}: {cause}. Free some space or choose another path."
        ) from error


@contextmanager
def _claimed(partial: Path, *, wait: bool) -> Iterator[None]:
    """Hold the lock on `partial`, which the system frees if this process is killed, then remove both."""
    lock = partial.with_name(partial.name.replace(_PARTIAL, _LOCK, 1))
    with FileLock(lock, blocking=wait):
        try:
            yield
        finally:
            partial.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _clear_abandoned(target: Path) -> None:
    """Remove what killed runs left beside `target`. A run that is alive, even if paused, holds its lock."""
    for prefix in _PARTIAL, _LOCK:
        for left in target.parent.glob(f"{prefix}????????.{glob.escape(target.name)}"):
            partial = left.with_name(left.name.replace(prefix, _PARTIAL, 1))
            with suppress(Timeout, PermissionError), _claimed(partial, wait=False):
                pass
