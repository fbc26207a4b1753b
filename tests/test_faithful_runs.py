"""Runs that learn faithfulness, on a tiny encoder."""

import csv
import html
import json
import math
import shutil

import pytest

import lfjax
import tiny
from lfjax.cli import main
from lfjax.data.splits import load_data
from lfjax.run.defaults import with_auto_resolved
from lfjax.run.folder import RunFolder

RIGHT, WRONG, SOURCE = "the lake 7", "the lake 9", "lake(7)"


def test_check_predict_and_rank_agree_and_a_text_s_verdict_is_its_own(given_run):
    run = lfjax.load(given_run)
    (listed,) = run.check({"source": SOURCE, "candidates": [WRONG, "ZZZZ lake ZZ", RIGHT]})
    wrong, noise, right = listed.candidates
    assert right.faithful > 0.5 > max(wrong.faithful, noise.faithful)
    assert (right.problems, wrong.problems[0]["text"]) == ([], "9")
    (alone,) = run.check({"source": SOURCE, "output": RIGHT, "confidence": "mine"})
    assert (alone.confidence, alone.problems) == (pytest.approx(right.faithful, abs=1e-5), [])
    assert alone.original_confidence == "mine"
    # Three that agree on a wrong text do not outvote the check.
    (row,) = run.predict({"source": SOURCE, "candidates": [WRONG, f"{WRONG}.", f"{WRONG}!", RIGHT]})
    assert (row.output, row.confidence, row.problems) == (RIGHT, pytest.approx(right.faithful, abs=1e-5), [])
    assert run.rank(SOURCE, ["ZZZZ lake ZZ", RIGHT])[0].text == RIGHT


def test_a_wrong_output_goes_out_marked_in_every_format(given_run, tmp_path):
    rows = tiny.write_jsonl(tmp_path / "in.jsonl", [{"source": SOURCE, "candidates": [{"text": WRONG, "faithful": 1}]}])
    for name in "out.jsonl", "out.csv":
        assert main(["predict", str(given_run), str(rows), "--output", str(tmp_path / name)]) == 0
    (row,), (cells,) = tiny.read_jsonl(tmp_path / "out.jsonl"), csv.DictReader((tmp_path / "out.csv").open())
    assert row["problems"] == json.loads(cells["problems"]) == row["candidates"][0]["problems"] != []
    assert row["confidence"] == float(cells["confidence"]) < 0.5
    assert row["candidates"][0]["original_faithful"] == 1


def test_the_results_and_the_report_lead_with_the_run_s_own_judgment(given_run, tmp_path, capfd):
    shutil.copytree(given_run, run := tmp_path / "run")
    lists = tiny.read_jsonl(run / "candidates/test.jsonl")
    lists[0] |= {"source": SOURCE, "candidates": [{"text": f"{WRONG} <b>", "quality": 0}]}
    tiny.write_jsonl(run / "candidates/test.jsonl", lists)
    assert main(["evaluate", "--workdir", str(run)]) == 0
    final = json.loads((run / "results.json").read_text())["methods"]["final"]
    assert next(iter(final.items())) == ("faithful", pytest.approx(1 - 1 / len(lists)))
    assert "this run's own check" in capfd.readouterr().out
    page = (run / "report.html").read_text()
    assert "<mark>9</mark>" in page
    assert html.escape("<b>") in page[page.index("Outputs with problems") :]


def test_a_run_without_evidence_gives_problems_and_no_confidence(quality_run, capfd):
    run = lfjax.load(quality_run)
    (row,) = run.predict({"source": SOURCE, "candidates": [WRONG]})
    assert row.problems
    assert "confidence" not in row.to_json()
    assert "faithful" not in run.check({"source": SOURCE, "output": WRONG})[0].to_json()
    with pytest.raises(lfjax.UserError, match="no evidence"):
        run.predict([], min_confidence=0.5)


@pytest.mark.parametrize(
    ("qualities", "changes", "learns"),
    [
        (None, {}, "faithfulness"),
        ((0, 1), {}, "faithfulness"),
        ((2, 5), {}, "quality"),
        ((1, 5), {}, "quality"),
        (None, {"reranker.layout": "joint"}, "quality"),
        (None, {"quality.metrics": ["mine.py:good"]}, "quality"),
        ((2, 5), {"reranker.learns": "faithfulness"}, "faithfulness"),
    ],
)
def test_what_a_run_learns_by_default(qualities, changes, learns, tmp_path):
    rows = tiny.rated_rows(20)
    for row in rows if qualities else ():
        row["candidates"] = [
            {"text": text, "quality": qualities[text == row["reference"]]} for text in row["candidates"]
        ]
    config = lfjax.Config().override({"data.train": tiny.write_jsonl(tmp_path / "rows.jsonl", rows)} | changes)
    assert with_auto_resolved(config, load_data(config.data), RunFolder(tmp_path)).reranker.learns == learns


