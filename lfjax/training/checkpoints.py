"""Orbax checkpoints of host arrays, which open on any number of devices."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from lfjax.errors import UserError


class Checkpoints:
    """The latest arrays and JSON progress of one training phase."""

    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(1),
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
        )
        self._folder = folder
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, arrays: Any, progress: dict[str, Any]) -> None:
        leaves = {str(number): np.asarray(leaf) for number, leaf in enumerate(jax.tree.leaves(arrays))}
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(leaves), progress=ocp.args.JsonSave(progress))
        self._manager.save((self._manager.latest_step() or 0) + 1, args=items, force=True)

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        if (latest := self._manager.latest_step()) is None:
            return None
        leaves, structure = jax.tree.flatten(like)
        target = {str(number): np.empty(leaf.shape, leaf.dtype) for number, leaf in enumerate(leaves)}
        items = ocp.args.Composite(arrays=ocp.args.StandardRestore(target), progress=ocp.args.JsonRestore())
        try:
            restored = self._manager.restore(latest, args=items)
        except Exception as error:  # Orbax reports a damaged file as a bare Exception.
            raise UserError(
                f"The checkpoint in {self._folder} cannot be read ({str(error)[:200]}). "
                "Delete that folder to train this phase again."
            ) from None
        return jax.tree.unflatten(structure, [restored["arrays"][name] for name in target]), restored["progress"]
