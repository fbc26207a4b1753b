"""The parts of the reranker that learns faithfulness, without training."""

import random

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from lfjax import Config, forms
from lfjax.checking import Checker, checked
from lfjax.data.exemplars import Exemplars
from lfjax.data.labels import with_approved
from lfjax.data.public import load_public
from lfjax.data.rows import Row
from lfjax.faithful.calibration import Calibration, fit_line, tells_apart
from lfjax.faithful.cases import Pair, Verdict, right, wrong
from lfjax.faithful.curriculum import Curriculum, right_pairs, sizes
from lfjax.faithful.examples import pack
from lfjax.faithful.inputs import SOURCE, TEXT, encode
from lfjax.faithful.minimal_pairs import MinimalPairs
from lfjax.faithful.restyling import restyled
from lfjax.faithful.samples import sampled_list
from lfjax.faithful.verdicts import verdict_of
from lfjax.forms.alignment import align
from lfjax.models.products import rounded_product
from lfjax.rerank.layouts import Layouts
from tiny import byte_tokenizer

QUERY = "SELECT name, crew FROM boats WHERE port = 'Oslo' AND length > 30"
FORM, LAYOUTS = forms.read(QUERY), Layouts(byte_tokenizer(), "joint", 512)
TEXT_OF_QUERY = "What are the names and crews of boats in the port of Oslo with a length over 30?"
ROWS = load_public("sample/sql")["train"][:24]


def lone(source, text, context=""):
    found = align(forms.read(source), text, context)
    return [found.plain[slice(*span)] for span in found.lone_in_source], [text[slice(*s)] for s in found.lone_in_text]


@pytest.mark.parametrize(
    ("source", "text", "in_source", "in_text"),
    [
        (QUERY, TEXT_OF_QUERY, [], []),
        (QUERY, "What are the names of red boats in the port of Oslo with a length over thirty?", ["crew"], ["red"]),
        (QUERY, TEXT_OF_QUERY.replace("over", "under"), ["more"], ["under"]),
        ("SELECT avg(mpg) FROM cars", "What is the mean miles per gallon of the cars?", [], []),
        ("SELECT firstname FROM cooks WHERE sex = 'F'", "The first names of cooks whose sex is female", [], []),
        ("SELECT a FROM trips WHERE day < '2024-03-01'", "a of trips with a day before 1 March 2024", [], []),
    ],
)
def test_only_words_without_a_counterpart_are_marked(source, text, in_source, in_text):
    assert lone(source, text) == (["select", *in_source], in_text)


def test_a_context_explains_codes_and_its_words_are_no_inventions():
    source, text = "SELECT name FROM boats WHERE status = 3", "The names of moored boats in the register"
    assert lone(source, text) == (["select", "status", "3"], ["moored", "register"])
    assert lone(source, text, "Status 3 means moored. Status 4 means sunk; boats: the register") == (
        ["select", "status"],
        [],
    )
    assert "3" in lone(source, "The names of sunk boats", "3 = moored, 4 = sunk")[0]


@given(st.text(max_size=60), st.text(max_size=20), st.sampled_from([16, 40, 512]))
def test_any_text_is_encoded_within_the_limit_and_gets_a_verdict(text, context, limit):
    encoded = encode(Layouts(byte_tokenizer(), "joint", limit), FORM, text, context)
    assert len(encoded.tokens) <= limit
    assert encoded.whole == (limit == 512)
    outputs = np.random.default_rng(0).normal(size=(len(encoded.tokens), 2))
    verdict = verdict_of(FORM, text, encoded, outputs)
    assert np.isfinite([verdict.score, verdict.log_odds]).all()
    assert all(problem.text in text and problem.source in encoded.alignment.plain for problem in verdict.suspects)


@pytest.mark.parametrize(
    ("in_source", "in_text", "expected"),
    [
        ("crew", "", ("missing", "crew", "")),
        ("", "Osl", ("invented", "", "Oslo")),
        ("more", "over", ("changed", "length more than 30", "over")),
    ],
)
def test_suspect_tokens_become_a_whole_part_and_whole_words(in_source, in_text, expected):
    encoded = encode(LAYOUTS, FORM, TEXT_OF_QUERY)
    outputs = np.full((len(encoded.tokens), 2), -9.0)
    for side, whole, piece in (SOURCE, FORM.plain, in_source), (TEXT, TEXT_OF_QUERY, in_text):
        outputs[encoded.within(side, [(whole.index(piece), whole.index(piece) + len(piece))]), 1] = 3
    verdict = verdict_of(FORM, TEXT_OF_QUERY, encoded, outputs)
    assert verdict.suspects == [expected]
    assert verdict.log_odds < -3


