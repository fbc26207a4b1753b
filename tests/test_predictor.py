"""The predictor's logic, with fakes for its parts."""

import dataclasses
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfjax import Config, UserError
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Candidate, Row
from lfjax.generate.pool import NOTHING_WRITTEN, Pool, Step, open_pool
from lfjax.llm.protocol import Failed
from lfjax.predictor import Predictor
from lfjax.refine.choice import Choice, Editor
from lfjax.refine.rounds import refine
from lfjax.selection.methods import FIXED, FUSED_WITHOUT_LOGPROB, Selection
from lfjax.selection.signals import SignalMeter


def score(text):
    return -text.count("Z")


def judged(row):
    problems = [[{"kind": "invented", "source": "", "text": "Z"}] * text.count("Z") for text in row.texts]
    row = row.with_column("score", list(map(score, row.texts))).with_column("problems", problems)
    return row.with_column("faithful", [2.0 ** score(text) for text in row.texts])


def predictor(final="fused", generators=None, settled=None, **parts):
    fused = {"score": 1.0, "consensus": 0.1}
    weights = FIXED | {"fused": fused | {"logprob": 0.1}, FUSED_WITHOUT_LOGPROB: fused}
    meter = SignalMeter(Exemplars([]), lambda rows: list(map(judged, rows)))
    pool = Pool([Step(name, lambda write=write: write) for name, write in (generators or {}).items()], settled)
    return Predictor(pool, meter, Selection(weights, [final, "mbr", "fused"], {}), **parts)


def editor(rewrite, method="gated", threshold=0.0):
    def run(name, drafts):
        return refine(
            drafts,
            lambda some: [["DELETE Z"] if "Z" in draft.text else [] for draft in some],
            lambda jobs: [rewrite(draft.text) for draft, _ in jobs],
            5,
            gains=(lambda edits: [score(new) - score(old.text) for old, new in edits]) if name == "gated" else None,
        )

    return Editor(Choice(method, threshold), run)


def outputs(predict, *lists, top=1):
    return [outcome.row for outcome in predict([Row(source="s", candidates=texts) for texts in lists], top)]


@given(st.lists(st.text("abZ ", max_size=4), min_size=1, max_size=4), st.sampled_from([*FIXED, "fused"]))
def test_the_order_of_the_candidates_never_decides(texts, final):
    orders = outputs(predictor(final), *map(list, itertools.permutations(texts)))
    assert len({(row.output, row.method) for row in orders}) == 1


@pytest.mark.parametrize("final", ["generator", "self_consistency", "mbr", "parser"])
def test_two_given_candidates_go_by_the_reranker_where_final_cannot_judge_them(final):
    for row in outputs(predictor(final), ["a lake Z", "a lake"], ["a lake", "a lake Z"]):
        assert (row.output, row.method) == ("a lake", "fused")


def test_a_row_names_the_method_that_chose_its_output():
    likely = [{"text": "Z", "logprob": -1}, {"text": "b", "logprob": -2}, "given"]
    (row,) = outputs(predictor("generator"), likely)
    assert (row.output, row.method) == ("Z", "generator")
    assert list(json.loads(row.to_json())) == ["source", "candidates", "output", "method", "confidence", "problems"]


def test_the_pool_names_each_origin_shares_lists_and_keeps_a_failure_beside_another_s_text():
    asked = []

    def first(rows):
        asked.extend(row.source for row in rows)
        return ["down" if row.source == "b" else [Candidate(text="Z", count=2)] for row in rows]

    def second(rows):
        return [[Candidate(text="Z"), Candidate(text="plain")] for _ in rows]

    given = [{"text": "x"}, {"text": "y", "origin": "mine"}]
    rows = [Row(source="a"), Row(source="b"), Row(source="a "), Row(source="c", candidates=given)]
    a, b, again, c = (outcome.row for outcome in predictor(generators={"one": first, "two": second})(rows))
    assert len(asked) == 2
    assert [(x.text, x.origin, x.count) for x in a.candidates] == [("Z", "one", 3), ("plain", "two", None)]
    assert (a.failure, again.candidates) == (None, a.candidates)
    assert (b.output, b.failure) == ("plain", "down")
    assert [candidate.origin for candidate in c.candidates] == ["given", "mine"]


def test_no_generator_is_opened_for_given_candidates_and_an_unknown_one_is_refused():
    assert Pool([Step("llm", lambda: pytest.fail("opened"))]).fill([Row(source="s", candidates=["a"])])[0].texts == [
        "a"
    ]
    with pytest.raises(UserError, match="Did you mean 'llm'"):
        open_pool(Config().override({"generate.generators": ["lm"]}), None)


def test_a_row_without_candidates_has_an_empty_output_its_reason_and_no_confidence():
    ((row, *_),) = predictor(generators={"llm": lambda rows: ["refused"]}, editor=editor(str))([Row(source="s")])
    assert (row.output, row.failure, row.confidence, row.method) == ("", "refused", None, None)


