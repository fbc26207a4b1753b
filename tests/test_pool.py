"""Several generators, their prompts, corrections, and `predict` with no run, against mock servers."""

import csv
import json
import shutil

import pytest

import lfjax
import tiny
from lfjax import Config, UserError
from lfjax.api.untrained import Untrained
from lfjax.cli import main
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row
from lfjax.data.splits import load_data
from lfjax.forms.shape import shape
from lfjax.run.defaults import with_auto_resolved
from lfjax.run.folder import RunFolder
from mock_server import answer, choice, error, source_of

QUERY = "SELECT T1.name FROM boats AS T1 WHERE T1.port = 'Oslo'"
RIGHT = "Name the boats whose port is Oslo."


def saying(text):
    return lambda body: answer([choice(body, text(body) if callable(text) else text)] * body.get("n", 1))


def using(server, **changes):
    return {"llm.model": "openai:a", "llm.base_url": server.url, "llm.retries": 0} | changes


def flags(server):
    return [f"--config.{name}={value}" for name, value in using(server).items()]


def prompt(server, number=0):
    return "\n".join(message["content"] for message in server.bodies[number]["messages"])


def test_exemplars_are_chosen_by_shape_whatever_their_names():
    same_shape = "select a.title from films as a join x on a.id = x.id where a.year > 1999 order by a.cost desc"
    same_words = "SELECT name, crew, price FROM boats"
    pairs = Exemplars([Row(source=source) for source in (same_shape, same_words, "SELECT count(*) FROM films")])
    asked = ["SELECT name FROM boats JOIN docks ON boats.dock = docks.id WHERE crew > 3 ORDER BY price DESC"]
    assert next(pairs.nearest(asked, 1, shape))[0].source == same_shape
    assert shape("Ada | homePort | Oslo") == shape("Bo | homePort | Rome") != shape("Ada | builder | Oslo")


def test_a_prompt_shows_the_plain_form_and_the_context_and_a_right_text_costs_one_call(serve):
    server = serve(saying(RIGHT))
    (row,) = lfjax.predict(
        {"source": QUERY, "Context": "port: where it is moored"}, (), Config().override(using(server))
    )
    assert prompt(server).endswith(
        'Context: port: where it is moored\nInput: select name from boats where port is "Oslo"'
    )
    assert (row.output, row.problems, row.confidence) == (RIGHT, [], None)
    assert [(body["temperature"], body.get("n", 1)) for body in server.bodies] == [(0, 1)]
    assert [candidate.origin for candidate in row.candidates] == ["llm", "literal"]


@pytest.mark.parametrize(("generators", "method"), [(["auto"], "literal"), (["llm"], "fused")])
def test_a_wrong_text_gives_way_to_the_rendering_or_goes_out_marked(serve, generators, method):
    server = serve(saying("Name the boats whose port is Paris."))
    (row,) = lfjax.predict(QUERY, (), Config().override(using(server, **{"generate.generators": generators})))
    assert (row.method, "Oslo" in row.output, bool(row.problems)) == (method, method == "literal", method == "fused")


@pytest.mark.parametrize(("value", "said"), [("'Bergen'", "Bergen"), ("1984", "1984"), ("'St. Ives'", "st ives")])
def test_no_value_of_an_exemplar_reaches_a_candidate(serve, value, said):
    server = serve(saying(lambda body: f"Boats of {said}." if len(body["messages"]) > 2 else "Some boats."))
    examples = [{"source": f"SELECT name FROM boats WHERE home = {value}", "reference": f"Boats of {said}."}]
    config = Config().override(using(server, **{"generate.generators": ["llm"]}))
    assert lfjax.predict(QUERY, examples, config)[0].texts == ["Some boats."]
    own = {"source": f"SELECT name FROM boats WHERE port = {value}"}
    assert lfjax.predict(own, examples, config)[0].texts == [f"Boats of {said}."]


