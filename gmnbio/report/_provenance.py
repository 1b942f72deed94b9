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
