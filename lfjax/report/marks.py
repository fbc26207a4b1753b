"""Where a row's problems stand in a text."""

import itertools
from collections.abc import Iterable, Iterator

import regex


def marked(text: str, pieces: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Runs of the text, each with its element: mark where a piece first stands as whole words, and else span."""
    is_marked = [False] * len(text)
    for piece in filter(None, pieces):
        literal = regex.escape(piece)
        if found := regex.search(rf"(?<!\w){literal}(?!\w)", text) or regex.search(literal, text):
            is_marked[found.start() : found.end()] = [True] * len(found[0])
    for inside, run in itertools.groupby(zip(is_marked, text, strict=True), key=lambda pair: pair[0]):
        yield "mark" if inside else "span", "".join(character for _, character in run)
