"""Adam over all devices, with early stopping and exact resume."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import jax
import numpy as np
import optax

from lfjax import hosts
from lfjax.config import Precision
from lfjax.devices import matmul_flops, replicate
from lfjax.errors import Terminated, UserError
from lfjax.progress import progress_bar
from lfjax.training.checkpoints import Checkpoints
from lfjax.training.curves import rates, record_epoch
from lfjax.training.steps import Examples, Loss, epoch_order, launch_arguments, make_steps

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 50.0

M = TypeVar("M")


@dataclass(frozen=True)
class Schedule:
    name: str
    epochs: range
    examples_per_step: int
    learning_rate: float
    patience: int | None
    seed: int
    precision: Precision
    examples_at_once: int | None = None
    decays: bool = False
    """Whether the learning rate rises over the first twentieth of the steps, and then falls to nothing."""

    def optimizer(self, steps_per_epoch: int) -> optax.GradientTransformation:
        if not self.decays:
            return optax.adam(self.learning_rate)
        steps = len(self.epochs) * steps_per_epoch
        warmup_steps = math.ceil(steps / 20)
        warmup = optax.linear_schedule(1 / warmup_steps, 1.0, warmup_steps - 1)
        decay = optax.linear_schedule(self.learning_rate, 0.0, steps)
        return optax.adam(lambda step: warmup(step) * decay(step))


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
    curves: Path,
) -> Fit[M]:
    """Train every parameter of `model`, resuming from `folder`. `evaluate` gives a "dev_loss" after each epoch."""
    best, structure = jax.tree.flatten(_to_host(model))
    steps = math.ceil(len(examples) / schedule.examples_per_step)
    optimizer = schedule.optimizer(steps)
    run_steps = make_steps(loss, structure, optimizer)
    state, progress = (best, _to_host(optimizer.init(best))), _Progress()
    checkpoints = Checkpoints(folder)
    if restored := checkpoints.restore((state, best)):
        (state, best), progress = restored[0], _Progress(**restored[1])
        log.info("Resuming %s after %d epochs and %d steps.", schedule.name, len(progress.history), progress.step)
    state = replicate(_to_host(state))
    hosts.gather(None)  # the first sum over hosts has a short timeout
    saved_at = time.monotonic()

    def save_if(due: bool) -> None:
        nonlocal saved_at
        if due or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            _stop_unless(all(np.isfinite(leaf).all() for leaf in jax.device_get(state[0])))
            checkpoints.save((state, best), dataclasses.asdict(progress))
            saved_at = time.monotonic()

    done, size = len(progress.history) * steps + progress.step, examples.steps_per_call
    bar = progress_bar(f"Training {schedule.name}", len(schedule.epochs) * steps, "steps", done)
    with bar, _noting_sigterm() as terminated, ThreadPoolExecutor(1) as prefetcher:
        while not progress.finished(schedule):
            epoch = schedule.epochs[len(progress.history)]
            started, share = time.monotonic(), 1 - progress.step / steps
            shuffled = epoch_order(len(examples), schedule.examples_per_step, schedule.seed, epoch)
            order = examples.arrange(shuffled, epoch)
            launches = (
                launch_arguments(examples, order[n : n + size], schedule.examples_at_once, stop=terminated.is_set())
                for n in range(progress.step, steps, size)
            )
            prepared = prefetcher.submit(next, launches, None)
            while arguments := prepared.result():
                prepared = prefetcher.submit(next, launches, None)  # while the devices work
                state, *totals = run_steps(state, np.array([schedule.seed, epoch], np.int32), *arguments)
                loss_sum, terms, stopping = jax.device_get(totals)
                taken = min(size, steps - progress.step)
                bar.update(taken)
                progress.step += taken
                progress.loss_sum += float(loss_sum)
                progress.terms += int(terms)
                _stop_unless(math.isfinite(progress.loss_sum))
                save_if(stopping > 0)
                if stopping:
                    hosts.gather(None)  # no host may leave before the first has saved
                    raise Terminated
            work = share * len(examples), share * examples.tokens, share * examples.flops
            speed = rates(*work, time.monotonic() - started, matmul_flops(schedule.precision))
            record = {"epoch": epoch + 1, "train_loss": progress.loss_sum / progress.terms}
            record |= evaluate(jax.tree.unflatten(structure, state[0]))
            _stop_unless(math.isfinite(record["dev_loss"]))
            record_epoch(curves, record, speed)
            progress = _Progress(history=[*progress.history, record])
            if progress.epochs_since_best() == 0:
                best = _to_host(state[0])
            save_if(progress.finished(schedule))
    if any(hosts.gather(terminated.is_set())):
        raise Terminated
    last = _to_host(state[0])
    return Fit(jax.tree.unflatten(structure, last), jax.tree.unflatten(structure, best), progress.history)


@contextlib.contextmanager
def _noting_sigterm() -> Iterator[threading.Event]:
    """A scheduler's SIGTERM should cost no steps, so the loop saves before it stops. A host's own handler stays."""
    noted = threading.Event()
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda *_: noted.set())
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield noted


def _to_host(tree: M) -> M:
    """A true copy: a view of a device buffer would not survive its donation to the next step."""
    return jax.tree.map(np.array, tree)


def _stop_unless(finite: bool) -> None:
    if not finite:
        raise UserError("Training diverged: the loss is not finite. Start a new run with a lower learning rate.")
