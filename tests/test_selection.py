import numpy as np
import pytest
import sacrebleu
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from lfjax.config import MetricsConfig
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row
from lfjax.metrics.labels import fit_scale
from lfjax.metrics.protocol import Comparison
from lfjax.metrics.scores import metric_scores, open_metrics
from lfjax.selection.fitting import Example, fit_selection
from lfjax.selection.overlap import extract_grams, pairwise_chrf
from lfjax.selection.signals import SignalMeter

texts = st.lists(st.text("ab (),.é\n", max_size=25), min_size=1, max_size=3)
COLUMNS = ("score", "logprob", "count", "consensus", "share", "coverage", "length", "precedent", "echo")


def chrf(text, reference):
    return sacrebleu.sentence_chrf(text, [reference], word_order=2).score


def examples(count, quality, seed=0, columns=COLUMNS):
    rng = np.random.default_rng(seed)
    signals = [{name: rng.normal(size=6) for name in columns} for _ in range(count)]
    return [Example(f"s{n}", found, quality(found)) for n, found in enumerate(signals)]


@given(texts, texts)
def test_pairwise_chrf_is_sacrebleu_s(candidates, references):
    found = pairwise_chrf(list(map(extract_grams, candidates)), list(map(extract_grams, references)))
    np.testing.assert_allclose(100 * found, [[chrf(c, r) for r in references] for c in candidates], atol=1e-9)


def test_consensus_counts_every_other_draw():
    draws = ["the big lake", "the big lake", "the big lake", "a big lake", "river"]
    row = Row(source="s", candidates=[{"text": text, "count": draws.count(text)} for text in dict.fromkeys(draws)])
    expected = [np.mean([chrf(draws[i], other) for j, other in enumerate(draws) if j != i]) for i in (0, 3, 4)]
    np.testing.assert_allclose(100 * SignalMeter(Exemplars([]))([row])[0].signals["consensus"], expected)


def test_no_signal_sees_the_row_s_own_reference():
    others = [Row(source=f"f ( {n} )", references=[f"text {n}"]) for n in range(4)]
    row = Row(source="f ( x )", references=["the answer"], candidates=["the answer", "text"])
    without, within = (SignalMeter(Exemplars(rows))([row])[0].signals for rows in (others, [*others, row]))
    assert all(np.allclose(without[name], within[name]) for name in without)


def test_lambda_and_the_mix_recover_what_made_the_quality():
    dev = examples(300, lambda s: 3 * s["score"] + s["logprob"])
    selection = fit_selection([], dev)
    assert selection.weights["combined"]["score"] == pytest.approx(0.75, abs=0.03)
    fused = selection.weights["fused"]
    assert fused["score"] / fused["logprob"] == pytest.approx(3, rel=0.25)


def test_final_leaves_the_mix_only_for_a_clearly_better_method():
    assert fit_selection([], examples(60, lambda s: s["count"])).preference[0] == "self_consistency"
    noisy = [
        fit_selection([], examples(40, lambda s: s["score"] + s["consensus"] + s["logprob"], seed)) for seed in range(4)
    ]
    assert [selection.preference[0] for selection in noisy] == ["fused"] * 4


def test_a_row_without_logprobs_gets_the_best_method_that_needs_none():
    selection = fit_selection([], examples(80, lambda s: 2 * s["logprob"] + s["score"]))
    bare = examples(50, lambda s: s["score"], seed=1, columns=sorted(set(COLUMNS) - {"logprob", "count"}))
    assert selection.method_for(bare[0].signals) == "fused"
    assert np.mean([selection.order(e.signals, "abcdef")[0] == e.quality.argmax() for e in bare]) > 0.7


@pytest.mark.parametrize("name", ["logprob", "count", "score"])
def test_a_signal_that_some_lists_or_candidates_lack_still_serves_the_rest(name):
    dev = examples(300, lambda s: 3 * s[name])
    del dev[0].signals[name]
    for example in dev[1:30]:
        example.signals[name][example.quality.argmin()] = np.nan
    selection = fit_selection(dev[:50], dev)
    assert np.mean([selection.order(e.signals, "abcdef")[0] == e.quality.argmax() for e in dev[1:]]) > 0.9


def test_a_candidate_without_a_signal_is_masked_alone():
    row = Row(source="s", candidates=[{"text": "a", "logprob": -1, "count": 3}, "b", {"text": "c", "logprob": -3}])
    ((_, signals),) = SignalMeter(Exemplars([]))([row])
    np.testing.assert_array_equal(signals["logprob"], [-1, np.nan, -3])
    np.testing.assert_allclose(signals["share"], [0.6, 0.2, 0.2])
    assert "score" not in signals


def test_metrics_take_the_closest_of_any_number_of_references():
    for metric in open_metrics(["bleu", "chrf"], MetricsConfig()).values():
        scores = metric(
            [Comparison(["a b c d", "x y z w"], ["a b c d"]), Comparison(["a b c d", ""], ["q", "r s", "a b c d"])]
        )
        np.testing.assert_allclose(scores, [[100, 0], [100, 0]], atol=1e-6)


@pytest.mark.parametrize("ratings", [[], [40, 40, 90], [0, 1, 1, 1], [-3.5, 2e4]])
def test_quality_is_standardised_and_takes_on_the_scale_of_any_ratings(ratings):
    rated = Row(source="s", candidates=[{"text": "t", "quality": 70}])
    train = [Row(source="s", references=["a b c"], candidates=c) for c in (["a b c", "a b"], ["a", "x"])]
    metrics = open_metrics(["bleu", "chrf"], MetricsConfig())
    scores = {name: metric_scores(train, name, metric) for name, metric in metrics.items()}
    *labelled, kept = fit_scale(scores, ratings).label([*train, rated], scores)
    said = ["a b c", "a b", "a", "x"]
    by_metric = [[chrf(t, "a b c") for t in said], [sacrebleu.sentence_bleu(t, ["a b c"]).score for t in said]]
    expected = scipy.stats.zscore(by_metric, axis=1).sum(0)
    if ratings:
        expected = np.mean(ratings) + np.std(ratings) * scipy.stats.zscore(expected)
    np.testing.assert_allclose([c.quality for row in labelled for c in row.candidates], expected)
    assert kept == rated
