"""chrF++ between every pair of two sets of texts.

It equals sacrebleu's, which would extract each text's n-grams again for every pair.
"""

import string
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

_CHARACTER_ORDERS, _WORD_ORDERS, _BETA = 6, 2, 2

Grams = list[set[object]]
"""For each order, a text's n-grams. A repeat is a new member, so that an intersection clips counts."""


def extract_grams(text: str) -> Grams:
    characters, words = "".join(text.split()), tuple(_words(text))
    orders = [(characters, n + 1) for n in range(_CHARACTER_ORDERS)] + [(words, n + 1) for n in range(_WORD_ORDERS)]
    grams: Grams = []
    for units, n in orders:
        counts = Counter(units[start : start + n] for start in range(len(units) - n + 1))
        repeats = ((gram, again) for gram, count in counts.items() if count > 1 for again in range(1, count))
        grams.append({*counts, *repeats})
    return grams


def pairwise_chrf(texts: Sequence[Grams], references: Sequence[Grams]) -> Float[np.ndarray, "texts references"]:
    """From 0 to 1."""
    matches = np.array([[[len(a & b) for a, b in zip(t, r, strict=True)] for r in references] for t in texts])
    text_sizes = np.array([list(map(len, grams)) for grams in texts])[:, None]
    reference_sizes = np.array([list(map(len, grams)) for grams in references])[None]
    orders = np.maximum(((text_sizes > 0) & (reference_sizes > 0)).sum(-1), 1)
    precision, recall = ((matches / np.maximum(sizes, 1)).sum(-1) / orders for sizes in (text_sizes, reference_sizes))
    return (1 + _BETA**2) * precision * recall / np.maximum(_BETA**2 * precision + recall, 1e-30)


def _words(text: str) -> Iterator[str]:
    for word in text.split():
        if len(word) > 1 and word[-1] in string.punctuation:
            yield from (word[:-1], word[-1])
        elif len(word) > 1 and word[0] in string.punctuation:
            yield from (word[0], word[1:])
        else:
            yield word