@pytest.mark.parametrize("name", ["cfq", "geoquery", "geoquery_standard", "jobs", "amr", "amr:small", "kashmiri"])
def test_the_paper_configs_keep_the_paper_s_recipe(name):
    assert lfjax.load_config(name).reranker.layout != "auto"


def test_marks_in_a_table_become_qualities_and_an_unclear_one_is_refused(tmp_path):
    lines = [f"q{n},text {n},{mark}" for n, mark in enumerate(["Yes", " no", "TRUE", "0", "1.0", "wrong"] * 2)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["source,Output,OK", *lines]))
    data = lfjax.Config().override({"data.train": path, "data.label_column": "ok"}).data
    found = {row.texts[0]: row.candidates[0].quality for row in load_data(data).rows}
    assert found == {f"text {n}": 1 - n % 2 for n in range(12)}
    path.write_text(path.read_text() + "\nq,text,perhaps")
    with pytest.raises(lfjax.UserError, match=r"14.*perhaps"):
        load_data(data)


@pytest.mark.slow
def test_people_s_labels_alone_train_a_run_and_set_its_odds(encoder_folder, tmp_path):
    """A third of the plain texts are called wrong for no reason that a model could see."""
    rows = [
        {
            "source": row["source"],
            "candidates": [{"text": t, "quality": int("Z" not in t and n % 3 > 0)} for t in row["candidates"]],
        }
        for n, row in enumerate(tiny.rated_rows(300))
    ]
    config = tiny.config(encoder_folder, {"data.train": tiny.write_jsonl(tmp_path / "rows.jsonl", rows)})
    lfjax.train(config.override({"reranker.epochs": 3}), tmp_path / "run")
    plain, noise = (
        lfjax.load(tmp_path / "run").check({"source": SOURCE, "candidates": [RIGHT, "ZZZZ lake ZZ"]})[0].candidates
    )
    assert plain.faithful == pytest.approx(2 / 3, abs=0.17)
    assert noise.faithful < 0.1


@pytest.mark.slow
def test_a_run_starts_from_its_base_keeps_its_tests_apart_and_outlives_it(given_run, encoder_folder, tmp_path):
    def sources(path):
        return {row["source"] for row in tiny.read_jsonl(path)}

    base = shutil.copytree(given_run, tmp_path / "base")
    learnt_by_base = sources(base / "exemplars.jsonl")
    shared = [row for row in tiny.rated_rows(60) if row["source"] in learnt_by_base]
    rows = tiny.write_jsonl(tmp_path / "rows.jsonl", shared[:12])
    changes = {"base": base, "data.train": rows, "reranker.model": "auto", "reranker.epochs": 1}
    config = tiny.config(encoder_folder, changes | {"reranker.learning_rate": 1e-9})
    results = lfjax.train(config, run := tmp_path / "run")
    scores = [[c.score for c in lfjax.load(path).rank(SOURCE, [RIGHT, WRONG])] for path in (base, run)]
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)

    held_out = sources(run / "candidates/dev.jsonl") | sources(run / "candidates/test.jsonl")
    assert held_out & sources(base / "exemplars.jsonl")
    assert sources(run / "exemplars.jsonl") >= sources(base / "exemplars.jsonl") - held_out
    assert not held_out & sources(run / "exemplars.jsonl")
    shutil.rmtree(base)
    assert lfjax.train(config, run) == results
    assert lfjax.load(run).judges
    with pytest.raises(lfjax.UserError, match="not a run"):
        lfjax.train(config, tmp_path / "another")
    assert results["rows"]["seen"] == len(sources(run / "candidates/test.jsonl") & learnt_by_base) > 0


@pytest.mark.slow
def test_a_fine_tuned_t5_fills_lists_without_an_llm(encoder_folder, t5_folder, tmp_path):
    rows = [{"source": f"f({n})", "reference": f"lake {n % 2}"} for n in range(2, 42)]
    changes = {"generate.generators": ["finetuned"], "finetuned.model": t5_folder, "finetuned.learning_rate": 1e-2}
    changes |= {"finetuned.epochs": 30, "finetuned.dropout": 0.0, "finetuned.beams": 2, "llm.model": "/no/such/llm"}
    config = tiny.config(encoder_folder, changes | {"data.train": tiny.write_jsonl(tmp_path / "rows.jsonl", rows)})
    lfjax.train(config, tmp_path / "run")
    (row,) = lfjax.load(tmp_path / "run").predict("f(99)")
    assert {(c.text, c.origin) for c in row.candidates} == {("lake 0", "finetuned"), ("lake 1", "finetuned")}