def test_a_list_holds_its_pair_first_and_then_wrong_ones_whose_places_are_labelled():
    pairs = right_pairs(ROWS)
    make = MinimalPairs(pairs, Exemplars(ROWS), None)
    lists = list(make(pairs, 1))
    assert lists == list(make(pairs, 1)) != list(make(pairs, 2))
    for pair, (first, *rest) in zip(pairs, lists, strict=True):
        assert (first.form, first.faithful) == (forms.read(pair.source), True)
        assert rest
        assert all(case.faithful is False and case[:2] != first[:2] for case in rest)
    assert any(case.text == case.form.plain for cases in lists for case in cases)

    cases = [right(FORM, "Oslo boats"), wrong(FORM, "Oslo cats", (), [(5, 9)]), wrong(FORM, "x" * 400)]
    packed = pack(cases, LAYOUTS, 128)
    assert packed.faithful[:3].tolist() == [1, 0, -1]
    assert byte_tokenizer().decode(packed.tokens[packed.in_error == 1][:, 0].tolist()) == "cats"


def test_a_text_that_may_repeat_its_source_is_never_a_wrong_case():
    rows = [
        Row(source=f"the {word} of this old town is quiet", references=[f"The {word} of this old town is quiet."])
        for word in ("port", "mill", "park")
    ]
    make, pairs = MinimalPairs(right_pairs(rows), Exemplars(rows), None), right_pairs(rows)
    for seed in range(20):
        assert all(case.text != case.form.plain for cases in make(pairs, seed) for case in cases)


def test_a_restyled_reference_keeps_its_values():
    for seed, row in enumerate(ROWS * 3):
        text = restyled(row.references[0], forms.read(row.source), random.Random(seed))
        assert len(forms.problems(row.source, text)) <= len(forms.problems(row.source, row.references[0])), text


def test_a_real_sample_is_right_or_wrong_only_where_that_is_sure():
    texts = {
        TEXT_OF_QUERY.upper(): True,
        TEXT_OF_QUERY.replace("30", "40"): False,
        "What are the names and crews of boats in Oslo over 30?": False,
        "What are the names and crews of boats in the harbour of Oslo longer than 30?": None,
    }
    row = Row(source=QUERY, references=[TEXT_OF_QUERY], candidates=list(texts))
    assert [case.faithful for case in sampled_list(row, None, trust_exact=True)] == list(texts.values())


def test_references_that_the_exact_check_flags_are_left_out_unless_most_are():
    coded = [Row(source=f"SELECT a FROM t WHERE kind = {n}", references=["Which are sailing?"]) for n in range(2, 10)]
    for rows, trusted, lists in ([*ROWS, coded[0]], True, len(ROWS)), (coded, False, len(coded)):
        curriculum = Curriculum(right_pairs(rows), [], Exemplars(rows), Config().override({"reranker.epochs": 1}))
        assert (curriculum.trusts_exact, len(curriculum.epochs([], [])[0])) == (trusted, lists)


@given(
    st.integers(1, 10**6), st.integers(0, 10**4), st.integers(0, 10**5), st.integers(0, 10**4), st.integers(50, 10**5)
)
def test_training_stays_near_its_budget_and_draws_no_more_than_there_is(pairs, base, sampled, labelled, most):
    epochs, counts = sizes(pairs, base, sampled, labelled, Config().override({"faithfulness.max_lists": most}))
    assert 0 < epochs * sum(counts) <= 1.5 * most
    assert all(count <= have for count, have in zip(counts, (pairs, base, sampled, labelled), strict=True))


@pytest.mark.parametrize("balanced", [False, True])
def test_the_calibration_is_scikit_learn_s_logistic_regression(balanced):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 4, 3000)
    faithful = rng.random(3000) < 1 / (1 + np.exp(-0.5 * log_odds - 1))
    fitted = LogisticRegression(C=1e9, class_weight="balanced" if balanced else None).fit(log_odds[:, None], faithful)
    expected = fitted.coef_[0, 0], fitted.intercept_[0]
    assert fit_line(log_odds, faithful, balanced=balanced) == pytest.approx(expected, abs=0.01)
    assert tells_apart(log_odds, faithful)
    assert not tells_apart(rng.permutation(log_odds), faithful)


def checker(log_odds, *, whole=True, **settings):
    def judge(pairs):
        return [Verdict(0.0, log_odds, [forms.Problem("missing", "crew", "")], whole) for _ in pairs]

    return Checker(
        None, judge, Calibration(**{"slope": 1, "intercept": 0, "alarm": 0, "languages": ("sql",)} | settings)
    )


