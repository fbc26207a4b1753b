"""Generate, train and predict through a real llama-server. LLAMA_SERVER is the program, and LLAMA_GGUF a chat model."""

import os

import pytest

import lfjax
import tiny
from lfjax.data.public import load_public
from llama_server import llama_server

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def url():
    # Fewer slots than a list has candidates, so that the server refuses our first `n`.
    with llama_server(os.environ["LLAMA_SERVER"], os.environ["LLAMA_GGUF"], slots=3, context=1024) as address:
        yield address


@pytest.mark.parametrize("endpoint", ["chat", "completions"])
def test_a_run_generates_trains_and_predicts(url, endpoint, encoder_folder, tmp_path, logged):
    pairs = [row.model_dump(exclude_unset=True) for row in load_public("sample/sql")["train"][:12]]
    settings = {
        "data.train": str(tiny.write_jsonl(tmp_path / "pairs.jsonl", pairs)),
        "llm.model": "openai:any",
        "llm.base_url": url,
        "llm.endpoint": endpoint,
        "llm.max_tokens": 40,
        "generate.candidates": 4,
        "generate.max_draws": 6,
        "generate.exemplars": 3,
        "judge.enabled": endpoint == "chat",
    }
    results = lfjax.train(tiny.config(encoder_folder, settings), tmp_path / "run")
    assert results["unavailable"] == []
    assert results["methods"]["oracle"]["chrf"] > 25
    assert ("llm" in results["methods"]) == (endpoint == "chat")
    assert results["costs"]["input_tokens"] > 12 * 50
    assert logged.text.count("rejects `n`") == 1
    assert "ignores" not in logged.text

    lists = tiny.read_jsonl(tmp_path / "run/candidates/train.jsonl")
    assert sum(len(row["candidates"]) for row in lists) > 2 * len(lists)

    # The server's draws are not seeded, and for one easy source all may be the same.
    whole_lists = {"generate.generators": ("llm",), "generate.ask": "all"}
    (row,) = lfjax.load(tmp_path / "run", whole_lists).predict(["SELECT title FROM books WHERE year < 1900"])
    assert sum(candidate.count for candidate in row.candidates) >= 4
    assert row.output in row.texts
    assert any("1900" in text for text in row.texts)
    assert all(-8 < candidate.logprob < 0 for candidate in row.candidates)
