"""The errors that users are meant to read."""


class LumipivError(ValueError):
    """Something that the user can put right. The message names the cause."""