@pytest.mark.parametrize(
    ("source", "changes", "pace"),
    [
        ("lake({})", {}, (2e-5, 3)),
        ("lake({})", {"reranker.epochs": 7}, (2e-5, 7)),
        ("SELECT a FROM b WHERE c = {}", {}, (1e-4, 20)),
    ],
)
def test_a_base_that_knows_the_language_is_trained_gently(given_run, tmp_path, source, changes, pace):
    rows = [{"source": source.format(n), "reference": f"the lake {n}"} for n in range(20)]
    changes = changes | {"base": given_run, "data.train": tiny.write_jsonl(tmp_path / "rows.jsonl", rows)}
    config = lfjax.Config().override(changes)
    settings = with_auto_resolved(config, load_data(config.data), RunFolder(tmp_path)).reranker
    assert (settings.learning_rate, settings.epochs) == pace


def test_a_run_without_a_fine_tuned_t5_says_so(given_run):
    with pytest.raises(lfjax.UserError, match="no fine-tuned T5"):
        lfjax.load(given_run, {"generate.generators": ["finetuned"]}).predict(SOURCE)


def test_the_lowest_rating_of_a_scale_is_no_mark_of_right(tmp_path):
    rows = tiny.rated_rows(20)
    for row, ratings in zip(rows, [(1, 1, 1, 1)] * 5 + [(1, 2, 4, 5)], strict=False):
        row["candidates"] = [{"text": t, "quality": q} for t, q in zip(row["candidates"], ratings, strict=True)]
    data = load_data(lfjax.Config().override({"data.train": tiny.write_jsonl(tmp_path / "rows.jsonl", rows)}).data)
    assert not any(map(data.labelled, data.splits))


def test_marked_texts_of_one_source_make_one_list_and_the_right_ones_are_exemplars(tmp_path):
    lines = [f"q{n},{text} {n},{mark}" for text, mark in [("good", "yes"), ("bad", "no")] for n in range(12)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["source,output,ok", *lines]))
    data = load_data(lfjax.Config().override({"data.train": path, "data.label_column": "ok"}).data)
    assert sorted(row.texts for row in data.rows) == sorted([f"good {n}", f"bad {n}"] for n in range(12))
    assert [row.references for row in data.pairs] == [row.texts[:1] for row in data.splits["train"]]


def test_a_lost_calibration_is_fitted_again_and_its_adjustment_can_change(given_run, given_config, tmp_path):
    def log_odds(overrides):
        chance = lfjax.load(run, overrides).check({"source": SOURCE, "output": RIGHT})[0].confidence
        return math.log(chance / (1 - chance))

    run = shutil.copytree(given_run, tmp_path / "run")
    before = log_odds({})
    assert log_odds({"faithfulness.scale": 0.5, "faithfulness.shift": -1.0}) == pytest.approx(before / 2 - 1, abs=1e-3)
    (run / "reranker/calibration.json").unlink()
    lfjax.train(given_config.override({"faithfulness.shift": -2.0}), run)
    assert log_odds({}) == pytest.approx(before - 2, abs=1e-3)


@pytest.mark.parametrize("change", [{"reranker.layout": "joint"}, {"reranker.layout": "shared"}])
def test_a_finished_run_cannot_be_asked_to_learn_something_else(given_run, given_config, change):
    with pytest.raises(lfjax.UserError, match=r"reranker\.learns is 'faithfulness' there and 'quality' here"):
        lfjax.train(given_config.override(change), given_run)


def test_a_row_that_cannot_be_judged_is_not_filtered_out_in_silence(given_run):
    (row,) = lfjax.load(given_run).predict({"source": "SELECT a FROM b", "candidates": ["a"]}, min_confidence=0.1)
    assert "no confidence" in row.failure


@pytest.mark.slow
def test_labels_that_contradict_the_model_leave_a_run_without_confidence(encoder_folder, tmp_path):
    rows = tiny.rated_rows(90)
    for row in rows[60:]:
        row["candidates"] = [{"text": text, "quality": int("Z" in text)} for text in row["candidates"]]
    files = {"train": rows[:60], "dev": rows[60:]}
    paths = {f"data.{split}": tiny.write_jsonl(tmp_path / f"{split}.jsonl", some) for split, some in files.items()}
    lfjax.train(tiny.config(encoder_folder, paths), tmp_path / "run")
    assert not lfjax.load(tmp_path / "run").judges
