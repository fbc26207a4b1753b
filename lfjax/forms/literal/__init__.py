"""Literal renderings: English by rule, which says all that a source says and nothing else."""

import functools
import importlib
import logging

from lfjax.forms.languages import read
from lfjax.forms.literal.english import Unsayable

logger = logging.getLogger(__name__)

# Each has `render(source)`, and is imported at first use, with its parser. AMR has no tense, number or
# prepositions, so no rule is sure of its sentence.
_MODULES = {
    "sql": "sql.questions", "sparql": "sparql", "triples": "facts", "attributes": "attributes", "brackets": "brackets",
}  # fmt: skip
MAX_SOURCE_CHARACTERS = 4000
MAX_TEXT_CHARACTERS = 1000


@functools.lru_cache(maxsize=1024)
def literal(source: str, language: str | None = None) -> str | None:
    """A source in plain English, or None if the rules cannot say all of it surely and readably."""
    if len(source) > MAX_SOURCE_CHARACTERS:
        return None
    module = _MODULES.get(read(source, language).language)
    if module is None:
        return None
    try:
        text = importlib.import_module(f"{__name__}.{module}").render(source)
    except (Unsayable, RecursionError):
        logger.debug("A source has no literal rendering.", exc_info=True)
        return None
    return text if len(text) <= MAX_TEXT_CHARACTERS else None
