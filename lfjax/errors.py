"""The exceptions that end a command without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can put right. The message names the place and the remedy."""


class Terminated(SystemExit):
    """A SIGTERM came, and a checkpoint has been saved."""

    def __init__(self) -> None:
        super().__init__(143)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}."
