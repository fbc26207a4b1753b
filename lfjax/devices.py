"""The devices at hand: the one pmap, precision, and compiled programs kept between runs."""

import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from lfjax.cache import cache_folder
from lfjax.config import Precision

_AXIS = "devices"


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compute_dtype(precision: Precision) -> np.dtype:
    if precision == "auto":
        precision = "bfloat16" if on_accelerator() else "float32"
    return jnp.dtype(precision)


def matmul_flops(precision: Precision) -> float:
    """What one device reaches on a large product, in operations a second."""
    size = 8192 if on_accelerator() else 1536
    matrix = jnp.ones((size, size), compute_dtype(precision))
    return 2 * size**3 / min(timeit.repeat(lambda: (matrix @ matrix).block_until_ready(), number=1, repeat=5))


def keep_compiled_programs() -> None:
    """Store compiled programs in the cache, unless the user has chosen a place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def parallel(
    function: Callable[..., Any],
    in_axes: tuple[int | None, ...],
    *,
    reduced: bool = False,
    donate: tuple[int, ...] = (),
) -> Callable[..., Any]:
    """Run `function` on every local device.

    An argument whose axis is 0 is split by its leading axis; one whose axis is None is seen whole.
    A `reduced` function must give the same result on every device, and one copy comes back.
    """
    return jax.pmap(function, _AXIS, in_axes=in_axes, out_axes=None if reduced else 0, donate_argnums=donate)


def sum_over_devices(tree: Any) -> Any:
    """Inside `parallel`: the sum of every device's `tree`. On one device, psum would only copy it."""
    return jax.lax.psum(tree, _AXIS) if jax.lax.axis_size(_AXIS) > 1 else tree


def replicate(tree: Any) -> Any:
    """Put a copy on every local device now, so that `parallel` need not at each call."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), (_AXIS,))
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))


def split_over_devices(indices: Int[np.ndarray, "*leading batch"]) -> Int[np.ndarray, "devices *leading share"]:
    """Deal a batch of indices to the local devices, filling up with -1."""
    devices = jax.local_device_count()
    padding = [(0, 0)] * (indices.ndim - 1) + [(0, -indices.shape[-1] % devices)]
    return np.stack(np.split(np.pad(indices, padding, constant_values=-1), devices, axis=-1))
