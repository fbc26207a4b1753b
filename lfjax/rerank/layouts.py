"""How a source and its candidates become the encoder's input.

joint:   <s> source </s></s> candidate </s>, once for each candidate.
shared:  <s> source </s></s>, then <s> candidate </s> for each. A candidate's <s> has position 0, and its other
         tokens have the positions that they would have in the joint layout.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers

from lfjax.config import Layout
from lfjax.models.packed import Group, make_tokens

TextList = tuple[str, Sequence[str]]
"""A source and its candidates."""

_GROUP_TOKENS = 512
_LISTS_AT_ONCE = 512


class Layouts:
    def __init__(self, tokenizer: tokenizers.Tokenizer, layout: Layout, max_tokens: int) -> None:
        self._tokenizer, self._layout, self.max_tokens = tokenizer, layout, max_tokens
        probe = tokenizer.encode("a", "b")
        sides = probe.sequence_ids
        second = sides.index(1)
        self._first, self._last, self._candidate_type = probe.ids[0], probe.ids[-1], probe.type_ids[second]
        self._separator = [token for token, side in zip(probe.ids[1:second], sides[1:], strict=False) if side is None]
        self._room = max_tokens - 2 - len(self._separator)

    def groups(self, lists: Sequence[TextList]) -> list[list[Group]]:
        """The groups of each list. Their parts are its candidates, in order."""
        laid_out = []
        for source, candidates in self._tokenize(lists):
            groups = []
            # Each pair is cut on its own, so that a candidate's score never depends on the rest of its list.
            cut = [candidate[: self._room - self._least_source(source)] for candidate in candidates]
            for kept, alike in itertools.groupby(cut, key=lambda ids, s=source: min(len(s), self._room - len(ids))):  # type: ignore[misc]
                prefix = [self._first, *source[:kept], *self._separator]
                parts = [[*ids, self._last] for ids in alike]
                groups += self._shared(prefix, parts) if self._layout == "shared" else self._joint(prefix, parts)
            laid_out.append(groups)
        return laid_out

    def chunks(self, lists: Sequence[TextList]) -> Iterator[list[Group]]:
        """The groups of a few hundred lists at a time."""
        for start in range(0, len(lists), _LISTS_AT_ONCE):
            yield [group for groups in self.groups(lists[start : start + _LISTS_AT_ONCE]) for group in groups]

    def count_cuts(self, lists: Sequence[TextList]) -> int:
        """How many source-candidate pairs are too long to be seen whole."""
        # No token is shorter than a byte, so most lists need no tokenising.
        long = [
            pair for pair in lists if len((pair[0] + max(pair[1], key=_bytes, default="")).encode()) + 2 > self._room
        ]
        return sum(len(source) + len(ids) > self._room for source, texts in self._tokenize(long) for ids in texts)

    def _least_source(self, source: list[int]) -> int:
        """Even beside an endless candidate, this much of the source stays."""
        return min(len(source), self._room // 8)

    def _tokenize(self, lists: Sequence[TextList]) -> Iterator[tuple[list[int], list[list[int]]]]:
        for start in range(0, len(lists), _LISTS_AT_ONCE):  # an encoding takes a hundred bytes a token
            some = lists[start : start + _LISTS_AT_ONCE]
            texts = [text for source, candidates in some for text in (source, *candidates)]
            ids = (encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False))
            yield from ((next(ids), list(itertools.islice(ids, len(candidates)))) for _, candidates in some)

    def _joint(self, prefix: list[int], parts: list[list[int]]) -> list[Group]:
        longest = make_tokens(prefix + max(parts, key=len), None, self._candidate_type)
        longest[: len(prefix), 2] = 0
        groups = [Group(longest[: len(prefix) + len(part)].copy(), (0,)) for part in parts]
        for group, part in zip(groups, parts, strict=True):
            group.tokens[len(prefix) :, 0] = part
        return groups

    def _shared(self, prefix: list[int], parts: list[list[int]]) -> list[Group]:
        # Attention is quadratic in a group's length, so a long list repeats its source in several.
        limit = max(_GROUP_TOKENS, 2 * len(prefix))
        bundles: list[list[np.ndarray]] = []
        length = limit
        for part in parts:
            if length + 1 + len(part) > limit:
                bundles.append([make_tokens(prefix)])
                length = len(prefix)
            positions = [0, *range(len(prefix), len(prefix) + len(part))]
            bundles[-1].append(make_tokens([self._first, *part], positions, [0] + [self._candidate_type] * len(part)))
            length += 1 + len(part)
        return [Group(np.concatenate(bundle), list(itertools.accumulate(map(len, bundle[:-1])))) for bundle in bundles]


def _bytes(text: str) -> int:
    return len(text.encode())
