"""The devices at hand: the one pmap, precision, and compiled programs kept between runs."""

import functools
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from lfjax import hosts
from lfjax.config import Precision

_AXIS = "devices"
_limit: int | None = None


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def local_devices() -> list[Any]:
    return jax.local_devices()[:_limit]


def use_at_most(count: int | None) -> None:
    """Leave this host's other devices idle, to measure scaling."""
    global _limit
    _limit = count


def device_count() -> int:
    """Over all the hosts that are working together."""
    return hosts.count() * len(local_devices())


def compute_dtype(precision: Precision) -> np.dtype:
    if precision == "auto":
        precision = "bfloat16" if on_accelerator() else "float32"
    return jnp.dtype(precision)


def rounds_in_training(precision: Precision) -> bool:
    """Whether a model that trains whole keeps float32 states and multiplies in bfloat16, as suits a CPU that can."""
    return precision == "auto" and not on_accelerator() and _cpu_has_bfloat16()


@functools.cache
def _cpu_has_bfloat16() -> bool:
    return sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text("utf-8")


def in_full(x: Array) -> str | None:
    """The precision of a product with `x`. By default an accelerator would round float32 to fewer bits."""
    return "float32" if x.dtype == jnp.float32 else None


@functools.cache
def matmul_flops(precision: Precision) -> float:
    """What one device reaches on a large product, in operations a second."""
    size, products = (8192, 8) if on_accelerator() else (1536, 1)
    # Random, because a GPU draws less power on equal numbers and then runs faster.
    matrix = jax.random.normal(jax.random.key(0), (size, size), compute_dtype(precision))
    wide = None if on_accelerator() else jnp.float32

    def multiply() -> None:
        settings: dict[str, Any] = {"precision": in_full(matrix), "preferred_element_type": wide}
        jax.block_until_ready([jnp.matmul(matrix, matrix, **settings) for _ in range(products)])

    return 2 * size**3 * products / min(timeit.repeat(multiply, number=1, repeat=5))


def free_bytes() -> int | None:
    """On one accelerator."""
    stats = local_devices()[0].memory_stats() if on_accelerator() else None
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats and stats.get("bytes_limit") else None


def peak_bytes() -> int:
    """The most memory that an accelerator has held, or else this process."""
    if on_accelerator():
        return max((device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in local_devices())
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def parallel(
    function: Callable[..., Any],
    in_axes: tuple[int | None, ...],
    *,
    reduced: bool = False,
    donate: tuple[int, ...] = (),
) -> Callable[..., Any]:
    """Run `function` on every local device.

    An argument whose axis is 0 is split by its leading axis; one whose axis is None is seen whole.
    A `reduced` function spans all hosts. It must give the same result on every device, and one copy comes back.
    """

    @functools.cache
    def on(devices: tuple[Any, ...] | None) -> Callable[..., Any]:
        out_axes = None if reduced else 0
        return jax.pmap(function, _AXIS, in_axes=in_axes, out_axes=out_axes, donate_argnums=donate, devices=devices)

    return lambda *arguments: on(None if reduced and hosts.count() > 1 else tuple(local_devices()))(*arguments)


def sum_over_devices(tree: Any) -> Any:
    """Inside `parallel`: the sum of every device's `tree`. On one device, psum would only copy it."""
    return jax.lax.psum(tree, _AXIS) if jax.lax.axis_size(_AXIS) > 1 else tree


def replicate(tree: Any) -> Any:
    """Put a copy on every local device now, so that `parallel` need not at each call."""
    return jax.device_put(tree, _sharding())


def distribute(array: Shaped[np.ndarray, "devices ..."]) -> Shaped[Array, "devices ..."]:
    return jax.device_put(array, _sharding(_AXIS))


def distributed_zeros(shape: tuple[int, ...], dtype: np.dtype) -> Shaped[Array, "devices ..."]:
    return jnp.zeros((len(local_devices()), *shape), dtype, device=_sharding(_AXIS))


def split_over_devices(indices: Int[np.ndarray, "*leading batch"]) -> Int[np.ndarray, "all_devices *leading share"]:
    """Shard a batch of indices over the devices of all hosts, filling up with -1."""
    padding = [(0, 0)] * (indices.ndim - 1) + [(0, -indices.shape[-1] % device_count())]
    return np.stack(np.split(np.pad(indices, padding, constant_values=-1), device_count(), axis=-1))


def own_share(array: Shaped[np.ndarray, "all_devices ..."]) -> Shaped[np.ndarray, "devices ..."]:
    """This host's part of what `split_over_devices` gave."""
    return np.split(array, hosts.count())[hosts.index()]


def _sharding(*axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(np.array(local_devices()), (_AXIS,)), jax.P(*axes))
