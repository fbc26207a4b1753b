"""Orbax checkpoints of host arrays, which open on any number of devices."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lfjax import hosts
from lfjax.errors import UserError
from lfjax.runtime import logging_left_alone

with logging_left_alone():
    import orbax.checkpoint as ocp


class Checkpoints:
    """The latest arrays and JSON progress of one training phase. Only the first host touches the files."""

    @logging_left_alone()
    def __init__(self, folder: Path) -> None:
        self._folder, self._manager = folder, None
        if hosts.index() > 0:
            return
        alone = ocp.options.MultiprocessingOptions(active_processes={0} if hosts.joined_as() is not None else None)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(1),
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            create=False,
            multiprocessing_options=alone,
        )
        folder.mkdir(parents=True, exist_ok=True)
        handlers = {
            # Weights hardly compress, and trying takes a tenth of a CPU's training time.
            "arrays": ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone),
            "progress": ocp.JsonCheckpointHandler(multiprocessing_options=alone),
        }
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options, item_handlers=handlers)

    @logging_left_alone()
    def save(self, arrays: Any, progress: dict[str, Any]) -> None:
        if self._manager is None:
            return
        leaves = {str(number): np.asarray(leaf) for number, leaf in enumerate(jax.tree.leaves(arrays))}
        items = ocp.args.Composite(arrays=ocp.args.PyTreeSave(leaves), progress=ocp.args.JsonSave(progress))
        try:
            self._manager.save((self._manager.latest_step() or 0) + 1, args=items, force=True)
        except (ValueError, OSError) as error:  # TensorStore reports a full disk as a ValueError.
            raise UserError(
                f"Cannot write a checkpoint in {self._folder} ({str(error)[:300]}). Free some space; the same "
                "command resumes from the last one."
            ) from None

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        arrays, progress = self._read(like) or (like, None)
        progress = hosts.gather(progress)[0]
        if progress is None:
            return None
        if hosts.count() > 1:
            arrays = multihost_utils.broadcast_one_to_all(arrays)
        return arrays, progress

    @logging_left_alone()
    def _read(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        if self._manager is None or (latest := self._manager.latest_step()) is None:
            return None
        leaves, structure = jax.tree.flatten(like)
        target = {str(number): np.empty(leaf.shape, leaf.dtype) for number, leaf in enumerate(leaves)}
        arrays = ocp.args.PyTreeRestore(target, ocp.checkpoint_utils.construct_restore_args(target))
        items = ocp.args.Composite(arrays=arrays, progress=ocp.args.JsonRestore())
        try:
            restored = self._manager.restore(latest, args=items)
        except Exception as error:  # Orbax reports a damaged file as a bare Exception.
            raise UserError(
                f"The checkpoint in {self._folder} cannot be read ({str(error)[:200]}). "
                "Delete that folder to train this phase again."
            ) from None
        return jax.tree.unflatten(structure, [restored["arrays"][name] for name in target]), restored["progress"]
