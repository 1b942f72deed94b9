"""What someone needs to reproduce a result."""

import hashlib
import platform
import shlex
from collections.abc import Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from gmnbio import __version__
from gmnbio.io.files import visible_files

PACKAGES = ("torch", "numpy", "scipy", "pandas", "anndata", "scanpy")
# The letters of a command that fit on a line of A4.
_PRINTED_LINE = 84


def provenance(input_path: str | PathLike[str], command: str | Sequence[str]) -> dict[str, Any]:
    """Record what is needed to make a result again.

    Parameters
    ----------
    input_path
        The file or folder that was ordered. A folder's hash is that of the lines ``HASH  RELATIVE/PATH`` of
        its files, sorted, hidden ones left out.
    command
        A shell command, or its words.

    Returns
    -------
    The ``input``, its ``sha256``, the ``command`` and the ``versions`` in use.

    Examples
    --------
    >>> from gmnbio.report import provenance
    >>> provenance("data/embryo_cells.h5ad", ["gmnbio", "order", "my cells.h5ad"])["command"]
    "gmnbio order 'my cells.h5ad'"
    """
    path = Path(input_path)
    if path.is_dir():
        names = [name for name in visible_files(path) if (path / name).is_file()]
        listing = "".join(f"{_sha256(path / name)}  {name}\n" for name in names)
        digest = hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
    else:
        digest = _sha256(path)
    # An editable install's record keeps the version that the clone had when it was installed.
    versions = {"gmnbio": __version__} | {name: version(name) for name in PACKAGES}
    return {
        "input": str(input_path),
        "sha256": digest,
        "command": command if isinstance(command, str) else shlex.join(command),
        "versions": versions | {"Python": platform.python_version()},
    }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def continued(command: str) -> str:
    """A shell command on short lines, so that it still runs when copied from paper or a PDF."""
    lines, line, quote = [], "", ""
    for place, letter in enumerate(command):
        next_word = command[place:].split(" ", 1)[0]
        starts_word = not quote and line.endswith(" ")
        is_full = len(line) + (len(next_word) if starts_word else 1) > _PRINTED_LINE
        # A line that starts with a space loses it when copied.
        if is_full and not line.endswith("\\") and (letter != " " or quote):
            lines.append(f"{line}{quote}\\\n")
            line = quote
        line = line + letter
        if letter == quote:
            quote = ""
        elif letter in "'\"" and not quote:
            quote = letter
    return "".join(lines) + line
