"""Search the training pairs for the sources most like a given one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lfjax.data.rows import Row, source_key
from lfjax.data.search import CosineIndex
from lfjax.text import canonical, has_unspaced, normalized, words

_SOURCES_A_CHUNK = 1024
_TERM = re.compile(r"\w+|[^\w\s]")

Describe = Callable[[str], str]
"""Gives the text by whose terms a source is compared."""


class Neighbour(NamedTuple):
    source: str
    similarity: float


class Exemplars:
    """The distinct training sources, each whole, and their references."""

    def __init__(self, rows: Sequence[Row]) -> None:
        references: dict[str, list[str]] = defaultdict(list)
        for row in rows:
            references[source_key(row.source)] += row.references
        # Sorted, so that the order of a file's rows changes no prompt.
        self._spellings: dict[str, list[str]] = {}
        for form, source in sorted((canonical(source), source) for source in references):
            self._spellings.setdefault(form, []).append(source)
        self.sources = [source for spellings in self._spellings.values() for source in spellings]
        # Spellings of one source would crowd out other neighbours, so the first stands for them all.
        self._shown = [spellings[0] for spellings in self._spellings.values()]
        self.references = {source: sorted(references[source]) for source in self.sources}
        self._indexes: dict[Describe, tuple[Any, CosineIndex]] = {}

    def spellings_of(self, source: str) -> list[str]:
        """The sources that equal this one but for whitespace and Unicode form. None of them may serve it."""
        return self._spellings.get(canonical(source), [])

    def references_of(self, source: str) -> list[str]:
        """The references of the source in any Unicode form, or else of those that differ from it in whitespace."""
        spellings = self.spellings_of(source)
        same = [other for other in spellings if normalized(other) == normalized(source_key(source))]
        return sorted(text for other in same or spellings for text in self.references[other])

    def _index(self, describe: Describe) -> tuple[Any, CosineIndex]:
        from sklearn.feature_extraction.text import TfidfVectorizer

        if describe not in self._indexes:
            vectorizer = TfidfVectorizer(tokenizer=_terms, token_pattern=None, ngram_range=(1, 2), dtype=np.float32)
            self._indexes[describe] = vectorizer, CosineIndex(vectorizer.fit_transform(map(describe, self._spellings)))
        return self._indexes[describe]

    def prepare(self) -> None:
        """Build the index now. Importing scikit-learn takes a second."""
        next(self.nearest([""], 1))

    def nearest(self, sources: Sequence[str], count: int, describe: Describe = str) -> Iterator[list[Neighbour]]:
        """For each source, the `count` others with the highest TF-IDF cosine, nearest first. Never itself.

        Among more than `search.EXACT_ROWS` sources, a few of the nearest may be missed.
        """
        if not self.sources or not count:
            yield from ([] for _ in sources)
            return
        vectorizer, index = self._index(describe)
        for start in range(0, len(sources), _SOURCES_A_CHUNK):
            chunk = sources[start : start + _SOURCES_A_CHUNK]
            matches = index.search(vectorizer.transform(map(describe, chunk)), count + 1)
            for source, (rows, cosines) in zip(chunk, matches, strict=True):
                own = self.spellings_of(source)
                found = [Neighbour(self._shown[row], float(cosine)) for row, cosine in zip(rows, cosines, strict=True)]
                yield [neighbour for neighbour in found if neighbour.source not in own][:count]


def _terms(source: str) -> list[str]:
    source = normalized(source)
    if not has_unspaced(source):
        return _TERM.findall(source)
    terms: list[str] = []
    for word in words(source):
        terms += [word] if has_unspaced(word) else _TERM.findall(word)
    return terms
