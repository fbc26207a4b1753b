"""What `predict` and `score` write: every column, in step, and never over anything that should stay."""

import csv
import json
import os
import stat
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lfjax
import tiny
from lfjax.cli import main
from lfjax.config import Config, DataConfig
from lfjax.data.files import replacing
from lfjax.data.overwrite import refuse_to_overwrite
from lfjax.data.readers import read_rows, row_from_fields
from lfjax.data.rows import admitted
from lfjax.data.writers import writer_for
from lfjax.errors import UserError
from lfjax.run.folder import RunFolder
from mock_server import error, source_of

SUFFIXES = ["jsonl", "csv", "tsv", "txt"]


class Shouting:
    """A run whose output is its source in capitals. A source may ask to fail, or to be doubted."""

    def __init__(self):
        self.config, self.mended = Config(), False

    def predict(self, rows, top, min_confidence):
        results = []
        for row in rows:
            if row.source == "outage":
                raise UserError("The server is down.")
            fields = {"output": row.source.upper(), "confidence": 0.1 if "doubt" in row.source else 0.9, "method": "m"}
            if "fail" in row.source and not self.mended:
                fields |= {"output": "", "failure": "it was moderated"}
            if "failure" in fields or fields["confidence"] >= min_confidence:
                results += [admitted(row, editing=False).model_copy(update=fields)] * top
        return results


@pytest.fixture
def run(tmp_path, monkeypatch):
    def load(_, overrides, examples=()):
        fake.config = Config().override(overrides)
        return fake

    fake = Shouting()
    monkeypatch.setitem(vars(lfjax), "load", load)
    monkeypatch.chdir(tmp_path)
    return fake


def predict(folder, name, content, output, *flags):
    (folder / name).write_text(content, "utf-8")
    return main(["predict", "run", name, "--output", output, *flags])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_every_column_comes_back_under_its_name_or_as_original(run, tmp_path):
    content = ",SQL,source,Reference,output,original_output,Method\nA-17,q,web,r,mine,older,x\n"
    for output in "out.csv", "out.jsonl":
        assert predict(tmp_path, "in.csv", content, output, "--config.data.source_column=sql") == 0
    assert list(zip(*table(tmp_path / "out.csv"), strict=True)) == [
        *[("", "A-17"), ("SQL", "q"), ("original_source", "web"), ("Reference", "r")],
        *[("original_original_output", "mine"), ("original_output", "older"), ("original_Method", "x")],
        *[("source", "q"), ("output", "Q"), ("confidence", "0.9"), ("method", "m"), ("failure", "")],
    ]
    (row,) = tiny.read_jsonl(tmp_path / "out.jsonl")
    expected = {"": "A-17", "SQL": "q", "source": "q", "Reference": "r", "references": ["r"], "Method": "x"}
    assert row.items() >= (expected | {"original_original_output": "mine", "original_output": "older"}).items()


