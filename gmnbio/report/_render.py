"""Filling a template."""

import math
from os import PathLike
from typing import Any
from urllib.parse import quote

from gmnbio.io import atomic
from gmnbio.report._provenance import continued
from gmnbio.report._verdicts import verdict_sentence


def render(template: str, path: str | PathLike[str], **context: Any) -> None:
    """Write a page whole or not at all, with every value escaped."""
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gmnbio.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "verdict": verdict_sentence, "link": quote, "continued": continued}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    with atomic(path) as partial:
        partial.write_text(pages.get_template(template).render(context), "utf-8", "replace", newline="\n")


def _number(value: float | None, style: str = ".2f") -> str:
    return "\N{EN DASH}" if value is None or math.isnan(value) else format(value, style)
