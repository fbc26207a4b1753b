import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lfjax
import tiny


def train_on(devices, workdir, config, dying_in="none"):
    command = [sys.executable, Path(__file__).with_name("on_devices.py"), dying_in, workdir, *tiny.flags(config)]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == (0 if dying_in == "none" else -signal.SIGKILL), done.stderr
    return done.stderr


def history(run):
    return json.loads((run / "reranker/training.json").read_text())["history"]


def test_a_killed_run_resumes_bit_for_bit(given_config, given_run, tmp_path):
    train_on(1, tmp_path, given_config, dying_in="layers")
    lfjax.train(given_config, tmp_path)
    assert history(tmp_path) == history(given_run)
    assert (tmp_path / "reranker/model.safetensors").read_bytes() == (
        given_run / "reranker/model.safetensors"
    ).read_bytes()


def test_a_run_killed_before_and_after_the_unfreeze_resumes_on_other_devices(given_config, given_run, tmp_path):
    train_on(4, tmp_path, given_config, dying_in="head")
    assert "Resuming the head after 1 epochs" in train_on(3, tmp_path, given_config, dying_in="layers")
    assert "Resuming the layers after 1 epochs and 2 steps" in train_on(4, tmp_path, given_config)

    for resumed, unbroken in zip(history(tmp_path), history(given_run), strict=True):
        assert resumed["train_loss"] == pytest.approx(unbroken["train_loss"], abs=1e-5)
        assert resumed["dev_loss"] == pytest.approx(unbroken["dev_loss"], abs=1e-5)
    outputs = [[row["output"] for row in tiny.read_jsonl(run / "predictions.jsonl")] for run in (tmp_path, given_run)]
    assert outputs[0] == outputs[1]
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["devices"] == 4
    assert report["gradient"] == pytest.approx(3)
    on_one_device = [[c.score for c in row.candidates] for row in lfjax.load(tmp_path).predict(tiny.rated_rows(13))]
    np.testing.assert_allclose(report["scores"]["13"], on_one_device, atol=1e-5)
    np.testing.assert_allclose(report["scores"]["3"], on_one_device[:3], atol=1e-5)
