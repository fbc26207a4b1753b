"""The compiled training steps, and which examples each device gets in them."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from lfjax.devices import own_share, parallel, split_over_devices, sum_over_devices

Loss = Callable[[Any, Any, Any, Int[Array, "batch"], Array], tuple[Float[Array, ""], Array]]
"""A device's share of a step, as a sum of losses and the number of its terms. It is given the model, the data that
examples share, their own arrays, their indices and the epoch's key. Dropout must depend on the last two alone."""


class Examples(Protocol):
    steps_per_call: int
    """How many steps one launch should run."""
    tokens: int
    """The real tokens in an epoch."""
    flops: float
    """The operations that their products need."""

    def __len__(self) -> int: ...

    def arrange(self, order: Int[np.ndarray, "steps batch"], epoch: int) -> Int[np.ndarray, "steps batch"]:
        """An epoch's shuffled steps, with any change that suits these examples on every kind of device."""

    def gather(self, indices: Int[np.ndarray, "all_devices steps parts batch"]) -> tuple[Any, Any]:
        """For this host's devices: the data that each one's examples share, and their own arrays. -1 is padding.

        The shapes must be the same on every host.
        """


def make_steps(
    loss: Loss, structure: jax.tree_util.PyTreeDef, optimizer: optax.GradientTransformation
) -> Callable[..., Any]:
    """The program that takes `count` steps, each on the mean loss of its examples over all devices.

    A state is a model's leaves and the optimizer's state: walking a module would cost more than a small step.
    It gives the new state, the sum of the losses, their number, and how many devices were told to stop.
    """

    def loss_of_leaves(leaves: list[Array], *inputs: Any) -> tuple[Float[Array, ""], Array]:
        return loss(structure.unflatten(leaves), *inputs)

    def run_steps(
        state: Any,
        seed: Int[Array, "2"],
        stop: Bool[Array, ""],
        count: Int[Array, ""],
        indices: Int[Array, "steps parts batch"],
        shared: Any,
        batches: Any,
    ) -> tuple[Any, ...]:
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])

        def step(number: Int[Array, ""], carry: Any) -> Any:
            (params, optimizer_state), loss_sum, terms = carry

            def microbatch(place: Any) -> Any:
                index, batch = jax.tree.map(lambda array: array[number, place], (indices, batches))
                return jax.value_and_grad(loss_of_leaves, has_aux=True)(params, shared, batch, index, key)

            if (parts := indices.shape[1]) == 1:
                local = microbatch(0)
            else:
                zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(microbatch, 0))
                local = jax.lax.fori_loop(0, parts, lambda n, sums: optax.tree.add(sums, microbatch(n)), zeros)
            # Reduce after differentiating: a psum inside the loss would scale the gradient by the device count.
            (total, real), gradient = sum_over_devices(local)
            updates, optimizer_state = optimizer.update(jax.tree.map(lambda g: g / real, gradient), optimizer_state)
            return (optax.apply_updates(params, updates), optimizer_state), loss_sum + total, terms + real

        done = jax.lax.fori_loop(0, count, step, (state, jnp.zeros(()), jnp.zeros((), jnp.int32)))
        return *done, sum_over_devices(stop.astype(jnp.int32))

    return parallel(run_steps, (None, None, 0, None, 0, 0, 0), reduced=True, donate=(0,))


def launch_arguments(
    examples: Examples, steps: Int[np.ndarray, "steps batch"], at_once: int | None = None, *, stop: bool = False
) -> tuple[Any, ...]:
    """What `make_steps`'s program takes after its state and seed. A device takes its share `at_once` at a time."""
    shards = split_over_devices(np.pad(steps, ((0, examples.steps_per_call - len(steps)), (0, 0)), constant_values=-1))
    size = min(at_once or shards.shape[-1], shards.shape[-1])
    padded = np.pad(shards, ((0, 0), (0, 0), (0, -shards.shape[-1] % size)), constant_values=-1)
    indices = padded.reshape(*shards.shape[:2], -1, size)
    own = own_share(indices)
    return np.full(len(own), stop), np.int32(len(steps)), own, *examples.gather(indices)


def epoch_order(size: int, per_step: int, seed: int, epoch: int) -> Int[np.ndarray, "steps batch"]:
    """An example keeps its place within the batch, and so its device: a host needs the data of its own alone."""
    order, rng = _unshuffled(size, per_step), np.random.default_rng([seed, epoch])
    for column in order.T:
        rng.shuffle(column[: (column >= 0).sum()])
    return order


def example_devices(size: int, per_step: int) -> Int[np.ndarray, "examples"]:
    """The device that `epoch_order` gives each example to."""
    devices = np.zeros(size, np.int32)
    for device, shard in enumerate(split_over_devices(_unshuffled(size, per_step))):
        devices[shard[shard >= 0]] = device
    return devices


def _unshuffled(size: int, per_step: int) -> Int[np.ndarray, "steps batch"]:
    batch = min(per_step, size)
    return np.pad(np.arange(size, dtype=np.int32), (0, -size % batch), constant_values=-1).reshape(-1, batch)