@pytest.mark.parametrize("value", [5, "high", "4", 0.5, True, ["a"], {"a": 1}], ids=str)
def test_a_field_that_lfjax_writes_is_moved_aside_whatever_its_type(value):
    written = ["output", "failure", "method", "confidence", "picks", "trace", "traces", "outputs", "initial"]
    candidate = {"text": "t", "score": value, "origin": value, "original_score": "older"}
    given = {"source": "q", "candidates": [candidate]} | dict.fromkeys(written, value)
    row = admitted(row_from_fields(given, "row"), editing=True)
    moved = {"text": "t", "original_original_score": value, "original_score": "older"}
    moved["origin" if isinstance(value, str) else "original_origin"] = value
    expected = {"source": "q", "candidates": [moved]} | {f"original_{name}": value for name in written}
    assert json.dumps(json.loads(row.to_json()), sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert admitted(row, editing=True).to_json() == row.to_json()
    assert (row.output, row.failure, row.candidates[0].score) == (None, None, None)


def test_a_reference_in_a_column_called_output_is_kept():
    row = row_from_fields(
        {"input": "q", "output": "r"}, "row", DataConfig(source_column="input", reference_column="output")
    )
    kept = {"source": "q", "references": ["r"], "input": "q", "original_output": "r"}
    assert json.loads(admitted(row, editing=False).to_json()) == kept


pieces = st.sampled_from([*"=+-@'\",;|\t\n[]aé", "source", '["a"]'])
texts = st.lists(pieces, min_size=1, max_size=5).map("".join).map(str.strip).filter(bool)
LAYOUTS = [
    ("source", "references", lambda source, references: {"source": source, "references": references}),
    ("source", "reference", lambda source, references: {"Source": source, "reference": references}),
    ("sql", "gold", lambda source, references: {"sql": source, "gold": references}),
    ("t.de", "t.en", lambda source, references: {"t": {"de": source, "en": references}}),
]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv"])
@given(st.lists(st.tuples(texts, st.lists(texts, max_size=2)), min_size=1, max_size=3), st.sampled_from(LAYOUTS))
def test_an_output_reads_back_whole(tmp_path_factory, suffix, pairs, layout):
    columns = DataConfig(source_column=layout[0], reference_column=layout[1])
    given = [layout[2](source, references) | {"candidates": [source], "note": source} for source, references in pairs]
    rows = Shouting().predict([row_from_fields(fields, "row", columns) for fields in given], 1, 0)
    path = tmp_path_factory.getbasetemp() / f"back.{suffix}"
    path.write_text("".join(writer_for(path)(rows)), "utf-8", newline="")
    for settings in DataConfig(), columns:
        found = [(r.source, r.references, r.texts, r.note, r.output) for r in read_rows(path, settings)]
        assert found == [(source, references, [source], source, source.upper()) for source, references in pairs]


def test_a_table_of_version_0_2_reads_back_whole(tmp_path):
    header = "\ufeffsource,references,output,confidence,failure,other_fields\r\n"
    (tmp_path / "t.csv").write_text(header + '\'-a,"[""b"", ""c""]",d,0.5,,"{""late"": 1}"\r\n', "utf-8")
    (row,) = read_rows(tmp_path / "t.csv")
    assert (row.source, row.references, row.late) == ("-a", ["b", "c"], 1)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("in.txt", "doubt\n\na\ndoubt\n\n", "\n\nA\n\n\n"),
        ("in.csv", "source\ndoubt\n\na\ndoubt\n", "\nA\n\n"),
        ("in.jsonl", '{"source": "doubt"}\n' * 20 + '{"source": "a\\nb"}\n', "\n" * 20 + "A B\n"),
        ("in.sql", "SELECT\n1;\nSELECT doubt;\n\nSELECT 2;\n", "SELECT 1;\n\nSELECT 2;\n"),
    ],
    ids=range(4),
)
def test_plain_text_stays_in_step_under_a_threshold(run, tmp_path, name, content, expected):
    assert predict(tmp_path, name, content, "out.txt", "--min-confidence", "0.5") == 0
    assert (tmp_path / "out.txt").read_text() == expected


