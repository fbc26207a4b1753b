"""Runs and caches that the releases of formats 1 and 2 wrote: today's code opens and resumes them, and pays no more."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import lfjax
import tiny
from lfjax.cli import main
from mock_server import MockServer, error, obey, source_of

pytestmark = pytest.mark.slow

RELEASES = {1: "ea47520", 2: "d16719a"}
PAID_BEFORE_THE_STOP = 10


class Old(NamedTuple):
    folder: Path
    settings: dict
    """Its config, the rows that it predicted, and where it was stopped."""
    server: MockServer
    paid: list
    """The requests that the old release had answered."""

    def train(self, workdir=None, flags=()):
        config = lfjax.Config().override(self.settings["config"])
        return main(["train", "--workdir", str(workdir or self.folder), *tiny.flags(config), *flags])

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    @property
    def new_calls(self):
        return self.server.answered[len(self.paid) :]


def plan(version, folder, encoder, t5, servers):
    """The runs that a release writes, in order. The last one kills its process."""
    rated = tiny.rated_rows(40)
    pairs = [{"source": row["source"], "reference": row["reference"]} for row in rated]
    files = {"rated": rated, "pairs": pairs, "flawed": tiny.flawed_rows(40)}
    files = {name: str(tiny.write_jsonl(folder / f"{name}.jsonl", rows)) for name, rows in files.items()}
    base = {
        "precision": "float32", "reranker.model": str(encoder), "quality.metrics": ["chrf"], "reranker.epochs": 3,
        "reranker.head_epochs": 1, "reranker.learning_rate": 3e-3, "reranker.lists_per_step": 4,
        "reranker.neighbour_lists": 0, "reranker.dropout": 0.0, "evaluate.resamples": 200,
    }  # fmt: skip
    given = base | {"data.train": files["rated"], "llm.model": "/no/such/llm"}
    parser = given | {"parser.enabled": True, "parser.model": str(t5), "parser.epochs": 2}
    api = base | {"data.train": files["pairs"], "llm.model": "openai:a", "generate.candidates": 3, "llm.concurrency": 1}
    editing = api | {
        "data.train": files["flawed"], "generate.candidates": 1, "generate.max_draws": 1, "programmer.model": str(t5),
        "programmer.epochs": 2, "programmer.max_output_tokens": 8, "interpreter.exemplars": 2, "refine.rounds": 2,
    }  # fmt: skip
    lists = tiny.rated_rows(5, seed=1)
    runs = {
        "given": {"config": given, "predict": lists},
        "parser": {"config": parser, "predict": lists},
        "api": {"config": api, "predict": ["harbour(1)", "harbour(2)"]},
        "half_paid": {"config": api},
    }
    if version == 2:
        runs["editing"] = {"config": editing, "predict": tiny.flawed_rows(3)}
        runs["half_edited"] = {"config": editing, "stop_in": "t5"}
    runs["killed"] = {"config": given, "stop_in": "reranker"}
    for name, run in runs.items():
        servers[version, name] = server = MockServer(obey if "edit" in name else None)
        if "llm.concurrency" in run["config"]:
            run["config"] = run["config"] | {"llm.base_url": server.url}
    half = servers[version, "half_paid"]
    half.script = lambda _: error(401) if len(half.answered) >= PAID_BEFORE_THE_STOP else None
    return runs


@pytest.fixture(scope="module")
def written(tmp_path_factory, encoder_folder, t5_folder):
    tests, servers, plans, processes = Path(__file__).parent, {}, {}, {}
    folders = {version: tmp_path_factory.mktemp(f"format{version}-") for version in RELEASES}
    clean = {n: v for n, v in os.environ.items() if not n.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL"))}
    for version, folder in folders.items():
        archive = subprocess.check_output(["git", "archive", RELEASES[version], "lfjax"], cwd=tests.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        plans[version] = plan(version, folder, encoder_folder, t5_folder, servers)
        (folder / "plan.json").write_text(json.dumps(plans[version]))
        command = [sys.executable, tests / "old_release.py", "plan.json"]
        processes[version] = subprocess.Popen(command, cwd=folder, env=clean | {"PYTHONPATH": str(folder)})
    assert [process.wait() for process in processes.values()] == [-signal.SIGKILL] * 2
    runs = {
        (version, name): Old(folders[version] / name, plans[version][name], server, list(server.answered))
        for (version, name), server in servers.items()
    }
    assert all(run.read("config.json")["format_version"] == version for (version, _), run in runs.items())
    yield runs
    for server in servers.values():
        server.close()


@pytest.fixture
def old(request, written, serve, monkeypatch):
    run = written[request.param]
    monkeypatch.setenv("LFJAX_CACHE", f"{run.folder}-cache")
    monkeypatch.setattr(logging.getLogger("lfjax"), "handlers", [])
    return run


def runs(*names):
    cases = [(version, name) for version in RELEASES for name in names if version == 2 or "edit" not in name]
    return pytest.mark.parametrize("old", cases, indirect=True, ids=lambda case: f"format{case[0]}-{case[1]}")


@runs("given", "parser", "api", "editing")
def test_a_finished_run_predicts_evaluates_and_trains_as_before_with_no_call(old):
    predicted = json.loads(Path(f"{old.folder}-predicted.json").read_text())
    results, weights = old.read("results.json"), {p: p.read_bytes() for p in old.folder.rglob("*.safetensors")}

    def assert_predicts_as_before():
        for row, before in zip(lfjax.load(old.folder).predict(old.settings["predict"]), predicted, strict=True):
            scores = {candidate["text"]: candidate["score"] for candidate in before["candidates"]}
            assert {c.text: c.score for c in row.candidates} == pytest.approx(scores, abs=1e-6)
            if version == 2:
                assert row.confidence == pytest.approx(before["confidence"], abs=1e-5)

    version = old.read("config.json")["format_version"]
    assert_predicts_as_before()
    assert main(["evaluate", "--workdir", str(old.folder)]) == 0
    for method in {"random", "reranker", "final", "oracle", "prog_refine"} & set(results["methods"]):
        assert old.read("results.json")["methods"][method] == pytest.approx(results["methods"][method]), method
    assert old.train() == 0
    assert {path: path.read_bytes() for path in weights} == weights
    assert_predicts_as_before()
    assert old.new_calls == []


@runs("api")
def test_a_new_run_finds_the_replies_in_an_old_cache(old, tmp_path):
    changelog = (Path(__file__).parent.parent / "CHANGELOG.md").read_text("utf-8")
    upgrade_step = re.search(r"`(--config\.generate\.generators=llm .*?)`", changelog)[1]
    assert old.train(tmp_path / "new", upgrade_step.split()) == 0
    assert old.new_calls == []


@runs("half_paid")
def test_a_run_that_stopped_in_generation_pays_only_for_the_rest(old):
    assert len(old.paid) == PAID_BEFORE_THE_STOP
    old.server.script = lambda _: None
    assert old.train() == 0
    sources = [row["source"] for row in tiny.rated_rows(40)]
    assert sorted(map(source_of, old.server.answered)) == sorted(sources)


@runs("killed")
def test_a_run_killed_in_training_goes_on_from_its_checkpoint(old, capsys):
    assert old.train() == 0
    assert "Resuming the layers after 1 epochs" in capsys.readouterr().err
    unbroken = json.loads((old.folder.with_name("given") / "reranker/training.json").read_text())["history"]
    losses = [[epoch["dev_loss"] for epoch in run] for run in (old.read("reranker/training.json")["history"], unbroken)]
    # Format 1 shuffled in another order, so only the epochs before its kill are the same.
    same = 3 if old.folder.parent.name.startswith("format2") else 2
    assert len(losses[0]) == 3
    assert losses[0][:same] == pytest.approx(losses[1][:same], abs=1e-5)


@runs("half_edited")
def test_a_run_stopped_in_the_programmer_s_training_goes_on_and_keeps_its_rewrites(old, capsys):
    assert old.paid
    assert old.train() == 0
    assert "Resuming the programmer after 1 epochs" in capsys.readouterr().err
    assert "prog_refine" in old.read("results.json")["methods"]
    training = {row["source"] for row in tiny.read_jsonl(old.folder / "candidates/train.jsonl")}
    assert training & set(map(source_of, old.paid))
    assert not training & set(map(source_of, old.new_calls))
    assert not [body for body in old.new_calls if body["messages"] in [paid["messages"] for paid in old.paid]]
