"""The generators' real texts as cases. Most have only a quality; some are surely right or wrong."""

from collections.abc import Sequence

from lfjax import forms
from lfjax.data.rows import Row
from lfjax.faithful.cases import Case, right, span_of, wrong
from lfjax.forms.alignment import align
from lfjax.forms.words import content_stems, keys_of


def sampled_list(row: Row, language: str | None, *, trust_exact: bool) -> list[Case]:
    """A row's candidates, judged against its references."""
    form = forms.read(row.source, language)
    cases = []
    for candidate in row.candidates:
        found = forms.problems(row.source, candidate.text, row.context, language) if trust_exact else []
        case = _judged(form, candidate.text, row.references, found)
        cases.append(case._replace(quality=candidate.quality or 0.0, context=row.context))
    return cases


def labelled_list(row: Row, language: str | None) -> list[Case]:
    """Candidates that people called right, with a quality of 1, or wrong, with 0."""
    form = forms.read(row.source, language)
    cases = [right(form, c.text) if c.quality else wrong(form, c.text) for c in row.candidates]
    return [case._replace(context=row.context) for case in cases]


def _judged(form: forms.Form, text: str, references: Sequence[str], found: Sequence[forms.Problem]) -> Case:
    if keys_of(text) in map(keys_of, references):
        return right(form, text)
    if found:
        return wrong(form, text, None, span_of(found[0].text, text) if len(found) == 1 else None)
    # It lacks a word of the source that every reference has, and has no word of its own that could stand for it.
    alignment, known = align(form, text), content_stems(" ".join(references))
    always_said = alignment.unsaid.difference(*(align(form, reference).unsaid for reference in references))
    own_words = content_stems(" ".join(text[start:end] for start, end in alignment.lone_in_text)) - known
    if references and always_said and not own_words:
        return wrong(form, text)
    return Case(form, text, None, 0.0)
