"""Tiny random checkpoints that need neither PyTorch nor a download, and a run trained on one."""

import logging
import os

import jax
import pytest
from hypothesis import settings

import lfjax
import tiny
from lfjax.config import BASELINES
from mock_server import MockServer, obey

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """One cache for the session, so that its workers and subprocesses share compiled programs."""
    base = tmp_path_factory.getbasetemp()
    os.environ["LFJAX_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.environ["LFJAX_CACHE"] + "/compiled")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


@pytest.fixture(autouse=True)
def _forget_handlers():
    """`main` logs to the standard error of its test, which pytest then closes."""
    yield
    logging.getLogger("lfjax").handlers = []


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LFJAX_CACHE", str(tmp_path / "cold-cache"))
    return tmp_path / "cold-cache"


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return tiny.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def encoder(encoder_folder):
    from lfjax.models.checkpoint import find_checkpoint

    return find_checkpoint(str(encoder_folder), "reranker.model", ["roberta"])


@pytest.fixture(scope="session")
def llm_folder(tmp_path_factory):
    return tiny.write_llm(tmp_path_factory.mktemp("llm"))


@pytest.fixture(scope="session")
def t5_folder(tmp_path_factory):
    return tiny.write_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch


@pytest.fixture(scope="session")
def transformers():
    import transformers

    return transformers


@pytest.fixture(scope="session")
def given_config(tmp_path_factory, encoder_folder):
    """Rows with ready candidates, and an LLM that does not exist: nothing may need it."""
    rows = tiny.write_jsonl(tmp_path_factory.mktemp("rows") / "rows.jsonl", tiny.rated_rows(60))
    return tiny.config(encoder_folder, {"data.train": str(rows), "llm.model": "/no/such/llm"})


@pytest.fixture(scope="session")
def given_run(tmp_path_factory, given_config):
    workdir = tmp_path_factory.mktemp("given") / "run"
    lfjax.train(given_config, workdir)
    return workdir


@pytest.fixture(scope="session")
def quality_config(given_config):
    """The paper's way of training, on the same rows."""
    return given_config.override({"reranker.layout": "shared"})


@pytest.fixture(scope="session")
def quality_run(tmp_path_factory, quality_config):
    lfjax.train(quality_config, workdir := tmp_path_factory.mktemp("quality") / "run")
    return workdir


@pytest.fixture(scope="session")
def obedient():
    server = MockServer(obey)
    yield server
    server.close()


@pytest.fixture(scope="session")
def editing_config(obedient, encoder_folder, t5_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("editing")
    rows, other = tiny.flawed_rows(60), tiny.flawed_rows(66)[60:]
    other[0]["candidates"] = [" "]
    return tiny.config(encoder_folder, {
        "data.train": str(tiny.write_jsonl(folder / "rows.jsonl", rows)),
        "data.more_tests": (f"other={tiny.write_jsonl(folder / 'other.jsonl', other)}",),
        "llm.model": "openai:a", "llm.base_url": obedient.url, "generate.candidates": 1, "generate.max_draws": 1,
        "programmer.model": str(t5_folder), "programmer.epochs": 50, "programmer.pairs_per_step": 4,
        "programmer.patience": 50, "programmer.learning_rate": 1e-2,
        "programmer.dropout": 0.0, "programmer.no_action_share": 0.0, "programmer.learns_from": "drafts",
        "programmer.max_output_tokens": 24, "interpreter.exemplars": 2, "evaluate.baselines": BASELINES,
        "reranker.layout": "shared",
    })  # fmt: skip


@pytest.fixture(scope="session")
def editing_run(editing_config, tmp_path_factory):
    lfjax.train(editing_config, workdir := tmp_path_factory.mktemp("edited") / "run")
    return workdir


@pytest.fixture
def serve(cold_cache, monkeypatch):
    """Starts mock servers, in an environment that holds no real key, address or proxy."""
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name == "LFJAX_API_KEY" or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setattr("lfjax.llm.api.connection.FIRST_WAIT", 0.002)
    servers = []

    def start(*script, **settings):
        servers.append(MockServer(*script, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def logged(caplog, monkeypatch):
    """`main` points lfjax's log at standard error; this points it at pytest."""
    monkeypatch.setattr(logging.getLogger("lfjax"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("lfjax"), "propagate", True)
    return caplog
