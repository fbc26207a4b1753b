"""Adam over all local devices, with early stopping and exact resume."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from lfjax.devices import parallel, replicate, split_over_devices, sum_over_devices
from lfjax.errors import UserError
from lfjax.progress import progress_bar
from lfjax.training.checkpoints import Checkpoints

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 50.0

M = TypeVar("M")
Loss = Callable[[Any, Any, Any, Int[Array, "batch"], Array], tuple[Float[Array, ""], Array]]
"""A device's share of a step, as a sum of losses and the number of its terms. It is given the model, the data that
examples share, their own arrays, their indices and the epoch's key. Dropout must depend on the last two alone."""


class Examples(Protocol):
    steps_per_call: int
    """How many steps one launch should run."""

    def __len__(self) -> int: ...

    def arrange(self, order: Int[np.ndarray, "steps batch"]) -> Int[np.ndarray, "steps batch"]:
        """An epoch's shuffled steps, with any change that suits these examples on every kind of device."""

    def gather(self, indices: Int[np.ndarray, "devices steps batch"]) -> tuple[Any, Any]:
        """The data that the examples share, and their own arrays, led by devices and steps. -1 is padding."""


@dataclass(frozen=True)
class Schedule:
    name: str
    epochs: range
    examples_per_step: int
    learning_rate: float
    patience: int | None
    seed: int
    decays: bool = False
    """Whether the learning rate rises over the first twentieth of the steps, and then falls to nothing."""

    def optimizer(self, steps_an_epoch: int) -> optax.GradientTransformation:
        if not self.decays:
            return optax.adam(self.learning_rate)
        steps, peak = len(self.epochs) * steps_an_epoch, self.learning_rate
        return optax.adam(lambda step: peak * jnp.minimum((step + 1) / math.ceil(steps / 20), 1) * (1 - step / steps))


@dataclass
class _Progress:
    step: int = 0
    """Steps done in the epoch under way."""
    loss_sum: float = 0.0
    terms: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)

    def epochs_since_best(self) -> int:
        return len(self.history) - 1 - int(np.argmin([epoch["dev_loss"] for epoch in self.history]))

    def finished(self, schedule: Schedule) -> bool:
        impatient = bool(self.history) and self.epochs_since_best() == schedule.patience
        return impatient or len(self.history) == len(schedule.epochs)


@dataclass(frozen=True)
class Fit(Generic[M]):
    last: M
    best: M
    """The model after the epoch with the lowest dev loss."""
    history: list[dict[str, float]]


def fit(
    model: M,
    loss: Loss,
    examples: Examples,
    evaluate: Callable[[M], dict[str, float]],
    schedule: Schedule,
    folder: Path,
) -> Fit[M]:
    """Train every parameter of `model`, resuming from `folder`. `evaluate` gives a "dev_loss" after each epoch."""
    # Plain lists pass through the compiled step: walking a module would cost more than a small step.
    best, structure = jax.tree.flatten(_to_host(model))
    steps = math.ceil(len(examples) / schedule.examples_per_step)
    optimizer = schedule.optimizer(steps)
    run_steps = make_steps(lambda leaves, *rest: loss(jax.tree.unflatten(structure, leaves), *rest), optimizer)
    state, progress = (best, _to_host(optimizer.init(best))), _Progress()
    checkpoints = Checkpoints(folder)
    if restored := checkpoints.restore((state, best)):
        (state, best), progress = restored[0], _Progress(**restored[1])
        log.info("Resuming %s after %d epochs and %d steps.", schedule.name, len(progress.history), progress.step)
    state = replicate(_to_host(state))
    saved_at = time.monotonic()

    def save_if(due: bool) -> None:
        nonlocal saved_at
        if due or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            _stop_unless(all(np.isfinite(leaf).all() for leaf in jax.device_get(state[0])))
            checkpoints.save((state, best), dataclasses.asdict(progress))
            saved_at = time.monotonic()

    done = len(progress.history) * steps + progress.step
    with progress_bar(f"Training {schedule.name}", len(schedule.epochs) * steps, "steps", done) as bar:
        while not progress.finished(schedule):
            epoch = schedule.epochs[len(progress.history)]
            order = examples.arrange(_epoch_order(len(examples), schedule, epoch))
            key = jax.random.fold_in(jax.random.key(schedule.seed), epoch)
            while progress.step < steps:
                chunk = order[progress.step : progress.step + examples.steps_per_call]
                state, loss_sum, terms = run_steps(state, key, *launch_arguments(examples, chunk))
                progress.step += len(chunk)
                progress.loss_sum += float(loss_sum)
                progress.terms += int(terms)
                _stop_unless(math.isfinite(progress.loss_sum))
                bar.update(len(chunk))
                save_if(False)
            record = {"epoch": epoch + 1, "train_loss": progress.loss_sum / progress.terms}
            record |= evaluate(jax.tree.unflatten(structure, state[0]))
            _stop_unless(math.isfinite(record["dev_loss"]))
            log.info("  ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in record.items()))
            progress = _Progress(history=[*progress.history, record])
            if progress.epochs_since_best() == 0:
                best = _to_host(state[0])
            save_if(progress.finished(schedule))
    last = _to_host(state[0])
    return Fit(jax.tree.unflatten(structure, last), jax.tree.unflatten(structure, best), progress.history)


def make_steps(loss: Loss, optimizer: optax.GradientTransformation) -> Callable[..., Any]:
    """The compiled program that takes `count` steps, each on the mean loss of its examples over all devices."""

    def run_steps(
        state: Any, key: Array, count: Int[Array, ""], indices: Int[Array, "steps batch"], shared: Any, batches: Any
    ) -> tuple[Any, Float[Array, ""], Int[Array, ""]]:
        def step(number: Int[Array, ""], carry: Any) -> Any:
            (params, optimizer_state), loss_sum, terms = carry
            index, batch = jax.tree.map(lambda array: array[number], (indices, batches))
            # Reduce after differentiating: a psum inside the loss would scale the gradient by the device count.
            local = jax.value_and_grad(loss, has_aux=True)(params, shared, batch, index, key)
            (total, real), gradient = sum_over_devices(local)
            updates, optimizer_state = optimizer.update(jax.tree.map(lambda g: g / real, gradient), optimizer_state)
            return (optax.apply_updates(params, updates), optimizer_state), loss_sum + total, terms + real

        return jax.lax.fori_loop(0, count, step, (state, jnp.zeros(()), jnp.zeros((), jnp.int32)))

    return parallel(run_steps, (None, None, None, 0, None, 0), reduced=True, donate=(0,))


def launch_arguments(examples: Examples, steps: Int[np.ndarray, "steps batch"]) -> tuple[Any, ...]:
    """What `make_steps`'s program takes after its state and key."""
    indices = split_over_devices(np.pad(steps, ((0, examples.steps_per_call - len(steps)), (0, 0)), constant_values=-1))
    return len(steps), indices, *examples.gather(indices)


def _epoch_order(size: int, schedule: Schedule, epoch: int) -> Int[np.ndarray, "steps batch"]:
    order = np.random.default_rng([schedule.seed, epoch]).permutation(size).astype(np.int32)
    batch = min(schedule.examples_per_step, size)
    return np.pad(order, (0, -size % batch), constant_values=-1).reshape(-1, batch)


def _to_host(tree: M) -> M:
    """A true copy: a view of a device buffer would not survive its donation to the next step."""
    return jax.tree.map(np.array, tree)


def _stop_unless(finite: bool) -> None:
    if not finite:
        raise UserError("Training diverged: the loss is not finite. Start a new run with a lower learning rate.")
