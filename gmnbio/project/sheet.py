"""The sheet of datasets, as each row's checked settings."""

import re
from collections.abc import Mapping
from typing import Any

import gmnbio as gb
from gmnbio.errors import InputError
from gmnbio.project.schemas import DATASET, check, closed


def read_sheet(path: str) -> dict[str, dict[str, Any]]:
    """The cells that are filled in each row, by the row's name."""
    sheet = gb.io.read_table(path, as_text=True).rename(columns=str.lower)
    columns = closed(dict.fromkeys(["name", *DATASET["properties"]], True))
    check(dict.fromkeys(sheet.columns), columns, f"{path}: header")
    rows: dict[str, dict[str, Any]] = {}
    for number, cells in enumerate(sheet.to_dict("records"), 1):
        row = {key: _typed(text, DATASET["properties"].get(key, {})) for key, text in cells.items() if text}
        check(row, {"required": ["name", "path"]}, f"{path}: row {number}")
        title = str(row.pop("name"))
        check(row, DATASET, f"{path}: {title}")
        if title in rows:
            raise InputError(f"{path}: two datasets are named {title!r}; rename one.")
        rows[title] = row
    if not rows:
        raise InputError(f"{path} lists no dataset; add a row with a name and a path.")
    return rows


def _typed(text: str, rule: Mapping[str, Any]) -> str | float:
    """A cell of the sheet as the schema wants it; what cannot be converted is left for it to refuse."""
    if rule.get("type") in ("number", "integer") and re.fullmatch(r"\d+([.,]\d+)?", text):
        return int(text) if text.isdigit() else float(text.replace(",", "."))
    if rule.get("type") == "boolean" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return text.lower() if "enum" in rule else text
