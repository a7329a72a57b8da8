"""Small pieces of the messages that users read."""

import difflib
from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    """Text that any terminal or file can hold. The bytes of a name that is not UTF-8 are spelled out."""
    return str(text).encode(errors="surrogateescape").decode(errors="backslashreplace")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[object], most: int = 8, separator: str = ", ") -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(map(printable, names[:most])) + more


def sized(shape: Sequence[int]) -> str:
    return f"{shape[1]} x {shape[0]} px"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them where none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(choices)}."


def one_line(text: str) -> str:
    """Another person's text, with its line breaks and terminal codes spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
