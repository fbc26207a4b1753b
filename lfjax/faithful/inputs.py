"""How a plain form and a text become the encoder's input.

They are laid out as in the joint layout. A token's type says which side it is on, and whether its word has no
counterpart on the other. That spares the model from learning to match words, which takes more pairs than users have.

    <s> select name , age from boats </s> </s> List the boats ' names </s>
     0    2     0   0  2   0     0    0    0    3    1    1   1   1    1
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from lfjax.forms.alignment import Alignment, align
from lfjax.forms.form import Form, Span
from lfjax.models.packed import make_tokens
from lfjax.rerank.layouts import Layouts

TOKEN_TYPES = 4
SOURCE, TEXT, NEITHER = 0, 1, -1


class Encoded(NamedTuple):
    tokens: Int[np.ndarray, "tokens 3"]
    side: Int[np.ndarray, "tokens"]
    offsets: Int[np.ndarray, "tokens 2"]
    """Each token's characters, in the alignment's plain form or in the text."""
    alignment: Alignment
    whole: bool

    def within(self, side: int, spans: Sequence[Span]) -> Bool[np.ndarray, "tokens"]:
        """The tokens of one side that overlap any of the spans."""
        starts, ends = np.array([span for span in spans if span[0] < span[1]], int).reshape(-1, 2).T
        return (self.side == side) & ((self.offsets[:, :1] < ends) & (starts < self.offsets[:, 1:])).any(1)


def encode(layouts: Layouts, form: Form, text: str, context: str = "") -> Encoded:
    # No token is anywhere near this long, and what the encoder will not see need not be aligned.
    most = 32 * layouts.max_tokens
    alignment = align(form._replace(plain=form.plain[:most]), text[:most], context)
    source, written = (layouts.tokenizer.encode(s, add_special_tokens=False) for s in (alignment.plain, text[:most]))
    in_source, in_text = layouts.kept(len(source), len(written))
    ids = [layouts.first, *source.ids[:in_source], *layouts.separator, *written.ids[:in_text], layouts.last]
    text_start = len(ids) - 1 - in_text
    side, offsets = np.full(len(ids), NEITHER), np.zeros((len(ids), 2), int)
    for own, start, found in (SOURCE, 1, source.offsets[:in_source]), (TEXT, text_start, written.offsets[:in_text]):
        side[start : start + len(found)] = own
        offsets[start : start + len(found)] = np.reshape(found, (-1, 2))
    whole = (in_source, in_text) == (len(source), len(written)) and max(len(form.plain), len(text)) <= most
    encoded = Encoded(make_tokens(ids, None, np.arange(len(ids)) >= text_start), side, offsets, alignment, whole)
    lone = encoded.within(SOURCE, alignment.lone_in_source) | encoded.within(TEXT, alignment.lone_in_text)
    encoded.tokens[lone, 2] += 2
    return encoded
