"""What every reader and writer needs from the file system."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from gmnbio.errors import InputError, listed
from gmnbio.lookup import Finder

StrPath = str | os.PathLike[str]
_THUMBNAIL_FOLDERS = ("__MACOSX", "@eaDir")
# HDF5's text ends at a zero byte, and a file's name that is not UTF-8 arrives with lone surrogates.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_COMPRESSED = {".bz2", ".fz", ".gz", ".xz", ".zip"}


class Unreadable(InputError):
    """A file is absent, empty or damaged."""


def format_of(path: Path) -> str:
    """The ending that names a file's format: ``.csv`` for ``counts.CSV.gz``."""
    inner = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    return inner.suffix.lower()


def visible_files(folder: Path) -> list[str]:
    """The files in `folder` and below it, also behind links, as sorted paths within it."""

    def walk(here: Path, above: set[Path]) -> Iterator[Path]:
        for path in here.iterdir():
            if path.name.startswith((".", *_THUMBNAIL_FOLDERS)):
                continue
            if not path.is_dir():
                yield path
            elif (real := path.resolve()) not in above:  # A link to a folder above would never end.
                yield from walk(path, above | {real})

    top = folder.resolve()
    return sorted(path.relative_to(folder).as_posix() for path in walk(folder, {top, *top.parents}))


def choose_part(path: Path, parts: Collection[str], key: str) -> str:
    """The sheet, extension or array of a file that the setting `key` names."""
    if part := Finder(parts).first(key):
        return part
    raise InputError(f"{path} has no part {key!r}; set `key` to one of {listed(parts)}.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while a library reads `path` as an InputError that names the file."""
    try:
        if not path.exists():
            raise Unreadable(f"{path} does not exist; check the path.")
        if path.is_file() and not path.stat().st_size:
            raise Unreadable(f"{path} is empty; export or copy it again.")
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit in memory; allow more, or give a smaller part of it."
        ) from error
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied; check who may read it.") from error
    except Exception as error:  # The libraries share no error type for a damaged file.
        raise Unreadable(
            f"Cannot read {path} ({one_line(error)}); it may be cut off, damaged or in another format."
        ) from error


def storable_text(text: str) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


def output_ending(path: StrPath, allowed: Collection[str]) -> str:
    if (ending := Path(path).suffix.lower()) not in allowed:
        raise InputError(f"Cannot write {path}; end its name with one of {', '.join(allowed)}.")
    return ending
