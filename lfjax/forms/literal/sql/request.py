"""A query in words, before it becomes a question, a step or a part of another query."""

from typing import NamedTuple


class Request(NamedTuple):
    thing: str
    """What it asks for, as a noun phrase."""
    many: bool
    opening: str = ""
    """Such as "for each grade"."""
    ending: str = ""
    """Such as ", in alphabetical order of name"."""
    question: str = ""
    """A better way to ask than "what is" and the thing."""
