import json
import subprocess
import sys
from pathlib import Path

import pytest

import lfjax
import tiny
from lfjax.cli import main
from lfjax.config_files import parse_overrides
from lfjax.models import weights

GOOD = "".join(json.dumps(row) + "\n" for row in tiny.rated_rows(9))


@pytest.mark.parametrize(
    ("name", "content", "flags", "named"),
    [
        ("rows.jsonl", GOOD + '{"source": "cut', [], "rows.jsonl, line 10"),
        ("rows.jsonl", GOOD + "[1]", [], "line 10: not a JSON object"),
        ("rows.jsonl", "\n\n", [], "has no rows"),
        ("rows.csv", "", [], "has no rows"),
        ("rows.csv", "sql,text\na,b\n", [], "data.source_column"),
        ("rows.csv", "source,text\na,b\n", [], "data.reference_column"),
        ("rows.jsonl", GOOD + '{"source": "a", "candidates": ["b"]}', [], "line 10: the row has neither a reference"),
        ("rows.jsonl", GOOD[: GOOD.index("\n")], [], "At least 8"),
        ("rows.jsonl", GOOD, ["--config.reranker.epoch=3"], "Did you mean 'reranker.epochs'"),
        ("rows.jsonl", GOOD, ["--config.reranker.epochs", "0"], "reranker.epochs must be"),
        ("rows.jsonl", GOOD, ["--config.reranker.epochs=many"], "reranker.epochs"),
        ("rows.jsonl", GOOD, ["--config.precision=float16"], "float16"),
        ("rows.jsonl", GOOD, ["--config.quality.metrics=chrf,blue"], "Did you mean 'bleu'"),
        ("rows.jsonl", GOOD, ["--config.reranker.model=/no/such/model"], "reranker.model"),
        ("rows.jsonl", GOOD, ["--config.data.dev=/no/such/file.csv"], "Cannot read /no/such/file.csv"),
        ("rows.jsonl", GOOD, ["--config", "cfg"], "Did you mean 'cfq'"),
        ("rows.jsonl", GOOD, ["--config", "cfq:tiny"], "'small'"),
        (
            "rows.csv",
            "source,reference" + "".join(f"\n{n},b" for n in range(8)),
            ["--config.llm.model=ENCODER"],
            "llm.model",
        ),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else None,
)
def test_a_mistake_exits_2_with_one_message_before_any_model_loads(
    name, content, flags, named, tmp_path, encoder_folder, capfd, monkeypatch
):
    monkeypatch.setattr(weights, "load", lambda *_, **__: pytest.fail("a model loaded"))
    (tmp_path / name).write_text(content)
    base = [f"--config.data.train={tmp_path / name}", f"--config.reranker.model={encoder_folder}"]
    flags = [flag.replace("ENCODER", str(encoder_folder)) for flag in flags]
    assert main(["train", "--workdir", str(tmp_path / "run"), *base, *flags]) == 2
    captured = capfd.readouterr()
    assert named in captured.err
    assert len(captured.err.splitlines()) == 1
    assert not captured.out


def test_a_config_takes_paths_and_refuses_values_of_another_type():
    assert lfjax.Config().override({"data.train": Path("a.csv")}).data.train == "a.csv"
    for name, value in {
        "data.candidate_columns": "draft",
        "llm.model": None,
        "judge.enabled": "no",
        "seed": "1",
    }.items():
        with pytest.raises(lfjax.UserError, match=name):
            lfjax.Config().override({name: value})


def test_overrides_are_typed():
    flags = ["--config.quality.metrics=chrf, bleu", "--config.data.max-train=7", "--config.data.dataset=None"]
    config = lfjax.load_config("cfq").override(parse_overrides([*flags, "--config.generate.instruction=a=b, c"]))
    assert (config.quality.metrics, config.data.max_train, config.data.dataset) == (("chrf", "bleu"), 7, None)
    assert config.generate.instruction == "a=b, c"
    assert config.reranker.model == "microsoft/codebert-base"


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.parent.glob("configs/*.py")), ids=lambda path: path.stem)
def test_each_shipped_config_loads_by_name_and_by_path(path):
    from lfjax.data.public import DATASETS

    assert lfjax.load_config(path.stem) == lfjax.load_config(str(path))
    data = lfjax.load_config(path.stem).data
    assert (data.dataset or data.train.removesuffix(":train")) in DATASETS
    if ":small" in path.read_text():
        assert "SmolLM2" in lfjax.load_config(f"{path}:small").llm.model


def test_help_imports_no_jax():
    code = "import sys; sys.modules['jax'] = None; from lfjax.cli import main; main(['train', '--help'])"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--workdir" in shown
    assert "--config.reranker.lists_per_step" in shown


def test_score_reads_standard_input_and_adds_metrics():
    row = {"source": "s", "references": ["no", "the cat sat down"], "candidates": ["the cat sat down", "xyz"], "k": 1}
    command = [sys.executable, "-m", "lfjax", "score", "-", "--metrics", "chrf,bleu"]
    done = subprocess.run(command, input=json.dumps(row), capture_output=True, text=True, check=True)
    scored = json.loads(done.stdout)
    assert [c["metrics"] for c in scored["candidates"]] == [pytest.approx({"chrf": n, "bleu": n}) for n in (100, 0)]
    assert scored["k"] == 1
    assert "nw:2" in done.stderr


def test_an_unfinished_run_says_how_to_finish(tmp_path, given_run, capfd):
    (tmp_path / "config.json").write_text((given_run / "config.json").read_text())
    assert main(["evaluate", "--workdir", str(tmp_path)]) == 2
    assert "resume" in capfd.readouterr().err
