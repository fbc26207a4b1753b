"""What the frozen layers make of each group: computed once, and kept on its device or else on disk."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Array, Int, Shaped
from tqdm import tqdm

from lfjax import hosts
from lfjax.batching import power_of_two
from lfjax.cache import Store, content_key
from lfjax.devices import (
    device_count,
    distribute,
    distributed_zeros,
    free_bytes,
    on_accelerator,
    own_share,
    parallel,
    replicate,
)
from lfjax.models.packed import Group, PackedEncoder
from lfjax.progress import progress_bar

Table = Shaped[Array, "devices tokens width"]

_CPU_BYTES = 1e9
_SHARE_OF_ACCELERATOR = 0.7
_STREAMED_BYTES_A_CALL = 2.5e8


class Features(Protocol):
    tokens_a_call: float
    """The most that a device should be asked for at once."""

    def table(self, groups: Int[np.ndarray, "all_devices *wanted"]) -> tuple[Table, Int[np.ndarray, "devices *wanted"]]:
        """The tokens of each local device's groups, and the row at which each begins. -1 is no group."""


class Homes:
    """The device of each group, and its rows there. Every device's table has one size, on every host."""

    def __init__(self, devices: Int[np.ndarray, "groups"], lengths: Int[np.ndarray, "groups"]) -> None:
        self.offsets, self.size = np.zeros(len(devices), np.int32), 1
        for device in range(device_count()):
            ends = np.cumsum(lengths[devices == device])
            self.offsets[devices == device] = ends - lengths[devices == device]
            self.size = max(self.size, int(ends.max(initial=0)))
        own = own_share(np.arange(device_count()))
        self.local, self.local_count = devices - own[0], len(own)
        self.own: list[int] = np.flatnonzero(np.isin(devices, own)).tolist()

    def fill(
        self, found: Iterator[tuple[int, Shaped[np.ndarray, "_tokens width"]]], width: int, dtype: np.dtype
    ) -> Table:
        table = _aligned_zeros((self.local_count, self.size, width), dtype)
        for group, states in found:
            table[self.local[group], self.offsets[group] : self.offsets[group] + len(states)] = states
        return distribute(table)


class Resident:
    """Features that stay on the devices."""

    tokens_a_call = np.inf

    def __init__(self, table: Table, homes: Homes) -> None:
        self._table, self._offsets = table, homes.offsets

    def table(self, groups: Int[np.ndarray, "all_devices *wanted"]) -> tuple[Table, Int[np.ndarray, "devices *wanted"]]:
        return self._table, self._offsets[own_share(groups)]


class Streamed:
    """Features read from the disk cache as they are wanted, and computed if they are not there."""

    def __init__(
        self, encoder: PackedEncoder, identity: str, groups: Sequence[Group], own: list[int], cap: int
    ) -> None:
        self._encoder, self._groups = encoder, groups
        self._lengths = np.array([*(len(group.tokens) for group in groups), 0])
        self._keys = {
            index: content_key(
                identity, hashlib.sha256(groups[index].tokens.tobytes()).hexdigest(), groups[index].starts
            )
            for index in own
        }
        self._store = Store("features", cap)
        self._store.keep(list(self._keys.values()))
        self.tokens_a_call = _STREAMED_BYTES_A_CALL / (encoder.width * encoder.dtype.itemsize)

    def table(self, groups: Int[np.ndarray, "all_devices *wanted"]) -> tuple[Table, Int[np.ndarray, "devices *wanted"]]:
        wanted = groups.ravel()
        homes = Homes(np.arange(len(groups)).repeat(groups[0].size), self._lengths[wanted])
        homes.size = power_of_two(homes.size, 1024)
        places = {int(wanted[place]): place for place in homes.own if wanted[place] >= 0}
        found = ((places[group], states) for group, states in self.read(list(places)))
        return homes.fill(found, self._encoder.width, self._encoder.dtype), own_share(
            homes.offsets.reshape(groups.shape)
        )

    def read(self, wanted: Sequence[int]) -> Iterator[tuple[int, Shaped[np.ndarray, "_tokens width"]]]:
        missing: dict[str, list[int]] = {}
        for index in wanted:
            if (stored := self._store.get(self._keys[index])) is None:
                missing.setdefault(self._keys[index], []).append(index)
            else:
                yield index, np.frombuffer(stored, self._encoder.dtype).reshape(-1, self._encoder.width)
        keys, groups = list(missing), [self._groups[alike[0]] for alike in missing.values()]
        with _frozen_pass(groups) as bar:
            for batch in self._encoder.outputs(groups):
                self._store.put({keys[place]: states.tobytes() for place, states in batch.items()})
                bar.update(sum(map(len, batch.values())))
                yield from ((index, states) for place, states in batch.items() for index in missing[keys[place]])


def frozen_features(
    encoder: PackedEncoder,
    identity: Callable[[], str],
    groups: Sequence[Group],
    homes: Homes,
    memory_gb: float | None,
    cache_gb: float,
) -> Features:
    """`identity` must give all that the encoder's output depends on, beside the group itself."""
    if memory_gb is not None:
        room = memory_gb * 1e9
    elif free := free_bytes():
        room = _SHARE_OF_ACCELERATOR * free
    else:
        room = _CPU_BYTES / homes.local_count
    fits = all(hosts.gather(homes.size * encoder.width * encoder.dtype.itemsize <= room))
    if fits and on_accelerator():  # it computes them faster than a disk would take or give them
        return Resident(computed_in_place(encoder, groups, homes), homes)
    streamed = Streamed(encoder, identity(), groups, homes.own, int(cache_gb * 1e9))
    return Resident(homes.fill(streamed.read(homes.own), encoder.width, encoder.dtype), homes) if fits else streamed


def computed_in_place(encoder: PackedEncoder, groups: Sequence[Group], homes: Homes) -> Table:
    """The table, without its states ever leaving the devices."""
    table, own = distributed_zeros((homes.size, encoder.width), encoder.dtype), [groups[index] for index in homes.own]
    with _frozen_pass(own) as bar:
        for batch in encoder.batches(own):
            # Each device is shown every token, and drops those that it is told to put past its table's end.
            rows = np.full((homes.local_count, *batch.hidden.shape[:3]), homes.size, np.int32)
            for place, (device, row, column) in batch.places.items():
                group, length = homes.own[place], len(own[place].tokens)
                first = homes.offsets[group]
                rows[homes.local[group], device, row, column : column + length] = np.arange(first, first + length)
            table = _put(table, rows, replicate(batch.hidden))
            bar.update(int((rows < homes.size).sum()))
    return table


_put = parallel(lambda table, rows, states: table.at[rows].set(states, mode="drop"), (0, 0, None), donate=(0,))


def _frozen_pass(groups: Sequence[Group]) -> tqdm:
    return progress_bar("Running the frozen layers", sum(len(group.tokens) for group in groups), "tokens")


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A CPU device takes memory that starts at a multiple of 64 as it is, and would copy any other."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
