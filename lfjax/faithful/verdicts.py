"""From the model's outputs for a pair's tokens to a verdict: its score, its odds, and where it is most likely wrong."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from lfjax.faithful.cases import Verdict
from lfjax.faithful.inputs import NEITHER, SOURCE, TEXT, Encoded
from lfjax.forms.form import Form, Problem, Span
from lfjax.forms.words import words_in

_MOST_SUSPECTS = 3
# A word is suspect if its log-odds of an error are within this of the likeliest word's, or are above even.
_REACH = 1.5
# References leave parts out, so the model learns to forgive that more than people do. In log-odds.
_COST_OF_AN_UNSAID_WORD = 0.4


def verdict_of(form: Form, text: str, encoded: Encoded, outputs: Float[np.ndarray, "tokens 2"]) -> Verdict:
    heads, errors = outputs.astype(float).T
    errors[encoded.within(TEXT, encoded.alignment.from_context)] = -np.inf
    log_odds = -float(np.logaddexp.reduce(errors)) - _COST_OF_AN_UNSAID_WORD * _unsaid(form, encoded)
    score = float(heads[0] - np.logaddexp(0, -log_odds))

    least, plain = min(errors[encoded.side != NEITHER].max(initial=-np.inf) - _REACH, 0), encoded.alignment.plain
    parts = dict.fromkeys(_part_at(span, plain, form) for span in _runs(plain, SOURCE, encoded, errors, least))
    words = dict.fromkeys(text[start:end] for start, end in _runs(text, TEXT, encoded, errors, least))
    suspects = [
        Problem("changed" if part and said else "missing" if part else "invented", part, said)
        for part, said in itertools.zip_longest(parts, words, fillvalue="")
    ]
    return Verdict(score, log_odds, suspects[:_MOST_SUSPECTS] or [Problem("changed", plain, text)], encoded.whole)


def _unsaid(form: Form, encoded: Encoded) -> int:
    """How many different words of a logical form the text lacks. A translation lacks nearly all, which says nothing."""
    return 0 if form.genre == "sentence" else len(encoded.alignment.unsaid)


def _runs(text: str, side: int, encoded: Encoded, errors: Float[np.ndarray, "tokens"], least: float) -> Iterator[Span]:
    """The runs of suspect words on one side, the likeliest first."""
    suspect = (encoded.side == side) & (errors >= least)
    if not suspect.any():
        return
    (starts, ends), found = encoded.offsets[suspect].T, errors[suspect]
    words = [
        (found.max(initial=-np.inf, where=(starts < word.end) & (word.start < ends)), word.start, word.end)
        for word in words_in(text[: ends.max() + 100])
    ]
    runs = [list(run) for is_suspect, run in itertools.groupby(words, lambda word: word[0] >= least) if is_suspect]
    for run in sorted(runs, key=max, reverse=True):
        yield run[0][1], run[-1][2]


def _part_at(span: Span, plain: str, form: Form) -> str:
    """The smallest part that holds a stretch of the plain form, or else the stretch itself."""
    start, end = span
    parts = {part.text for part in form.parts} | {value.part for value in form.values}
    holding = [
        part
        for part in parts
        if len(part) >= end - start and part in plain[max(0, end - len(part)) : start + len(part)]
    ]
    return min(holding, key=lambda part: (len(part), part), default=plain[start:end])
