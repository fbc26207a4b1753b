"""Kills, full disks and damaged files. Each must end in a correct resume or a clear message."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

import lfjax
import tiny
from lfjax.cli import main

KILLED_AT_A_WRITE = """
import itertools, os, re, signal, sys
from lfjax.cli import main

root, fatal, writes = sys.argv[1], int(sys.argv[2]), itertools.count()

def watch(event, details):
    writing = event in ("os.rename", "shutil.copyfile") or (event == "open" and details[2] & os.O_WRONLY)
    path = str(details[0]) if writing else ""
    # The ledger is written with calls in flight, which a kill may repeat; the curves, in every epoch.
    if path.startswith(root) and not re.search("usage|tensorboard", path) and next(writes) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
sys.exit(main(sys.argv[3:]))
"""
WITH_SMALL_FILES = """
import resource, sys
from lfjax.cli import main

resource.setrlimit(resource.RLIMIT_FSIZE, [int(sys.argv[2])] * 2)
sys.exit(main(sys.argv[3:]))
"""


def train(script, number, folder, config):
    command = [sys.executable, "-c", script, folder, str(number), "train", "--workdir", folder / "run"]
    environment = os.environ | {"LFJAX_CACHE": str(folder / "cache")}
    return subprocess.run([*command, *tiny.flags(config)], env=environment, capture_output=True, text=True, check=False)


def methods(run):
    return json.loads((run / "results.json").read_text())["methods"]


@pytest.mark.slow
def test_a_run_killed_at_random_writes_ends_as_an_unbroken_one(editing_config, editing_run, obedient, tmp_path):
    rng, kills, before = random.Random(0), 0, len(obedient.bodies)
    config = editing_config.override({"evaluate.baselines": ()})
    while (
        done := train(KILLED_AT_A_WRITE, rng.randrange(4, 9) + 2 * kills, tmp_path, config)
    ).returncode == -signal.SIGKILL:
        kills += 1
        assert kills < 20
    assert done.returncode == 0, done.stderr
    assert kills >= 4
    assert methods(tmp_path / "run").items() <= methods(editing_run).items()
    prompts = [json.dumps(body) for body in obedient.bodies[before:]]
    assert len(prompts) == len(set(prompts))


@pytest.mark.slow
def test_a_full_disk_is_a_message_and_the_run_resumes(given_config, given_run, tmp_path):
    for most_bytes in (1000, 50_000, 150_000):
        done = train(WITH_SMALL_FILES, most_bytes, tmp_path, given_config)
        assert done.returncode == 2, done.stderr
        assert "Traceback" not in done.stderr
    assert train(WITH_SMALL_FILES, 10**9, tmp_path, given_config).returncode == 0
    assert methods(tmp_path / "run") == methods(given_run)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2 - 1)


@pytest.mark.parametrize(
    "name",
    [
        *(f"reranker/{name}" for name in ("model.safetensors", "tokenizer.json", "config.json", "selection.json")),
        *("reranker/calibration.json", "reranker/training.json", "config.json", "candidates/test.jsonl"),
    ],
)
def test_a_file_of_a_run_that_is_cut_short_is_named(given_run, tmp_path, capfd, name):
    cut_short(shutil.copytree(given_run, tmp_path / "run") / name)
    assert main(["evaluate", "--workdir", str(tmp_path / "run")]) == 2
    assert name.rpartition("/")[2] in capfd.readouterr().err


def test_a_cache_file_that_is_cut_short_is_named(given_run, tmp_path, cold_cache, capfd):
    command = [sys.executable, "-c", "from lfjax.cache import Store; Store('scores').put({'k': bytes(99_999)})"]
    subprocess.run(command, check=True)
    cut_short(cold_cache / "scores.sqlite")
    assert main(["evaluate", "--workdir", str(shutil.copytree(given_run, tmp_path / "run"))]) == 2
    assert "scores.sqlite" in capfd.readouterr().err


def test_a_checkpoint_that_is_cut_short_is_named_and_the_remedy_works(given_config, given_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lfjax.stages.faithfulness.save_faithful", lambda *_: sys.exit(1))
        with pytest.raises(SystemExit):
            lfjax.train(given_config, tmp_path)
    phase = tmp_path / "reranker/checkpoints/whole"
    cut_short(max(phase.rglob("*"), key=lambda path: path.stat().st_size))
    with pytest.raises(lfjax.UserError, match=f"{phase} cannot be read"):
        lfjax.train(given_config, tmp_path)
    shutil.rmtree(phase)
    assert lfjax.train(given_config, tmp_path)["methods"] == methods(given_run)
