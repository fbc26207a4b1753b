"""A small LLM often copies a name or a number from an exemplar. Such a text never becomes a candidate."""

from collections.abc import Sequence

from lfjax.data.rows import Row
from lfjax.forms import read
from lfjax.forms.words import FUNCTION_WORDS, content_stems, keys_of


def foreign_values(row: Row, exemplars: Sequence[str], language: str | None) -> list[str]:
    """The values in the exemplars' sources that a text for this row has no reason to say."""
    form = read(row.source, language)
    # A translation's names and numbers may be spelt otherwise in its source.
    if form.genre == "sentence":
        return []
    own = content_stems(f"{row.source} {form.plain} {row.context}")
    values = {value.text for source in exemplars for value in read(source, language).values if value.required}
    return [value for value in values if not FUNCTION_WORDS.issuperset(keys_of(value)) and content_stems(value) - own]


def mentions(text: str, values: Sequence[str]) -> bool:
    return any(_spaced(value) in _spaced(text) for value in values)


def _spaced(text: str) -> str:
    return f" {' '.join(keys_of(text))} "
