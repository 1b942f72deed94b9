"""The one exception that users are meant to see."""

from collections.abc import Iterable
from itertools import islice

SHOWN = 8


class InputError(ValueError):
    """The data or a setting cannot be used. The message is one line naming the cause and the remedy."""


def some(values: Iterable) -> str:
    """The first few of `values`, quoted, for a message."""
    texts = [repr(str(value)) for value in islice(values, SHOWN + 1)]
    return ", ".join(texts[:SHOWN]) + ", ..." * (len(texts) > SHOWN) or "none"
