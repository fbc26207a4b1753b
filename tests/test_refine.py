import collections
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfjax import Config
from lfjax.llm.protocol import Reply
from lfjax.refine.actions import DELETE, INSERT, Action, Style, action_f1, apply_indexed, corrupt, write_actions
from lfjax.refine.choice import choose
from lfjax.refine.interpreter import Interpreter
from lfjax.refine.programmer import INDEXED, action_pairs, t5_input
from lfjax.refine.rounds import Draft, refine

words = st.sampled_from(["a", "b", "the", "insert", "delete", "3", "NoAction", "TGF-β", "کٲشُر", "}"])
texts = st.lists(words, max_size=12).map(" ".join)
kinds = st.sampled_from(["both", "insert", "delete"])
styles = st.builds(Style, st.sampled_from(["ordered", "unordered"]), kinds, st.just(False))


def longest_common(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), int)
    for i, j in np.ndindex(len(a), len(b)):
        table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j], table[i, j] + (a[i] == b[j]))
    return table[-1, -1]


@given(texts, texts)
def test_the_indexed_oracle_actions_are_the_fewest_that_give_the_reference(draft, reference):
    actions = INDEXED.read(write_actions(INDEXED.oracle(draft, reference)), draft)
    assert apply_indexed(draft, actions) == reference
    have, want = draft.split(), reference.split()
    assert len(actions) == len(have) + len(want) - 2 * longest_common(have, want)


@given(texts, texts, styles)
def test_every_style_s_actions_survive_their_spelling(draft, reference, style):
    assert style.read(write_actions(actions := style.oracle(draft, reference)), draft) == actions


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        (Style(), "delete what insert which delete is insert does insert flow"),
        (Style(kinds="insert"), "insert which insert does insert flow"),
        (Style(kinds="delete"), "delete what delete is"),
        (Style("unordered"), "delete is delete what insert does insert flow insert which"),
        (INDEXED, "delete 0 what insert 1 which delete 2 is insert 3 does insert 4 flow"),
    ],
)
def test_each_style_on_one_edit(style, expected):
    assert write_actions(style.oracle("what river is it", "which river does it flow")) == expected
    assert write_actions(style.oracle("same", "same")) == "NoAction"


@given(st.lists(words | st.text(max_size=8), max_size=30).map(" ".join), texts, st.booleans(), st.booleans())
def test_whatever_a_programmer_writes_deletes_only_what_the_draft_has(said, draft, indexed, ended):
    actions = Style(indexed=indexed).read(said, draft, ended=ended)
    assert collections.Counter(a.word for a in actions if a.kind == DELETE) <= collections.Counter(draft.split())
    assert all(a.kind in (INSERT, DELETE) and a.word.split() == [a.word] for a in actions)
    assert set(apply_indexed(draft, actions).split()) <= {*draft.split(), *said.split()}


def test_malformed_actions_and_the_loop_of_a_cut_off_text_are_dropped():
    assert write_actions(Style().read("junk delete a delete z swap b insert c insert", "a b")) == "delete a insert c"
    assert write_actions(Style().read("insert the " * 9 + "insert th", "a", ended=False)) == "insert the"


def test_corruption_drops_and_swaps_at_its_rate():
    own, other = Action(INSERT, "own"), Action(DELETE, "other")
    for rate in (0, 0.2, 0.5, 1):
        counts = collections.Counter(corrupt([own] * 10_000, [other], rate, random.Random(0)))
        assert [counts[own], counts[other]] == pytest.approx([1e4 * (1 - rate) ** 2, 1e4 * (1 - rate) * rate], abs=150)


def test_action_f1_is_the_harmonic_mean_of_precision_and_recall_within_rows():
    a, b, c = Action(INSERT, "a"), Action(INSERT, "b"), Action(DELETE, "c")
    found = action_f1([[a, a, c], [b]], [[a, b, c], []])
    assert found == pytest.approx({"insert": 200 / (3 + 2), "delete": 100, "total": 200 / (4 / 2 + 3 / 2)})


def test_references_are_added_as_drafts_that_need_no_action():
    drafts = [Draft(f"s{n}", f"x {n}", [f"far from {n} now", f"{n}"]) for n in range(10)]
    pairs = dict(action_pairs(drafts, Style(), 0.3, seed=0))
    assert pairs[t5_input("s1", "x 1")] == "delete x"
    assert collections.Counter(pairs.values()) == {"delete x": 10, "NoAction": 3}
    assert t5_input("graph", "text").endswith("graph")


def run_rounds(starts, rewrites, rounds=15, **settings):
    """A draft that `rewrites` lacks needs no action."""
    asked = []

    def rewrite(jobs):
        asked.extend(draft.text for draft, _ in jobs)
        return [rewrites[draft.text] for draft, _ in jobs]

    def advise(drafts):
        return [["act"] * (draft.text in rewrites) for draft in drafts]

    traces = refine([Draft("s", text) for text in starts], advise, rewrite, rounds, **settings)
    return [(trace.output, [done.outcome for done in trace.rounds]) for trace in traces], asked


