"""Files to AnnData and back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gmnbio.io.annotations import failed_cuts
    from gmnbio.io.models import read_model, write_model
    from gmnbio.io.partial import atomic
    from gmnbio.io.reading import read
    from gmnbio.io.results import ENDINGS, write
    from gmnbio.io.tables.text import read_table
    from gmnbio.io.tables.writing import write_table

__all__ = [
    "ENDINGS",
    "atomic",
    "failed_cuts",
    "read",
    "read_model",
    "read_table",
    "write",
    "write_model",
    "write_table",
]

# Imported on first use, as each of the workflow's jobs reads the sheet and needs no anndata for that.
_HOMES = {
    "failed_cuts": "annotations",
    "atomic": "partial",
    "read": "reading",
    "read_table": "tables.text",
    "write_table": "tables.writing",
    **dict.fromkeys(["read_model", "write_model"], "models"),
    **dict.fromkeys(["ENDINGS", "write"], "results"),
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gmnbio.io.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gmnbio.io' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
