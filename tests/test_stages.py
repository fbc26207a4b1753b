"""Declared stages, resuming and retrying, with fakes for the models."""

import json
import os
import subprocess
import sys

import pytest

import lfjax
import tiny
from lfjax import Config, UserError
from lfjax.api import train
from lfjax.data.rows import Candidate, Row
from lfjax.data.splits import Data, load_data
from lfjax.generate import pool
from lfjax.run import resume
from lfjax.run.defaults import with_auto_resolved
from lfjax.run.folder import RunFolder
from lfjax.run.stage import Stage
from lfjax.run.workspace import Workspace
from lfjax.stages import candidates
from lfjax.stages.table import STAGES


def test_every_config_field_is_read_by_a_stage_or_declared_harmless():
    declared, fields = (*resume.HARMLESS, *(prefix for stage in STAGES for prefix in stage.reads)), Config().flat()
    assert [name for name in fields if not name.startswith(declared)] == []
    assert [prefix for prefix in declared if not any(name.startswith(prefix) for name in fields)] == []


def test_every_file_of_a_run_is_declared_by_a_stage_or_written_afresh(given_run):
    declared = {path for stage in STAGES for pattern in stage.writes for path in given_run.glob(pattern)}
    rest = {path.name for path in given_run.iterdir() if not any(path in (p, p.parent) for p in declared)}
    assert rest - {".lock"} == {"config.json", "predictions.jsonl", "results.json", "report.html"}


def test_stages_are_all_checked_first_and_resume_after_the_last_that_finished(given_config, tmp_path, monkeypatch):
    events, broken = [], {"second"}

    def fake(name, reads):
        def build(work):
            if name in broken:
                raise UserError("stopped")
            events.append(f"build {name}")
            (work.folder.path / name).touch()

        def pending(work):
            return not (work.folder.path / name).exists()

        return Stage(name, (reads,), (name,), pending, build, check=lambda _: events.append(f"check {name}"))

    def run(changes):
        with train.trained(given_config.override(changes), RunFolder(tmp_path)):
            pass

    monkeypatch.setattr(train, "STAGES", [fake("first", "llm."), fake("second", "seed")])
    with pytest.raises(UserError, match="stopped"):
        run({})
    broken.clear()
    with pytest.raises(UserError, match=r"llm\.temperature is 0\.7 there and 1\.0 here"):
        run({"llm.temperature": 1.0})
    run({"seed": 1, "llm.concurrency": 2})
    run({"seed": 1})
    assert events == ["check first", "check second", "build first", "check second", "build second"]
    with pytest.raises(UserError, match="seed is 1 there"):
        run({})


@pytest.mark.parametrize("tests", ["b=x,a=y", "c=x,b=y", "a=y,b=x", "b=y,a=x", "a=x"])
def test_a_resume_never_puts_one_test_set_under_another_s_name(given_config, tmp_path, monkeypatch, tests):
    def begin(spec):
        config = given_config.override({"data.more_tests": spec.split(",")})
        resume.begin(STAGES, RunFolder("run"), config, load_data(config.data))

    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("xy"):
        tiny.write_jsonl(tmp_path / name, tiny.rated_rows(3, seed))
    begin("a=x,b=y")
    (tmp_path / "run/exemplars.jsonl").touch()
    begin("a=x,b=y")
    with pytest.raises(UserError, match="more_tests"):
        begin(tests)


class Scripted:
    """Stands in for the LLM. It fails for the sources in `down`, as (source, temperature)."""

    down, asked = set(), []

    def __init__(self, config, *_):
        self._temperature = config.llm.temperature

    def __call__(self, rows):
        self.asked.extend(row.source for row in rows)
        texts = ["text Z", "sample"] if self._temperature else ["greedy"]
        written = [Candidate(text=text) for text in texts]
        return ["HTTP 503" if (row.source, self._temperature) in self.down else written for row in rows]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setitem(pool.GENERATORS, "llm", "test_stages:Scripted")
    monkeypatch.setattr(Scripted, "down", set())
    monkeypatch.setattr(Scripted, "asked", [])

    def make(changes=(), rated=()):
        rows = [Row(source=f"s{n}", references=[f"text {n}"]) for n in range(130)]
        splits = {"train": [*rows[:100], *rated], "dev": rows[100:120], "test": rows[120:]}
        config = Config().override({"llm.model": "openai:m", "quality.metrics": ["chrf"]} | dict(changes))
        return Workspace(config, Data(splits, rows[:100]), RunFolder(tmp_path))

    return make


def test_failed_rows_alone_are_tried_again_and_labelled_on_the_saved_scale(workspace):
    Scripted.down.update({("s3", 0.7), ("s121", 0.7)})
    candidates.build(work := workspace())
    before = work.folder.read_lists("test")
    assert [(row["source"], row["split"]) for row in tiny.read_jsonl(work.folder.failed)] == [
        ("s3", "train"),
        ("s121", "test"),
    ]
    assert candidates.has_rows_to_retry(work)
    Scripted.down.clear()
    Scripted.asked.clear()
    candidates.retry(workspace())
    first, redone, *rest = work.folder.read_lists("test")
    assert Scripted.asked == ["s3", "s121"]
    assert [row.to_json() for row in (first, *rest)] == [row.to_json() for row in (before[0], *before[2:])]
    assert (redone.failure, redone.candidates) == (None, first.candidates)
    assert not candidates.has_rows_to_retry(work)


