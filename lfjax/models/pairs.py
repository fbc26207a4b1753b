"""Sources and their targets, laid out in rows for an encoder-decoder."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from lfjax.models.encoder_decoder import Tokens


class Tree(NamedTuple):
    """Tokens in depth-first order. A plain sequence is a tree without branches."""

    ids: Sequence[int]
    position: Sequence[int]
    reach: Sequence[int]
    """Where each token's subtree ends."""

    @classmethod
    def chain(cls, ids: Sequence[int]) -> "Tree":
        return cls(ids, range(len(ids)), [len(ids)] * len(ids))


def prefix_tree(sequences: Sequence[Sequence[int]]) -> tuple[Tree, list[list[int]]]:
    """The sequences with each common beginning held once, and the nodes that each passes through."""
    ids: list[int] = []
    position: list[int] = []
    reach: list[int] = []
    paths: list[list[int]] = [[] for _ in sequences]
    path: list[int] = []
    for index in sorted(range(len(sequences)), key=lambda index: list(sequences[index])):
        sequence = sequences[index]
        shared = common_length([ids[node] for node in path], sequence)
        path = paths[index] = [*path[:shared], *range(len(ids), len(ids) + len(sequence) - shared)]
        ids += sequence[shared:]
        position += range(shared, len(sequence))
        reach += [0] * (len(sequence) - shared)
        for node in path:
            reach[node] = len(ids)
    return Tree(ids, position, reach), paths


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    return len(os.path.commonprefix([list(a), list(b)]))  # type: ignore[type-var]  # noqa: RUF071


def lay_out(
    trees: Any, rows: Sequence[Sequence[int]], height: int, width: int
) -> tuple[Tokens, dict[int, tuple[int, int]]]:
    """Put `trees[index]` for each row's indices side by side. Also gives each one's row and first column."""
    arrays: Any = np.zeros((4, height, width), np.int32)
    arrays[2] = -1
    tokens, places = Tokens(*arrays), {}
    for row, indices in enumerate(rows):
        column = 0
        for index in indices:
            tree = trees[index]
            span = np.s_[row, column : column + len(tree.ids)]
            arrays[0][span], arrays[1][span], arrays[2][span] = tree.ids, tree.position, index
            arrays[3][span] = column + np.asarray(tree.reach)
            places[index] = row, column
            column += len(tree.ids)
    return tokens, places


def widest(lengths: Int[np.ndarray, "examples"], rows: Sequence[Sequence[int]]) -> int:
    return max(int(lengths[list(row)].sum()) for row in rows)