def verdict(check, text=TEXT_OF_QUERY, source=QUERY):
    (row,) = checked([Row(source=source, output=text)], check)
    return dict(row).get("confidence"), [problem["kind"] for problem in row.problems]


def test_the_model_and_the_exact_check_each_have_their_say():
    slipped = TEXT_OF_QUERY.replace("30", "40")
    assert verdict(checker(3)) == (pytest.approx(0.953, abs=1e-3), [])
    assert verdict(checker(-3)) == (pytest.approx(0.047, abs=1e-3), ["missing"])
    assert verdict(checker(-3, alarm=-4))[1] == []
    assert verdict(checker(9), slipped) == (pytest.approx(0.269, abs=1e-3), ["changed"])
    assert verdict(checker(-9), slipped)[1] == ["changed", "missing"]
    assert verdict(checker(9, trusts_exact=False), slipped) == (pytest.approx(1, abs=1e-3), [])
    assert verdict(checker(9), " ") == (0, ["missing"])


def test_a_run_vouches_neither_for_what_it_saw_in_part_nor_for_a_language_that_it_never_learnt():
    assert verdict(checker(9, whole=False)) == (0.5, [])
    assert verdict(checker(-9), "The boat is in Oslo.", "Das Boot ist in Oslo.") == (None, [])
    assert verdict(checker(-9), "Which boats?", "SELECT * FROM boats WHERE WHERE")[0] < 0.1


def test_rounded_products_and_their_gradients_are_near_the_exact_ones():
    x, weight, seen = (
        np.random.default_rng(n).normal(size=s).astype("float32") for n, s in enumerate([(5, 9), (7, 9), (5, 7)])
    )
    found, pull = jax.vjp(rounded_product, x, weight)
    for ours, exact in zip([found, *pull(seen)], [x @ weight.T, seen @ weight, seen.T @ x], strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, exact, atol=0.06)


def test_a_pair_is_its_source_its_text_and_its_context():
    rows = [
        Row(source="a", references=["x"], Context="notes"),
        Row(source="b", candidates=[{"text": "y", "quality": 1}, {"text": "z", "quality": 0}]),
    ]
    assert set(right_pairs(with_approved(rows))) == {Pair("a", "x", "notes"), Pair("b", "y")}


@pytest.mark.parametrize("day", ["1 March 2024", "2024-03-01", "March 1, 2024", "the 1st of March 2024"])
def test_a_sample_is_not_wrong_for_wording_a_date_otherwise_than_its_reference(day):
    row = Row(
        source="SELECT name FROM boats WHERE day < '2024-03-01' ORDER BY price",
        references=["Name the boats from before March 1st, 2024, cheapest first."],
        candidates=[f"Name the boats from before {day}, cheapest first."],
    )
    assert sampled_list(row, None, trust_exact=True)[0].faithful is not False


@pytest.mark.parametrize(
    ("source", "text", "kept"),
    [
        ("SELECT price FROM items WHERE cost > 5", "List the price of items whose cost is over 5.", "the price of"),
        ("SELECT pay, salary FROM staff", "List the pay and salary of staff.", "pay and "),
        ("SELECT a FROM b WHERE c <= 3", "List each a whose c is no more than 3.", "no more than 3"),
        ("SELECT name FROM b ORDER BY age DESC", "Sort in descending order of age and show names.", "age and show"),
    ],
)
def test_restyling_keeps_the_meaning_and_the_grammar(source, text, kept):
    for seed in range(30):
        found = restyled(text, forms.read(source), random.Random(seed))
        assert kept in found
        assert "pay and pay" not in found
        assert "highest age and" not in found


def test_a_stray_source_teaches_no_language():
    pairs = [Pair(f"SELECT a FROM t{n}", "a") for n in range(30)] + [Pair("Just some words.", "words")]
    assert Curriculum(pairs, [], Exemplars([]), Config()).languages == {"sql"}


@pytest.mark.parametrize(
    ("text", "dismissed"),
    [("SELECT name FROM boats", True), ("Bananas are yellow.", True), ("the the", True), ("List the boats.", False)],
)
def test_a_forgiving_calibration_forgives_neither_a_copy_nor_nonsense(text, dismissed):
    def judge(pairs):
        return [Verdict(0.0, -3.0, [], True)] * len(pairs)

    checker = Checker(None, judge, Calibration(1.0, 0.0, -5.0, ("sql",), adjustment=(0.2, 0.0)))
    (row,) = checker([Row(source="SELECT name FROM boats", candidates=[text])])
    assert (row.candidates[0].faithful < 0.1) == dismissed
