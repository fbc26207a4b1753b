import collections
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tiny
from lfjax.config import Seq2SeqConfig
from lfjax.models import t5
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.models.layers import Dropout
from lfjax.models.pairs import prefix_tree
from lfjax.models.teacher_forcing import TeacherForcing
from lfjax.models.vocabulary import Vocabulary
from lfjax.seq2seq import examples
from lfjax.seq2seq.model import Seq2Seq
from lfjax.seq2seq.train import fine_tune

PAIRS = [(word, f"{{{word[:2]}}}") for word in tiny.WORDS]


@pytest.fixture(scope="module")
def origin(t5_folder):
    return find_checkpoint(str(t5_folder), "parser.model", t5.MODEL_TYPES)


@pytest.fixture(scope="module")
def learnt(origin, tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("learnt"), Seq2SeqConfig(epochs=16, learning_rate=1e-2, dropout=0.02)
    fine_tune("it", origin, PAIRS * 50, PAIRS, config, seed=0, precision="float32", folder=folder)
    return Seq2Seq(Checkpoint("it", folder, "it", local=True), 64, "float32")


@pytest.fixture(scope="module", params=[{}, {"vocab_size": 316, "byte_fallback": True}], ids=["lossy", "bytes"])
def vocabulary(request, tmp_path_factory):
    tiny.write_sentencepiece((folder := tmp_path_factory.mktemp("pieces")) / "spiece.model", **request.param)
    return Vocabulary(Checkpoint("tiny", folder, "tiny"))


@given(text=st.text() | st.text("%0123; \ne\u0301é▁"))
@example(text="{ ?x0 ^ns:film M1 } INSERT TGF-β </s> <unk> ﬁ")
@example(text="کٲشُر زَبان\u200c")
def test_any_text_comes_back_from_its_tokens(vocabulary, text):
    ids = vocabulary.encode(text)
    assert vocabulary.decode(ids) == text
    assert ids[-1] == 1
    assert not {0, 1, 2} & set(ids[:-1])


def test_a_text_that_the_vocabulary_tokenizes_is_not_escaped(vocabulary):
    assert vocabulary._decode(vocabulary.encode("river 10% é")) == "river 10% é"
    assert vocabulary.decode(vocabulary._encode("%9999999; %55296;")) == "%9999999; %55296;"


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1, max_size=6))
def test_a_prefix_tree_shows_each_token_its_own_sequence_s_past_and_no_more(sequences):
    tree, paths = prefix_tree(sequences)
    ids, position, subtree = tree.T
    assert len(ids) == len({tuple(s[: n + 1]) for s in sequences for n in range(len(s))})
    for sequence, path in zip(sequences, paths, strict=True):
        for length, node in enumerate(path, 1):
            assert [ids[j] for j in range(node + 1) if node < j + subtree[j]] == sequence[:length]
            assert position[node] == length - 1


def test_dropout_drops_its_share_independently_at_each_site():
    dropout = Dropout(jnp.uint32(7), 0.25).fold_in(jnp.arange(400))
    first, second = (np.asarray(dropout(jnp.ones((400, 500)), site)) for site in (0, 1))
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for a, b in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


def test_the_loss_with_dropout_does_not_depend_on_the_packing(origin):
    model, rng = t5.load_t5(origin), np.random.default_rng(0)
    pairs = examples.PackedPairs(
        [[rng.integers(4, 260, rng.integers(2, 40)).tolist() for _ in "st"] for _ in range(5)], model.config, 5
    )
    loss = jax.jit(examples.pairs_loss, static_argnames=("rate", "dtype"))

    def losses(indices, dtype=np.float32):
        _, packed = pairs.gather(np.array(indices)[:, None])
        shares = (jax.tree.map(lambda array, n=n: array[n, 0], packed) for n in range(len(indices)))
        return np.sum([loss(model, None, share, None, jax.random.key(0), rate=0.3, dtype=dtype) for share in shares], 0)

    together = losses([[0, 1, 2, 3, 4]])
    np.testing.assert_allclose(losses([[4, 2], [1, -1], [3, 0], [-1, -1]]), together, rtol=1e-5)
    np.testing.assert_allclose(losses([[0, 1, 2, 3, 4], [-1] * 5], jnp.bfloat16), together, rtol=0.02)


@given(lengths=st.lists(st.tuples(st.integers(1, 500), st.integers(1, 500)), min_size=1, max_size=12))
def test_packing_keeps_every_token_once(origin, lengths):
    pairs = examples.PackedPairs([([5] * a, [6] * b) for a, b in lengths], t5.architecture(origin), 4)
    order = np.pad(np.arange(len(lengths)), (0, -len(lengths) % 4), constant_values=-1).reshape(-1, 4)
    _, packed = pairs.gather(pairs.arrange(order, 0)[None])
    for side, tokens in enumerate(packed[:2]):
        counts = collections.Counter(tokens.example[tokens.example >= 0].tolist())
        assert counts == {index: pair[side] for index, pair in enumerate(lengths)}


def test_a_fine_tuned_model_says_what_it_learnt_in_order_through_reused_slots(learnt):
    sources, targets = zip(*PAIRS * 19, strict=True)
    assert tuple(outputs[0].text for outputs in learnt.search(sources)) == targets
    assert not learnt.search(["river"], max_tokens=3)[0][0].ended
    assert learnt.search([]) == []


def test_decoding_and_teacher_forcing_agree_on_beams_and_samples(learnt):
    sources = ["peak", "a source that it never saw, and a long one"]
    beams, samples = learnt.search(sources, 3), learnt.sample(sources, 3, 1.0, 0)
    assert beams[0][0].text == "{pe}"
    assert len({output.text for output in beams[0]}) == 3
    whole = [
        (source, output)
        for source, outputs in zip(sources * 2, beams + samples, strict=True)
        for output in outputs
        if output.ended and len(output.text) == 4 and output.text.isascii()
    ]
    assert len(whole) >= 6
    forced = learnt.logprobs([(source, output.text) for source, output in whole])
    assert [output.logprob for _, output in whole] == pytest.approx(forced, abs=1e-3)
    assert learnt.sample(sources[::-1], 3, 1.0, 0)[0][0].text == samples[1][0].text


def test_samples_come_as_often_as_they_are_likely(learnt):
    (draws,) = learnt.sample(["p"], 120, 1.0, 0, max_tokens=8)
    ((commonest, count),) = collections.Counter(draw.text for draw in draws).most_common(1)
    assert count / 120 == pytest.approx(math.exp(*learnt.logprobs([("p", commonest)])), abs=0.15)


def test_a_few_long_sources_among_many_long_targets_do_not_share_one_row(origin, monkeypatch):
    widths = []

    def record(self, source, target, edges):
        widths.append(max(source.ids.shape[-1], target.ids.shape[-1]))
        return {index: np.zeros(len(following)) for index, (_, _, following) in edges.items()}

    monkeypatch.setattr(TeacherForcing, "_edge_logprobs", record)
    groups = [([5] * 10, [[6] * 200])] * 200 + [([5] * 500, [[6] * 10])] * 60
    TeacherForcing(t5.load_t5(origin), np.dtype("float32")).logprobs(groups)
    assert max(widths) < 700
