"""The one exception that users are meant to see."""

from collections.abc import Collection


class InputError(ValueError):
    """The data or a setting cannot be used. The message is one line naming the cause and the remedy."""


def listed(names: Collection[str], most: int = 12) -> str:
    """The first few names, for a one-line message."""
    shown = ", ".join(" ".join(str(name).split())[:60] for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