def test_each_llm_has_its_own_origin_price_and_key_and_the_dearer_is_asked_last(serve, monkeypatch):
    cheap, dear = (
        serve(saying(lambda body: RIGHT if "Oslo" in source_of(body) else "Boats.")),
        serve(saying("Name the docks.")),
    )
    monkeypatch.setenv("LFJAX_API_KEY", "first-secret")
    monkeypatch.setenv("LFJAX_API_KEY_2", "second-secret")
    more = {"generate.more_llms": [f"openai:b@{dear.url}"], "generate.prices": ["1000/0"]}
    writer = Untrained(Config().override(using(cheap, **more) | {"llm.input_price": 10.0, "llm.output_price": 0.0}))
    rows = writer.predict([QUERY, "SELECT name FROM docks"])
    assert [next(c.origin for c in row.candidates if c.text == row.output) for row in rows] == ["llm", "llm2"]
    assert (len(cheap.bodies), len(dear.bodies)) == (2, 1)
    assert writer.ledger.totals()["cost"] == pytest.approx((2 * 100 * 10 + 100 * 1000) / 1e6)
    keys = [
        {value for headers in server.headers_seen for value in headers.values() if "secret" in value}
        for server in (cheap, dear)
    ]
    assert keys == [{"Bearer first-secret"}, {"Bearer second-secret"}]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"generate.more_llms": ["a", "b"], "generate.prices": ["1/2"]}, "for each"),
        ({"generate.more_llms": ["a"], "generate.prices": ["cheap"]}, "IN/OUT"),
        ({"generate.more_llms": ["openai:"]}, r"generate\.more_llms needs a model"),
        ({"generate.more_llms": ["openai:a@http://u:secret@host/v1"]}, r"^generate\.more_llms must look like"),
        ({"generate.more_llms": ["openai:a"], "llm.budget": 1.0}, r"needs generate\.prices"),
    ],
)
def test_a_further_llm_s_settings_are_checked(changes, message):
    with pytest.raises(UserError, match=message):
        Config().override(changes)


