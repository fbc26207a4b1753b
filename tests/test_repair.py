"""Repair's logic with fakes for its parts, and then a whole run."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lfjax
import tiny
from lfjax import Config, UserError, forms
from lfjax.data.rows import Candidate, Row
from lfjax.llm.protocol import Failed
from lfjax.refine.actions import DELETE, INSERT, Action, Style, closest, placements
from lfjax.refine.drafts import mutated_drafts
from lfjax.refine.repair import Repair
from lfjax.refine.rounds import Draft, Written
from mock_server import answer, choice, error, obey

PROBLEM = {"kind": "invented", "source": "", "text": "Z"}
texts = st.lists(st.sampled_from("abc"), max_size=5).map(" ".join)


def check(drafts):
    """A text is its own chance, as in "0.3"; with a Z it has a problem."""
    return [
        Candidate(text=d.text, faithful=float(d.text.strip("Z")), problems=[PROBLEM] * d.text.count("Z"))
        for d in drafts
    ]


def repaired(start, actions=(), **replies):
    """The trace, and the jobs that each way was given."""
    asked = {}

    def way(name):
        return lambda jobs: asked.setdefault(name, []).extend(jobs) or [replies[name]] * len(jobs)

    repair = Repair(check, lambda drafts: [list(actions)] * len(drafts), {name: way(name) for name in replies}, 0.8)
    (trace,) = repair([start if isinstance(start, Draft) else Draft("s", start)], 3)
    return trace, asked


def test_a_text_that_is_good_enough_costs_nothing():
    trace, asked = repaired("0.8", t5="0.9")
    assert (trace.output, asked) == ("0.8", {})


def test_the_ways_are_tried_in_order_until_one_is_good_enough():
    trace, asked = repaired("0.2", t5="0.6", prompt="0.85", anew="0.99")
    assert (trace.output, trace.written_by, list(asked)) == ("0.85", "prompt", ["t5", "prompt"])
    assert trace.gain == pytest.approx(0.65)


@given(st.lists(st.sampled_from(["", "0.1", "0.3", "0.6", "0.7"]), min_size=3, max_size=3))
def test_the_output_is_the_text_that_the_check_likes_best(replies):
    trace, _ = repaired("0.4", **dict(zip(["t5", "prompt", "anew"], replies, strict=True)))
    assert trace.output == max(["0.4", *replies])


def test_a_way_is_given_the_problems_and_the_actions():
    _, asked = repaired("0.9Z", [Action(DELETE, "Z")], prompt="0.95")
    assert asked["prompt"] == [(Draft("s", "0.9Z", problems=[PROBLEM]), [Action(DELETE, "Z")])]


def test_the_generators_are_not_asked_again_for_their_own_draft():
    trace, asked = repaired(Draft("s", "0.2", generated=True), t5="", anew="0.9")
    assert (trace.output, list(asked)) == ("0.2", ["t5"])


@pytest.mark.parametrize(
    ("draft", "edited", "output"),
    [("0.2", "", "0.98"), ("0.6", "", "0.6"), ("0.2", "0.6", "0.6"), ("0.2", "0.3", "0.98")],
)
def test_a_literal_rendering_is_the_last_resort(draft, edited, output):
    assert repaired(draft, t5=edited, anew=Written("0.98", "literal"))[0].output == output


def test_a_call_that_fails_is_reported_even_if_another_way_wrote_something():
    trace, asked = repaired("0.2", t5="0.6", prompt=Failed("down"), anew="0.9")
    assert (trace.output, trace.failure, "anew" in asked) == ("0.2", "down", False)


@given(texts, texts)
def test_placements_obey_the_actions_and_hold_the_reference(draft, reference):
    actions = Style().oracle(draft, reference)
    options = placements(draft, actions, 10_000)
    assert reference in options
    assert all(sorted(option.split()) == sorted(reference.split()) for option in options)


def test_placements_pass_over_what_cannot_be_done_and_lead_with_one_edit():
    actions = [Action(DELETE, "old"), Action(INSERT, "new"), Action(DELETE, "absent")]
    assert placements("an old boat", actions, 9) == ["an new boat", "an boat new"]


def test_a_mutated_draft_is_one_step_from_a_sound_reference():
    sound = Row(source="SELECT name FROM boats WHERE crew > 3", references=["Which boats have a crew of more than 3?"])
    lacking = Row(source="SELECT name FROM boats WHERE crew > 70", references=["Which boats have a large crew?"])
    drafts = mutated_drafts([sound, lacking], 100, None, 0)
    assert forms.problems(lacking.source, lacking.references[0])
    assert {(draft.source, closest(draft.text, draft.references)) for draft in drafts} == {
        (sound.source, sound.references[0])
    }
    assert all(Style().oracle(draft.text, sound.references[0]) for draft in drafts)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"interpreter.ways": ("t6",)}, "no way 't6'"),
        ({"interpreter.ways": ()}, "no way"),
        ({"interpreter.ways": ("t5",), "reranker.learns": "quality"}, "only prompts"),
        ({"interpreter.ways": ("enforce",), "programmer.order": "unordered"}, "ordered"),
    ],
)
def test_ways_that_cannot_work_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        Config().override(changes)


@pytest.fixture(scope="module")
def repairing_run(encoder_folder, t5_folder, obedient, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repairing")
    rows = [row | {"candidates": [f"ZZ {row['reference']}"]} for row in tiny.rated_rows(60)]
    config = tiny.config(encoder_folder, {
        "data.train": str(tiny.write_jsonl(folder / "rows.jsonl", rows)), "llm.model": "openai:a",
        "llm.base_url": obedient.url, "interpreter.ways": ("enforce",), "programmer.model": str(t5_folder),
        "programmer.epochs": 12, "programmer.learning_rate": 1e-2, "programmer.dropout": 0.0,
        "programmer.max_output_tokens": 24, "evaluate.baselines": (), "refine.rounds": 2,
    })  # fmt: skip
    calls = len(obedient.bodies)
    lfjax.train(config, folder / "run")
    assert len(obedient.bodies) == calls
    return folder / "run"


def using(server, ways):
    return {"llm.base_url": server.url, "llm.retries": 0, "interpreter.ways": ways, "refine.final": "gated"}


@pytest.mark.slow
def test_a_run_mends_drafts_by_enforcing_its_actions(repairing_run):
    results = json.loads((repairing_run / "results.json").read_text())
    assert results["final_editing"] != "none"
    assert results["methods"]["gated"]["chrf"] > results["methods"]["initial"]["chrf"]
    assert results["methods"]["gated"]["faithful"] > results["methods"]["initial"]["faithful"]


@pytest.mark.slow
def test_a_wrong_draft_is_written_anew_and_a_right_one_costs_no_call(repairing_run, serve):
    server = serve(lambda body: answer([choice(body, "the lake 7")]))
    run = lfjax.load(repairing_run, using(server, ("anew",)) | {"generate.enough": 0.5})
    wrong, right = run.predict([{"source": f"lake({n})", "candidates": ["the lake 9"]} for n in (7, 9)])
    assert (wrong.output, wrong.problems, wrong.trace[0]["by"]) == ("the lake 7", [], "anew")
    assert wrong.method.endswith("+gated")
    assert wrong.confidence > 0.5 > wrong.candidates[0].faithful
    assert (right.output, len(server.bodies)) == ("the lake 9", 1)
    assert "lake 9" not in server.bodies[0]["messages"][-1]["content"]


@pytest.mark.slow
def test_the_interpreter_is_told_the_problems_and_a_text_that_stays_wrong_keeps_them(repairing_run, serve):
    server = serve(obey)
    row = {"source": "lake(7)", "candidates": ["the lake 9"], "context": "Lakes have numbers."}
    (row,) = lfjax.load(repairing_run, using(server, ("prompt",))).predict(row)
    asked = server.bodies[0]["messages"][-1]["content"]
    assert "Context: Lakes have numbers." in asked
    assert 'The draft says "9" for:' in asked
    assert row.output == "the lake 7" or row.problems


@pytest.mark.slow
@pytest.mark.parametrize("way", ["prompt", "anew"])
def test_an_llm_that_fails_in_repair_fails_the_row(repairing_run, serve, way):
    run = lfjax.load(repairing_run, using(serve(lambda body: error(400, "moderated")), (way,)))
    (row,) = run.predict({"source": "lake(7)", "candidates": ["the lake 9"]})
    assert (row.output, "moderated" in row.failure) == ("the lake 9", True)
