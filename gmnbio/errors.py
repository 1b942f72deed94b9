"""The one exception that users are meant to see."""


class InputError(ValueError):
    """The data or a setting cannot be used. The message is one line naming the cause and the remedy."""