@pytest.mark.parametrize(("failing", "attempts"), [(1, 1), (5, 2), (70, None)])
def test_failures_stop_a_run_before_it_trains_but_a_few_cannot_stop_it_for_good(workspace, failing, attempts):
    Scripted.down.update((f"s{n}", 0.7) for n in range(failing))
    for _ in range(attempts - 1 if attempts else 3):
        with pytest.raises(UserError, match=rf"{failing} train.*HTTP 503"):
            candidates.build(work := workspace())
        assert not work.folder.candidates("train").exists()
    if attempts:
        candidates.build(work := workspace())
        assert sum(not row.candidates for row in work.folder.read_lists("train")) == failing


def test_a_greedy_draft_that_fails_is_counted_and_tried_again_and_never_replaced_by_a_sample(workspace):
    Scripted.down.add(("s120", 0.0))
    candidates.build(work := workspace({"programmer.model": "t5"}))
    failed, fine, *_ = work.folder.read_lists("test")
    assert (failed.first_draft, failed.failure, len(failed.texts), fine.first_draft) == ("", "HTTP 503", 2, "greedy")
    Scripted.down.clear()
    candidates.retry(work)
    redone = work.folder.read_lists("test")[0]
    assert (redone.first_draft, redone.failure) == ("greedy", None)


def test_ratings_and_metrics_share_one_scale_that_is_saved(workspace):
    rated = [Row(source="r", candidates=[{"text": "a", "quality": 40}, {"text": "b", "quality": 90}])]
    candidates.build(work := workspace(rated=rated))
    *labelled, own = ([c.quality for c in row.candidates] for row in work.folder.read_lists("train"))
    assert own == [40, 90]
    assert [sum(side) / 100 for side in zip(*labelled, strict=True)] == pytest.approx([90, 40], abs=0.5)
    assert json.loads(work.folder.scale.read_text())["shift"] == 65


@pytest.mark.parametrize(
    ("source", "text", "encoder", "metrics"),
    [
        (
            "SELECT name FROM boats",
            "What are the names of all the boats?",
            "nli-MiniLM2-L6-H768",
            ("chrf", "bartscore"),
        ),
        ("SELECT name FROM boats", "Wie heißen die Boote, die im Hafen liegen?", "xlm-roberta-base", ("chrf",)),
        ("SELECT name FROM boats", "ในท่าเรือมีเรือกี่ลำ", "xlm-roberta-base", ("chrf",)),
        ("港口里有多少条船", "How many boats are there in the harbour?", "xlm-roberta-base", ("chrf", "bartscore")),
    ],
)
def test_the_default_models_suit_the_language_and_a_begun_run_keeps_its_own(source, text, encoder, metrics, tmp_path):
    data, folder = Data({"train": [Row(source=source, references=[text])] * 20}, []), RunFolder(tmp_path)
    config = with_auto_resolved(Config(), data, folder)
    assert (config.reranker.model.partition("/")[2], config.quality.metrics) == (encoder, metrics)
    own = config.override({"reranker.model": "mine", "quality.metrics": ["bleu"]})
    assert with_auto_resolved(own, data, folder) == own
    folder.write_config(own, "")
    folder.candidates("train").parent.mkdir()
    folder.candidates("train").touch()
    assert with_auto_resolved(Config(), data, folder) == own


def test_an_encoder_that_cannot_read_the_script_is_refused_before_anything_is_spent(given_config, tmp_path):
    (encoder := tmp_path / "encoder").mkdir()
    tiny.write_encoder(encoder)
    tokenizer = json.loads((encoder / "tokenizer.json").read_text())
    tokenizer |= {"pre_tokenizer": {"type": "Whitespace"}, "model": tokenizer["model"] | {"unk_token": "<unk>"}}
    (encoder / "tokenizer.json").write_text(json.dumps(tokenizer))
    rows = tiny.write_jsonl(tmp_path / "thai.jsonl", [{"source": f"f({n})", "reference": "มีเรือกี่ลำ"} for n in range(9)])
    config = given_config.override({"data.train": rows, "reranker.model": encoder, "llm.model": "openai:m"})
    with pytest.raises(UserError, match="no tokens for 100% of the texts"):
        lfjax.train(config, tmp_path / "run")


@pytest.mark.slow
def test_the_library_leaves_its_host_process_alone(given_run):
    code = (
        "import os, sys, jax, lfjax\n"
        "before = dict(os.environ), dict(jax.config.values)\n"
        "lfjax.load(sys.argv[1]).predict({'source': 's', 'candidates': ['a', 'b']})\n"
        "assert dict(os.environ) == before[0], set(os.environ.items()) ^ set(before[0].items())\n"
        "assert before[1].items() <= dict(jax.config.values).items()\n"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XLA_", "JAX_"))}
    subprocess.run([sys.executable, "-c", code, given_run], env=environment, check=True)