def test_an_edit_is_traced_named_and_judged_as_the_output():
    predict = predictor(editor=editor(lambda text: text.replace("Z", "", 1)))
    edited, second, third, sound = outputs(predict, ["aZZ", "bZZZ", "cZZZZ"], ["fine"], top=3)
    assert (edited.output, edited.method, edited.confidence, edited.problems) == ("a", "fused+gated", 1, [])
    assert [done["outcome"] for done in edited.trace] == ["kept", "kept", "no_action"]
    assert [(row.output, row.confidence, row.trace) for row in (second, third)] == [
        ("aZZ", 1 / 4, []),
        ("bZZZ", 1 / 8, []),
    ]
    assert [len(row.problems) for row in (second, third)] == [2, 3]
    assert (sound.output, sound.method) == ("fine", "fused")


@pytest.mark.parametrize(
    ("rewrite", "settings", "expected"),
    [
        (lambda _: "aZZZ", {}, "aZZ"),
        (lambda _: "aZZZ", {"method": "prog_refine"}, "aZZZ"),
        (lambda _: "a", {"threshold": 1.5}, "a"),
        (lambda _: "a", {"threshold": 2.5}, "aZZ"),
        (lambda _: pytest.fail("it edited"), {"method": "none"}, "aZZ"),
    ],
)
def test_an_edit_stays_only_as_dev_chose(rewrite, settings, expected):
    assert outputs(predictor(editor=editor(rewrite, **settings)), ["aZZ"])[0].output == expected


def test_an_edit_whose_call_fails_keeps_the_draft_and_says_why():
    flawed, sound = outputs(predictor(editor=editor(lambda _: Failed("HTTP 503"))), ["aZ"], ["a"])
    assert (flawed.output, flawed.failure, sound.failure) == ("aZ", "HTTP 503", None)


@pytest.mark.parametrize("final", [*FIXED, "fused"])
def test_a_blank_never_beats_a_text(final):
    assert outputs(predictor(final), ["", "ZZ QQ", " ", ""])[0].output == "ZZ QQ"


def writes(texts, asked=None):
    def generator(rows):
        if asked is not None:
            asked.extend(row.source for row in rows)
        return [[Candidate(text=text) for text in texts.get(row.source, [])] for row in rows]

    return generator


def test_a_generator_is_asked_only_for_the_rows_that_the_cheaper_ones_left_unsettled():
    asked = []
    generators = {
        "finetuned": writes({"a": ["fine", "Z"], "b": ["Z"], "c": ["Z"]}),
        "llm": writes({"b": ["mended"], "c": ["ZZ"]}, asked),
        "literal": writes({source: [f"just {source}"] for source in "abc"}),
    }
    predict = predictor(generators=generators, settled=lambda rows: [any("Z" not in t for t in r.texts) for r in rows])
    a, b, c, d = (outcome.row for outcome in predict([Row(source=source) for source in "abcd"]))
    assert asked == ["b", "c", "d"]
    assert [(row.output, row.method) for row in (a, b, c)] == [
        ("fine", "fused"),
        ("mended", "fused"),
        ("just c", "literal"),
    ]
    assert (c.problems, d.output, d.failure) == ([], "", NOTHING_WRITTEN)


@pytest.mark.parametrize("final", [*FIXED, "fused"])
@pytest.mark.parametrize("top", [1, 2, 3])
def test_a_rendering_comes_after_every_sound_text_and_before_a_flawed_first(final, top):
    rendering = {"text": "by rule", "origin": "literal"}
    assert [row.output for row in outputs(predictor(final), [rendering, "ok"], top=top)] == ["ok", "by rule"][:top]
    assert [row.output for row in outputs(predictor(final), ["Z", rendering], top=top)] == ["by rule", "Z"][:top]


def test_an_edit_is_tried_before_the_rendering_and_a_correction_is_never_edited():
    predict = predictor(editor=editor(lambda text: text.replace("aZ", "a")))
    rendering = {"text": "by rule", "origin": "literal"}
    rows = outputs(predict, ["aZ", rendering], ["bZ", rendering], [{"text": "aZ", "origin": "correction"}])
    assert [(r.output, r.method) for r in rows] == [("a", "fused+gated"), ("by rule", "literal"), ("aZ", "correction")]


def test_rows_with_other_contexts_get_lists_of_their_own():
    predict = predictor(generators={"llm": lambda rows: [[Candidate(text=row.context or "none")] for row in rows]})
    rows = [Row(source="s", context="one"), Row(source="s"), Row(source="s", context="two")]
    assert [outcome.row.output for outcome in predict(rows)] == ["one", "none", "two"]


@pytest.mark.parametrize(("chance", "marked"), [(0.4, True), (0.6, False)])
def test_a_doubted_output_never_goes_out_unmarked(chance, marked):
    def doubted(rows):
        return [judged(row).with_column("faithful", [chance]) for row in rows]

    found = {"kind": "changed", "source": "s", "text": "a"}
    predict = dataclasses.replace(predictor(suspect=lambda draft: found), measure=SignalMeter(Exemplars([]), doubted))
    assert outputs(predict, ["a"])[0].problems == [found] * marked
