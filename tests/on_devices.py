"""Run by test_devices.py in a new process, since the device count is fixed when JAX starts."""

import json
import os
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import lfjax
import tiny
from lfjax.cli import main
from lfjax.devices import replicate, split_over_devices
from lfjax.training import checkpoints, loop
from lfjax.training.steps import make_steps


def raw_gradient():
    """One plain gradient step on the mean of w * x over x = 1, 2, 6. Adam would hide a wrong scale."""
    optimizer = optax.sgd(1.0)
    steps = make_steps(lambda w, _, x, index, key: ((w * x).sum(where=index >= 0), (index >= 0).sum()), optimizer)
    indices = split_over_devices(np.array([[[0, 1, 2]]], np.int32))
    state = replicate((jnp.zeros(()), optimizer.init(jnp.zeros(()))))
    no, values = np.zeros(len(indices), bool), np.array([1, 2, 6, 99], np.float32)[indices]
    (weight, _), *_ = steps(state, np.zeros(2, np.int32), no, 1, indices, None, values)
    return -float(weight)


def die_after_a_save_within(phase):
    save = checkpoints.Checkpoints.save

    def save_then_die(self, arrays, progress):
        save(self, arrays, progress)
        if self._folder.name == phase and progress["history"] and (phase == "head" or progress["step"] == 2):
            os.kill(os.getpid(), signal.SIGKILL)

    loop.CHECKPOINT_SECONDS = 0
    checkpoints.Checkpoints.save = save_then_die


if __name__ == "__main__":
    fatal_phase, workdir, *flags = sys.argv[1:]
    if fatal_phase != "none":
        die_after_a_save_within(fatal_phase)
    assert main(["train", "--workdir", workdir, *flags]) == 0
    run = lfjax.load(workdir)
    scores = {n: [[c.score for c in row.candidates] for row in run.predict(tiny.rated_rows(n))] for n in (3, 13)}
    report = {"devices": jax.local_device_count(), "gradient": raw_gradient(), "scores": scores}
    Path(workdir, "report.json").write_text(json.dumps(report))
