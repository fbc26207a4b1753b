"""How a source and its candidates become the encoder's input.

A group is a run of tokens that is encoded together. For the source "a b" and the candidates "x" and "y z", the joint
layout makes a group of each pair. The shared layout makes one group, which holds the source once:

    joint    <s> a b </s> </s> x </s>        <s> a b </s> </s> y z </s>

    shared   <s> a b </s> </s>   <s> x </s>   <s> y z </s>
    position  0  1 2  3    4      0  5  6      0  5 6  7
    part      0  0 0  0    0      1  1  1      2  2 2  2

A token sees part 0 and its own part. A candidate is scored at the <s> that starts its part. Groups of any lists are
then packed side by side into rows (`models.packing`), where no group sees another.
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
        self.tokenizer, self._layout, self.max_tokens = tokenizer, layout, max_tokens
        probe = tokenizer.encode("a", "b")
        sides = probe.sequence_ids
        second = sides.index(1)
        self.first, self.last, self._candidate_type = probe.ids[0], probe.ids[-1], probe.type_ids[second]
        self.separator = [token for token, side in zip(probe.ids[1:second], sides[1:], strict=False) if side is None]
        self._room = max_tokens - 2 - len(self.separator)

    def kept(self, source: int, candidate: int) -> tuple[int, int]:
        """How many of a pair's tokens fit. The source is cut first, but some stays even beside an endless candidate."""
        candidate = min(candidate, self._room - min(source, self._room // 8))
        return min(source, self._room - candidate), candidate

    def groups(self, lists: Sequence[TextList]) -> list[list[Group]]:
        """The groups of each list. Their parts are its candidates, in order."""
        laid_out = []
        for source, candidates in self._tokenize(lists):
            groups = []
            # Each pair is cut on its own, so that a candidate's score never depends on the rest of its list.
            lengths = [self.kept(len(source), len(ids)) for ids in candidates]
            cut = [(kept, ids[:length]) for (kept, length), ids in zip(lengths, candidates, strict=True)]
            for kept, alike in itertools.groupby(cut, key=lambda pair: pair[0]):
                prefix = [self.first, *source[:kept], *self.separator]
                parts = [[*ids, self.last] for _, ids in alike]
                groups += self._shared(prefix, parts) if self._layout == "shared" else self._joint(prefix, parts)
            laid_out.append(groups)
        return laid_out

    def chunks(self, lists: Sequence[TextList]) -> Iterator[list[Group]]:
        """The groups of a few hundred lists at a time."""
        for start in range(0, len(lists), _LISTS_AT_ONCE):
            yield [group for groups in self.groups(lists[start : start + _LISTS_AT_ONCE]) for group in groups]

    def count_cuts(self, lists: Sequence[TextList]) -> int:
        """How many source-candidate pairs are too long to be seen whole."""
        # No token is shorter than a byte, so most lists need no tokenizing.
        long = [
            (source, texts)
            for source, texts in lists
            if any(len((source + text).encode()) + 2 > self._room for text in texts)
        ]
        return sum(len(source) + len(ids) > self._room for source, texts in self._tokenize(long) for ids in texts)

    def _tokenize(self, lists: Sequence[TextList]) -> Iterator[tuple[list[int], list[list[int]]]]:
        for start in range(0, len(lists), _LISTS_AT_ONCE):  # an encoding takes a hundred bytes a token
            some = lists[start : start + _LISTS_AT_ONCE]
            texts = [text for source, candidates in some for text in (source, *candidates)]
            ids = (encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False))
            for _, candidates in some:
                yield next(ids), [next(ids) for _ in candidates]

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
            bundles[-1].append(make_tokens([self.first, *part], positions, [0] + [self._candidate_type] * len(part)))
            length += 1 + len(part)
        return [Group(np.concatenate(bundle), list(itertools.accumulate(map(len, bundle[:-1])))) for bundle in bundles]