@pytest.mark.parametrize("flags", [["out.txt", "--top", "2"], ["out.jsonl.gz"], ["out.xlsx"], ["."]])
def test_an_output_that_cannot_hold_the_rows_is_refused(run, tmp_path, flags):
    assert predict(tmp_path, "in.txt", "a\n", *flags) == 2
    assert names(tmp_path) == ["in.txt"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_failed_rows_are_counted_and_replace_no_file_until_they_are_redone(run, tmp_path, capfd, suffix):
    output, mine = tmp_path / f"out.{suffix}", tmp_path / f"out.partial.{suffix}"
    for path in output, mine:
        path.write_text("precious")
    command = (tmp_path, "in.txt", "a\nfail doubt\nb\nfail\n", output.name, "--min-confidence", "0.5")
    assert predict(*command) == predict(*command) == 2
    message = capfd.readouterr().err.splitlines()[-1]
    assert "2 of 4 rows failed. The first is in.txt, line 2: it was moderated." in message
    assert output.read_text() == mine.read_text() == "precious"
    partial = f"out.2.partial.{suffix}"
    reasons = "out.failed.jsonl" if suffix == "txt" else partial
    assert set(names(tmp_path)) == {"in.txt", output.name, mine.name, partial, reasons}
    assert partial in message
    assert [row.source for row in read_rows(tmp_path / reasons) if row.failure] == ["fail doubt", "fail"]
    assert "B" in (tmp_path / partial).read_text()
    run.mended = True
    assert predict(*command) == 0
    assert "FAIL" in output.read_text()


def test_failed_rows_go_to_a_new_output_or_standard_output_and_count_once(run, tmp_path, capfd):
    assert predict(tmp_path, "in.txt", "a\nfail\n", "out.jsonl", "--top", "2") == 2
    assert main(["predict", "run", "in.txt", "--top", "2"]) == 2
    captured = capfd.readouterr()
    assert captured.out == (tmp_path / "out.jsonl").read_text()
    assert captured.out.count("it was moderated") == captured.err.count("1 of 2 rows failed") == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("before", [0, 20])
def test_an_outage_keeps_the_old_file_and_what_was_finished(run, tmp_path, capfd, suffix, before):
    (output := tmp_path / f"out.{suffix}").write_text("precious")
    assert predict(tmp_path, "in.txt", "a\n" * before + "outage\nb\n", output.name) == 2
    assert "The server is down." in capfd.readouterr().err
    assert output.read_text() == "precious"
    assert [len(list(read_rows(path))) for path in tmp_path.glob("*partial*")] == ([16] if before else [])


def test_score_marks_what_it_cannot_score_and_keeps_earlier_values(tmp_path, capfd):
    candidates = [{"text": "a", "metrics": {"chrf": 1, "mine": 2}}, {"text": "a", "metrics": "good", "score": "high"}]
    rows = [{"source": "q", "reference": "a", "candidates": candidates, "failure": "stale"}, {"source": "q"}]
    assert main(["score", str(tiny.write_jsonl(tmp_path / "in.jsonl", rows))]) == 2
    captured = capfd.readouterr()
    assert "1 of 2 rows failed" in captured.err
    scored, failed = map(json.loads, captured.out.splitlines())
    assert scored["candidates"] == [
        {"text": "a", "metrics": {"chrf": 100, "mine": 2}, "original_metrics": {"chrf": 1, "mine": 2}},
        {"text": "a", "metrics": {"chrf": 100}, "original_metrics": "good", "original_score": "high"},
    ]
    assert (scored["original_failure"], "failure" in scored) == ("stale", False)
    assert "needs a reference" in failed["failure"]


@pytest.fixture
def desk(run, tmp_path):
    files = dict.fromkeys(["in.txt", "mt/source.de", "mt/reference.txt", "mt/other.en", "mt/old.txt"], "a\n")
    files |= {"set.source": "a\n", "set.reference": "b\n", "amr/a.txt": "(a / b)"}
    files |= {"run/config.json": '{"format_version": 2, "data_fingerprint": ""}', "run/candidates/dev.jsonl": "{}"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "soft.txt").symlink_to("in.txt")
    (tmp_path / "hard.txt").hardlink_to("in.txt")
    (tmp_path / "lists").symlink_to("run/candidates")
    return tmp_path


@pytest.mark.parametrize("command", [["predict", "run"], ["score"]], ids=["predict", "score"])
@pytest.mark.parametrize(
    ("file", "output"),
    [
        *[("in.txt", name) for name in ("in.txt", "mt/../in.txt", "soft.txt", "hard.txt")],
        *[("soft.txt", "in.txt"), ("set", "set.reference"), ("set.source", "set.reference"), ("amr", "amr/a.txt")],
        *[("mt", "mt/reference.txt"), ("mt", "mt/other.en"), ("mt/source.de", "mt/reference.txt")],
        *[("in.txt", name) for name in ("run/config.json", "run/predictions.jsonl", "lists/dev.jsonl")],
    ],
)
def test_no_output_replaces_an_input_or_a_file_of_a_run(desk, capfd, command, file, output):
    before = {path: path.read_bytes() for path in desk.rglob("*") if path.is_file()}
    assert main([*command, file, "--output", output]) == 2
    assert f"--output {output}" in capfd.readouterr().err
    assert {path: path.read_bytes() for path in desk.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(("file", "output"), [("mt", "mt/old.txt"), ("amr", "amr/b.jsonl"), ("in.txt", "run/mine.txt")])
def test_an_output_may_lie_beside_the_inputs_and_be_written_again(desk, file, output):
    assert [main(["predict", "run", file, "--output", output]) for _ in range(2)] == [0, 0]


def test_every_file_that_a_run_names_is_protected(desk):
    folder = RunFolder(desk / "run")
    for path in {*vars(folder).values(), folder.t5("programmer"), folder.rewrites("dev")} - {folder.path}:
        with pytest.raises(UserError, match="belongs to the run"):
            refuse_to_overwrite(path, [], DataConfig())


def test_other_inputs_and_redirections_are_protected_too(desk, monkeypatch):
    assert main(["predict", "run", "mt", "--output", "hard.txt", "--config.data.train=in.txt"]) == 2
    with (desk / "in.txt").open("a+") as file:
        monkeypatch.setattr(sys, "stdin", file)
        monkeypatch.setattr(sys, "stdout", file)
        for output, read in (desk / "in.txt", "-"), (None, "in.txt"):
            with pytest.raises(UserError, match="is an input"):
                refuse_to_overwrite(output, [read], DataConfig())


def test_each_of_two_writers_leaves_its_whole_file(tmp_path):
    path = tmp_path / "out"
    with replacing(path) as slow:
        slow.write("slow ")
        slow.flush()
        with replacing(path) as quick:
            quick.write("quick")
        assert path.read_text() == "quick"
        slow.write("and whole")
    assert (path.read_text(), names(tmp_path)) == ("slow and whole", ["out"])


def test_a_killed_writer_s_file_is_cleared_away(tmp_path):
    for suffix in "partial", "lock":
        (tmp_path / f".out.{'0' * 16}.{suffix}").touch()
    with replacing(tmp_path / "out"):
        pass
    assert names(tmp_path) == ["out"]


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_output_s_mode_stays_and_covers_partial_results(run, tmp_path, mode):
    (tmp_path / "out.txt").write_text("old")
    (tmp_path / "out.txt").chmod(mode)
    assert [predict(tmp_path, "in.txt", content, "out.txt") for content in ("a\n", "fail\n")] == [0, 2]
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out*")] == [mode] * 3


def test_a_real_run_keeps_columns_and_lines(given_run, tmp_path):
    (rows := tmp_path / "in.csv").write_text(",sql,draft,output,method\nA-17,river 1,a river,5,mine\n")
    flags = ["--config.data.source_column=sql", "--config.data.candidate_columns=draft"]
    assert main(["predict", str(given_run), str(rows), "--output", str(tmp_path / "out.csv"), *flags]) == 0
    header, cells = table(tmp_path / "out.csv")
    assert header[:7] == ["", "sql", "draft", "original_output", "original_method", "source", "output"]
    assert cells[:7] == ["A-17", "river 1", "a river", "5", "mine", "river 1", "a river"]
    rows.write_text("sql,draft\nriver(1),a river\n")
    flags += ["--min-confidence", "1"]
    assert main(["predict", str(given_run), str(rows), "--output", str(tmp_path / "out.txt"), *flags]) == 0
    assert (tmp_path / "out.txt").read_text() == "\n"


@pytest.mark.slow
def test_the_same_command_pays_only_for_the_rows_that_failed(given_run, serve, tmp_path, capfd):
    refused = {"a": 503, "b": 503, "c": 503}
    server = serve(lambda body: error(refused[source_of(body)]) if source_of(body) in refused else None)
    (tmp_path / "in.txt").write_text("a\nb\nc\n")
    (output := tmp_path / "out.txt").write_text("precious")
    command = ["predict", str(given_run), str(tmp_path / "in.txt"), "--output", str(output)]
    command += ["--config.llm.model=openai:a", f"--config.llm.base_url={server.url}", "--config.llm.retries=1"]
    assert main(command) == 2
    refused = {"b": 503}
    assert main(command) == 2
    assert "1 of 3 rows failed. The first is " + str(tmp_path / "in.txt, line 2") in capfd.readouterr().err
    assert output.read_text() == "precious"
    refused, before = {}, len(server.bodies)
    assert main(command) == 0
    assert {source_of(body) for body in server.bodies[before:]} == {"b"}
    assert [line.split()[1] for line in output.read_text().splitlines()] == ["a", "b", "c"]


def test_a_device_is_written_to_and_not_replaced(run, tmp_path):
    assert predict(tmp_path, "in.txt", "a\n", os.devnull) == 0
    assert names(tmp_path) == ["in.txt"]
