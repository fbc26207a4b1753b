import collections
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import lfjax
import tiny
from lfjax import forms
from mock_server import source_of

pytestmark = pytest.mark.slow


def train_on(devices, workdir, config, fates=("none",), status=0):
    """A process for each fate, each with that many devices. Returns what the first one logged."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        coordinator = f"127.0.0.1:{listener.getsockname()[1]}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    environment |= {"JAX_PLATFORMS": "cpu"} if devices * len(fates) > 1 else {}
    environment |= {"LFJAX_CACHE": str(workdir.parent / "cache"), "no_proxy": "127.0.0.1"}
    logs, processes = [tempfile.TemporaryFile("w+") for _ in fates], []  # noqa: SIM115
    for host, (fate, log) in enumerate(zip(fates, logs, strict=True)):
        command = [sys.executable, Path(__file__).with_name("on_devices.py"), fate, workdir]
        if len(fates) > 1:
            command += ["--coordinator", coordinator, "--hosts", str(len(fates)), "--host", str(host)]
        processes.append(subprocess.Popen([*command, *tiny.flags(config)], env=environment, stderr=log))
    try:
        statuses = [process.wait(400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    said = [(log.seek(0), log.read(), log.close())[1] for log in logs]
    assert statuses == [status] * len(fates), "\n".join(said)
    return said[0]


def history(run, model="reranker"):
    return json.loads((run / model / "training.json").read_text())["history"]


def assert_alike(run, other, models=("reranker",)):
    for model in models:
        for ours, theirs in zip(history(run, model), history(other, model), strict=True):
            assert ours["train_loss"] == pytest.approx(theirs["train_loss"], abs=1e-5)
            assert ours["dev_loss"] == pytest.approx(theirs["dev_loss"], abs=1e-5)
    picks = [[row["picks"] for row in tiny.read_jsonl(folder / "predictions.jsonl")] for folder in (run, other)]
    assert picks[0] == picks[1]
    report = json.loads((run / "report.json").read_text())
    assert report["gradient"] == pytest.approx(3)
    on_one_device = [[c.score for c in row.candidates] for row in lfjax.load(run).predict(tiny.rated_rows(13))]
    np.testing.assert_allclose(report["scores"]["13"], on_one_device, atol=1e-5)
    np.testing.assert_allclose(report["scores"]["3"], on_one_device[:3], atol=1e-5)
    return report["devices"]


@pytest.fixture(scope="module")
def with_parser(quality_config, t5_folder, tmp_path_factory):
    changes = {"parser.enabled": True, "parser.model": str(t5_folder), "parser.epochs": 2, "parser.pairs_per_step": 6}
    config, workdir = quality_config.override(changes), tmp_path_factory.mktemp("alone") / "run"
    lfjax.train(config, workdir)
    return config, workdir


@pytest.mark.parametrize(("devices", "hosts", "memory"), [(2, 1, None), (4, 1, None), (2, 2, 0)])
def test_the_reranker_and_a_t5_train_alike_on_any_devices(with_parser, tmp_path, devices, hosts, memory):
    config, alone = with_parser
    train_on(devices, tmp_path / "run", config.override({"reranker.memory_gb": memory}), ["none"] * hosts)
    assert assert_alike(tmp_path / "run", alone, ("reranker", "parser")) == devices * hosts
    if hosts > 1:
        sizes = [path.stat().st_size for path in sorted((tmp_path / "cache").glob("features*.sqlite"))]
        assert len(sizes) == 2
        assert sizes[0] == pytest.approx(sizes[1], rel=0.3)


@pytest.mark.parametrize(("kind", "phase"), [("given", "whole"), ("quality", "layers")])
def test_a_killed_run_resumes_bit_for_bit(kind, phase, request, tmp_path):
    config, whole = request.getfixturevalue(f"{kind}_config"), request.getfixturevalue(f"{kind}_run")
    train_on(1, run := tmp_path / "run", config, [f"{phase}:KILL"], -signal.SIGKILL)
    lfjax.train(config, run)
    assert history(run) == history(whole)
    assert (run / "reranker/model.safetensors").read_bytes() == (whole / "reranker/model.safetensors").read_bytes()


def test_a_run_resumes_on_other_devices_and_hosts_after_kills_and_a_sigterm(quality_config, quality_run, tmp_path):
    config = quality_config
    train_on(4, run := tmp_path / "run", config, ["head:KILL"], -signal.SIGKILL)
    assert "Resuming the head after 1 epochs" in train_on(4, run, config, ["layers:KILL"], -signal.SIGKILL)
    # Only the second host is told to stop, in the fifth epoch.
    assert "Resuming the layers after 1 epochs and 2 steps" in train_on(2, run, config, ["none", "4:TERM"], 143)
    assert "Resuming the layers after 2 epochs and 1 steps" in train_on(1, run, config)
    assert_alike(run, quality_run)


def test_hosts_make_no_call_twice_and_a_later_run_on_one_makes_none(encoder_folder, serve, tmp_path):
    server, pairs = serve(), [{"source": row["source"], "reference": row["reference"]} for row in tiny.rated_rows(40)]
    changes = {"data.train": str(tiny.write_jsonl(tmp_path / "rows.jsonl", pairs)), "generate.candidates": 3}
    config = tiny.config(encoder_folder, changes | {"llm.model": "openai:a", "llm.base_url": server.url})
    train_on(1, tmp_path / "hosts", config, ["none"] * 2)
    assert collections.Counter(map(source_of, server.bodies)) == {forms.read(row["source"]).plain: 1 for row in pairs}
    assert json.loads((tmp_path / "hosts/results.json").read_text())["costs"]["requests"] == 40
    assert 10 < (tmp_path / "hosts/usage.host1.jsonl").read_text().count("\n") < 30
    train_on(1, tmp_path / "alone", config)
    assert len(server.bodies) == 40
    assert_alike(tmp_path / "hosts", tmp_path / "alone")
