"""The kinds of value that a setting can hold, and how each is spelt as text."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Schema = Mapping[str, Any]


def listed(value: Any) -> list[str]:
    """A value as the texts of a repeated option; a mapping's as ``NAME=VALUE``."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [f"{name}={entry}" for name, entry in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    return [",".join(listed(entry)) for entry in value]


@dataclass(frozen=True, eq=False)
class Kind:
    schema: Schema
    """What the config may hold."""
    parse: Callable[[Sequence[str]], Any]
    """From the texts of an option to the value in Python. It raises ValueError."""
    metavar: str = "TEXT"
    repeats: bool = False
    spell: Callable[[Any], list[str]] = listed


def _text(texts: Sequence[str]) -> str:
    return texts[-1]


def _one_or_several(texts: Sequence[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else list(texts)


def _names(texts: Sequence[str]) -> list[str]:
    rows = csv.reader(texts, skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _quoted(names: Any) -> list[str]:
    quoted = ['"{}"'.format(n.replace('"', '""')) if {",", '"'} & set(n) else n for n in listed(names)]
    return [",".join(quoted)]


def _flag(texts: Sequence[str]) -> bool:
    return texts[-1].lower() == "true"


def number(convert: type, least: float, *, inclusive: bool = True) -> Kind:
    """A finite int or float from `least` on."""
    whole = convert is int
    rule = f"give a {'whole ' * whole}number {'of at least' if inclusive else 'above'} {least}"

    def parse(texts: Sequence[str]) -> float:
        try:
            value = convert(texts[-1])
        except ValueError:
            raise ValueError(rule) from None
        if not (least <= value < float("inf") and (inclusive or value > least)):
            raise ValueError(rule)
        return value

    bound = "minimum" if inclusive else "exclusiveMinimum"
    return Kind({"type": "integer" if whole else "number", bound: least}, parse, "N" if whole else "NUMBER")


def choice(*choices: str) -> Kind:
    def parse(texts: Sequence[str]) -> str:
        if (text := texts[-1].lower()) not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return text

    return Kind({"enum": list(choices)}, parse, f"[{'|'.join(choices)}]")


def mapping(metavar: str, entry: Kind) -> Kind:
    def parse(texts: Sequence[str]) -> dict[str, Any]:
        pairs = [text.split("=", 1) for text in texts]
        if any(len(pair) < 2 for pair in pairs):
            raise ValueError(f"write it as {metavar}")
        return {name.strip(): entry.parse([value.strip()]) for name, value in pairs}

    return Kind({"type": ["string", "object"], "additionalProperties": entry.schema}, parse, metavar, True)


_TEXT = {"type": "string", "minLength": 1}
_TEXTS = {"type": ["string", "array"], "items": _TEXT}

TEXT = Kind(_TEXT, _text)
TEXT_OR_NUMBER = Kind({"type": ["string", "number"]}, _text)
TEXTS = Kind(_TEXTS, list, repeats=True)
TIMES = Kind({"type": ["string", "number", "array"]}, _one_or_several, "TIME", True)
FLAG = Kind({"type": "boolean"}, _flag)
NAMES = Kind(_TEXTS, _names, "A,B", True, _quoted)
PATH = Kind(_TEXT, _text, "PATH")
PATHS = Kind(_TEXTS, list, "PATH", True)
# What these three name is kept out of the features.
COLUMN = Kind(_TEXT, _text, "COLUMN")
COLUMNS = Kind(_TEXTS, _names, "COLUMNS", True, _quoted)
SAMPLES = Kind(_TEXTS, _one_or_several, "ID|COLUMN=VALUE|max:NAME", True)
