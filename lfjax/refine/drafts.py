"""The drafts in rows of candidates, and those made from references."""

import random
from collections.abc import Iterable, Sequence

from lfjax import forms
from lfjax.data.rows import Row, one_line, source_key
from lfjax.refine.rounds import Draft

_MUTANTS = 2


def draft_of(row: Row, text: str) -> Draft:
    generated = any(candidate.origin not in (None, "given") for candidate in row.candidates)
    return Draft(row.source, text, context=row.context, generated=generated)


def first_drafts(rows: Iterable[Row]) -> list[Draft]:
    return [draft_of(row, row.first_draft)._replace(references=row.references) for row in rows]


def mutated_drafts(rows: Sequence[Row], most: int, language: str | None, seed: int) -> list[Draft]:
    """References with one error each, whose actions are therefore exact."""
    pairs = sorted({(row.source, one_line(text), row.context) for row in rows for text in row.references})
    random.Random(seed).shuffle(pairs)
    pairs = pairs[: -(-most // _MUTANTS)]
    vocabulary = forms.gather_vocabulary([pair[:2] for pair in pairs], language)
    return [
        Draft(source, mutation.text, [text])
        for source, text, context in pairs
        if not forms.problems(source, text, context, language)  # it would teach that its own error is fine
        for mutation in forms.text_mutations(source, text, vocabulary, count=_MUTANTS, seed=seed, language=language)
    ]


def drafts_of(rows: Iterable[Row], *, every_candidate: bool = False) -> list[Draft]:
    """The distinct drafts that have references, each with all those of its source."""
    texts: dict[str, dict[str, None]] = {}
    references: dict[str, set[str]] = {}
    for row in rows:
        source = source_key(row.source)
        own = [row.first_draft, *row.texts] if every_candidate else [row.first_draft]
        texts.setdefault(source, {}).update(dict.fromkeys(map(one_line, own)))
        references.setdefault(source, set()).update(row.references)
    return [Draft(s, text, sorted(references[s])) for s in texts if references[s] for text in texts[s] if text]