def test_a_further_llm_s_address_in_a_run_gets_nothing_until_it_is_named(given_run, serve, tmp_path):
    first, second, run = serve(saying("ZZ")), serve(saying("the lake 7")), shutil.copytree(given_run, tmp_path / "run")
    stored = json.loads((run / "config.json").read_text())
    stored["generate"]["more_llms"] = more = [f"openai:b@{second.url}"]
    (run / "config.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match=r"--config\.generate\.more_llms"):
        lfjax.load(run, using(first)).predict("lake(7)")
    assert not second.headers_seen
    assert lfjax.load(run, using(first) | {"generate.more_llms": more}).predict("lake(7)")[0].output == "the lake 7"


@pytest.mark.parametrize(("ask", "draws"), [("cheapest_first", 1), ("all", 16)])
def test_a_run_stops_drawing_at_a_good_text_unless_asked_for_all(given_run, serve, ask, draws):
    server = serve(saying("the lake 7"))
    (row,) = lfjax.load(given_run, using(server) | {"generate.ask": ask, "generate.enough": 0.5}).predict("lake(7)")
    assert row.candidates[0].count == sum(body.get("n", 1) for body in server.bodies) == draws


def test_an_llm_that_fails_fails_the_command_although_the_rendering_fills_the_row(serve, tmp_path, capfd):
    server = serve(lambda body: error(503) if "Oslo" in source_of(body) else None)
    rows = tiny.write_jsonl(tmp_path / "rows.jsonl", [{"source": "SELECT a FROM b"}, {"source": QUERY}])
    assert main(["predict", str(rows), *flags(server)]) == 2
    row = json.loads(capfd.readouterr().out.splitlines()[1])
    assert (row["method"], "503" in row["failure"]) == ("literal", True)


def test_the_command_with_no_run_shows_its_examples_and_never_overwrites_them(serve, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    server = serve(saying(RIGHT))
    (tmp_path / "in.txt").write_text(f"{QUERY}\n")
    (tmp_path / "pairs.csv").write_text(pairs := "Source;Reference\nSELECT crew FROM ships;Pray list the crews.\n")
    command = ["predict", "in.txt", "--examples", "pairs.csv", *flags(server)]
    assert main([*command, "--output", "out.txt"]) == 0
    assert ((tmp_path / "out.txt").read_text(), "Pray list" in prompt(server)) == (f"{RIGHT}\n", True)
    assert main([*command, "--output", "pairs.csv"]) == main([*command, "--min-confidence", "0.5"]) == 2
    assert (tmp_path / "pairs.csv").read_text() == pairs
    assert "no confidence to filter by" in capfd.readouterr().err


def test_rules_alone_need_no_model_and_a_run_needs_its_file(given_run, tmp_path, capfd):
    (rows := tmp_path / "in.txt").write_text(f"{QUERY}\n")
    assert main(["predict", str(rows), "--config.generate.generators=literal", "--config.llm.model=/no/llm"]) == 0
    assert "Oslo" in json.loads(capfd.readouterr().out)["output"]
    assert main(["predict", str(given_run)]) == 2
    assert "is a run" in capfd.readouterr().err


def test_a_corrected_output_counts_at_once_and_the_latest_stands(given_run, serve, tmp_path):
    server, run = serve(saying("ZZ")), shutil.copytree(given_run, tmp_path / "run")
    (rows := tmp_path / "in.txt").write_text("lake(777)\n")
    table = tmp_path / "out.csv"
    assert main(["predict", str(run), str(rows), "--output", str(table), *flags(server)]) == 0
    (written,) = csv.DictReader(table.open())
    for text in "a first try 777", "yonder lake 777":
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([written, (written | {"output": text}).values()])
        assert main(["correct", str(run), str(table)]) == 0
    server.bodies.clear()
    same, similar = lfjax.load(run, using(server)).predict(["lake(777)", "lake(777, 1)"])
    assert (same.texts, same.method, similar.method) == (["yonder lake 777"], "correction", "fused")
    assert "yonder lake" in prompt(server)
    with pytest.raises(UserError, match="row 2: the row has no text"):
        lfjax.load(run).correct([{"source": "a", "reference": "b"}, {"source": "c"}])
    assert len(tiny.read_jsonl(run / "corrections.jsonl")) == 1


def test_an_output_that_is_marked_as_wrong_is_no_correction_and_no_example(given_run, tmp_path):
    marked = [{"source": "lake(5)", "output": text, "ok": ok} for text, ok in [("the lake 5", "Yes"), ("a pond", "No")]]
    folder, labelled = shutil.copytree(given_run, tmp_path / "run"), {"data.label_column": "ok"}
    assert lfjax.load(folder, labelled, examples=marked).predict("lake(5)")[0].texts == ["the lake 5"]
    assert lfjax.load(folder, labelled).correct(marked) == 1
    assert lfjax.load(folder).predict("lake(5)")[0].texts == ["the lake 5"]


def test_predict_has_every_pair_as_an_exemplar_and_evaluation_only_the_training_pairs(given_run, serve):
    server, tests = serve(saying("ZZ")), tiny.read_jsonl(given_run / "candidates/test.jsonl")
    lfjax.load(given_run, using(server) | {"generate.exemplars": 100, "generate.max_draws": 1}).predict("sea(1000)")
    assert len(server.bodies[0]["messages"]) == 2 + 2 * 60
    assert not {row["source"] for row in tests} & {row.source for row in RunFolder(given_run).read_exemplars()}


@pytest.mark.parametrize(
    ("count", "changes", "generators"),
    [
        (30, {}, ("llm", "literal")),
        (300, {}, ("finetuned", "llm", "literal")),
        (300, {"reranker.layout": "joint"}, ("llm",)),
        (300, {"programmer.model": "t5"}, ("finetuned", "llm", "literal")),
    ],
)
def test_the_default_pool_suits_the_data(count, changes, generators, tmp_path):
    rows = [{"source": f"f({n})", "reference": f"What is the f of the {n}?"} for n in range(count)]
    config = Config().override({"data.train": tiny.write_jsonl(tmp_path / "rows.jsonl", rows)} | changes)
    assert with_auto_resolved(config, load_data(config.data), RunFolder(tmp_path)).generate.generators == generators
