"""What the frozen layers make of each group: computed once, and kept on the devices or else on disk."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Array, Int, Shaped

from lfjax.batching import power_of_two
from lfjax.cache import Store, content_key
from lfjax.devices import replicate
from lfjax.models.packed import Group, PackedEncoder
from lfjax.progress import progress_bar

Table = Shaped[Array, "tokens width"]


class Features(Protocol):
    def table(self, groups: Sequence[int]) -> tuple[Table, Int[np.ndarray, "groups"]]:
        """An array on the devices that holds these groups' tokens, and the row at which each group begins."""


class Resident:
    """Features that stay on the devices."""

    def __init__(self, table: Shaped[np.ndarray, "tokens width"], offsets: Int[np.ndarray, "groups"]) -> None:
        self._table, self._offsets = replicate(table), offsets

    @classmethod
    def of(cls, arrays: Sequence[Shaped[np.ndarray, "_tokens width"]]) -> "Resident":
        return cls(np.concatenate(arrays), _offsets([len(array) for array in arrays]))

    def table(self, groups: Sequence[int]) -> tuple[Table, Int[np.ndarray, "groups"]]:
        return self._table, self._offsets[list(groups)]


class Streamed:
    """Features read from the disk cache as they are wanted, and computed if they are not there."""

    def __init__(self, encoder: PackedEncoder, identity: str, groups: Sequence[Group], cache_bytes: int) -> None:
        self._encoder, self._groups = encoder, groups
        self._keys = [
            content_key(identity, hashlib.sha256(group.tokens.tobytes()).hexdigest(), group.starts) for group in groups
        ]
        self._store = Store("features", cache_bytes)
        self._store.keep(self._keys)

    def table(self, groups: Sequence[int]) -> tuple[Table, Int[np.ndarray, "groups"]]:
        table, offsets = self.assemble(groups, padded=True)
        return replicate(table), offsets

    def assemble(
        self, groups: Sequence[int], *, padded: bool
    ) -> tuple[Shaped[np.ndarray, "tokens width"], Int[np.ndarray, "groups"]]:
        """The groups' features end to end, with equal groups held once."""
        distinct = {self._keys[index]: index for index in groups}
        lengths = [len(self._groups[index].tokens) for index in distinct.values()]
        offsets = dict(zip(distinct, _offsets(lengths), strict=True))
        size = power_of_two(sum(lengths), 1024) if padded else sum(lengths)
        table = np.zeros((size, self._encoder.width), self._encoder.dtype)
        for key, states in self._read(distinct):
            table[offsets[key] : offsets[key] + len(states)] = states
        return table, np.array([offsets[self._keys[index]] for index in groups], np.int32)

    def _read(self, wanted: dict[str, int]) -> Iterator[tuple[str, Shaped[np.ndarray, "tokens width"]]]:
        missing = {}
        for key, index in wanted.items():
            if (stored := self._store.get(key)) is None:
                missing[key] = self._groups[index]
            else:
                yield key, np.frombuffer(stored, self._encoder.dtype).reshape(-1, self._encoder.width)
        keys = list(missing)
        with progress_bar("Running the frozen layers", sum(len(g.tokens) for g in missing.values()), "tokens") as bar:
            for batch in self._encoder.outputs(list(missing.values())):
                self._store.put({keys[index]: states.tobytes() for index, states in batch.items()})
                bar.update(sum(map(len, batch.values())))
                yield from ((keys[index], states) for index, states in batch.items())


def frozen_features(
    encoder: PackedEncoder, identity: str, groups: Sequence[Group], memory_bytes: int, cache_bytes: int
) -> Features:
    """`identity` must hold all that the encoder's output depends on, beside the group itself."""
    streamed = Streamed(encoder, identity, groups, cache_bytes)
    if sum(len(group.tokens) for group in groups) * encoder.width * encoder.dtype.itemsize > memory_bytes:
        return streamed
    return Resident(*streamed.assemble(range(len(groups)), padded=False))


def _offsets(lengths: Sequence[int]) -> Int[np.ndarray, "groups"]:
    return np.cumsum([0, *lengths], dtype=np.int32)[:-1]