def test_rows_stop_on_no_action_no_reply_or_a_cycle_and_an_empty_draft_keeps_its_place():
    rewrites = {"a": "b", "b": "c", "c": "a", "cut": "", "once": "fine", "same\ntext": "same text"}
    found, asked = run_rounds(["fine", "a", "", "cut", "once", "same\ntext"], rewrites)
    assert found == [
        ("fine", ["no_action"]),
        ("c", ["kept", "kept", "cycle"]),
        ("", []),
        ("cut", ["no_reply"]),
        ("fine", ["kept", "no_action"]),
        ("same\ntext", ["cycle"]),
    ]
    assert sorted(asked) == sorted(rewrites)


def test_a_corpus_stops_once_more_than_95_in_100_need_no_action():
    endless = {"x" * n: "x" * (n + 1) for n in range(1, 99)}
    assert run_rounds(["x", *["fine"] * 19], endless, corpus_stop=0.95)[0][0][0] == "x" * 16
    assert run_rounds(["x", *["fine"] * 20], endless, corpus_stop=0.95)[0][0][0] == "x"
    assert run_rounds(["x", *["fine"] * 20], endless)[0][0][0] == "x" * 16
    assert run_rounds(["x", *["stuck"] * 40], endless | {"stuck": "stuck"}, corpus_stop=0.95)[0][0][0] == "x" * 16


def test_the_gate_keeps_only_what_scores_higher():
    def by_length(edits):
        return [len(rewrite) - len(draft.text) for draft, rewrite in edits]

    found, _ = run_rounds(["a", "tie"], {"a": "bbb", "bbb": "cc", "tie": "eit"}, gains=by_length)
    assert found == [("bbb", ["kept", "rejected"]), ("tie", ["rejected"])]


def test_dev_chooses_editing_only_for_a_gain_that_is_clear():
    rng, sources = np.random.default_rng(0), [f"s{n}" for n in range(200)]
    rise, nothing = rng.random(200), np.zeros(200)
    chosen = [choose(sources, rise, *rng.normal(-0.05, 1, (2, 200))).method for _ in range(50)]
    assert chosen.count("none") >= 47
    assert choose(sources, nothing, nothing, nothing).method == "none"
    assert choose(sources, rise, nothing, rng.normal(0.5, 1, 200)).method == "prog_refine"
    large_rises_help = choose(sources, rise, np.where(rise > 0.5, 1.0, -2.0), nothing - 1)
    assert (large_rises_help.method, large_rises_help.threshold) == ("gated", np.median(rise))
    for lucky in range(1, 6):  # no five rows can be significant, however large their gains
        assert choose(sources, rise, *[np.repeat([9.0, 0.0], [lucky, 200 - lucky])] * 2).method == "none"
    # One lucky source, however often it is repeated, is no evidence.
    assert choose(["s"] * 100 + sources[:100], rise, nothing, np.repeat([1.0, 0.0], 100)).method == "none"


class Recorder:
    identity = "recorder"

    def __init__(self, chats):
        self.chats, self.prompts = chats, []

    def sample(self, requests):
        for request in requests:
            if request.missing():
                self.prompts.append(request.prompt)
                request.record({0: Reply("said", None)})
            yield request


@pytest.mark.usefixtures("cold_cache")
def test_the_interpreter_s_prompts():
    worked = [
        Draft("f ( x )", "a cat", ["the cat"]),
        Draft("f ( y )", "fine", ["fine"]),
        Draft("f ( z )", "own", ["z"]),
    ]
    job = Draft("f ( z )", "one two {{ 1 }}"), [Action(DELETE, "one"), Action(INSERT, "a"), Action(INSERT, "b")]
    interpreter = Interpreter(llm := Recorder(False), worked, Config().override({"interpreter.corruption": 0}))
    assert interpreter.few_shot([job, job]) == ["said"] * 2
    interpreter.zero_shot([job])
    interpreter.without_actions([job])
    task = "Input: f ( z )\nDraft: one two {{ 1 }}\nWords to delete: one\nWords to insert: a b\nCorrected text:"
    assert llm.prompts == [
        "Input: f ( x )\nDraft: a cat\nWords to delete: a\nWords to insert: the\nCorrected text: the cat\n\n" + task,
        task,
        "Input: f ( x )\nDraft: a cat\nCorrected text: the cat\n\n"
        "Input: f ( z )\nDraft: one two {{ 1 }}\nCorrected text:",
    ]
    interpreter.few_shot_or_anew(
        [(Draft("f ( w )", "English:"), [Action(DELETE, "English:"), Action(INSERT, "junk")]), job]
    )
    assert len(llm.prompts) == 4
    assert llm.prompts[3].endswith("Input: f w\nText:")
    assert "Text: the cat" in llm.prompts[3]
    Interpreter(llm := Recorder(True), worked, Config()).few_shot([job])
    assert [message.role for message in llm.prompts[0]] == ["system", "user", "assistant", "user"]
