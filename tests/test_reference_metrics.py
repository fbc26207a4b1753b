"""The neural metrics against their published values, and against PyTorch on tiny checkpoints in published layouts."""

import json
import math

import numpy as np
import pytest
import sentencepiece

import tiny
from lfjax.config import MetricsConfig
from lfjax.errors import UserError
from lfjax.metrics.protocol import Comparison
from lfjax.metrics.scores import open_metrics
from lfjax.models.checkpoint import find_checkpoint

TEXTS = ["the river 7", "the river 7 by the lake", "the park", "", "ünknown </s> city " * 12]
REFERENCES = ["a river by the lake", "city road " * 20]
HALVES = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
SMALL = {"d_model": 32} | {f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in HALVES.items()}


def scores(name, comparisons, **settings):
    ((reported, metric),) = open_metrics([name], MetricsConfig(**settings)).items()
    metric.verify()
    return reported, metric([Comparison(*comparison) for comparison in comparisons])


def token_logprobs(model, source, target, torch):
    with torch.no_grad():
        logits = model(torch.tensor([source]), labels=torch.tensor([target])).logits[0]
    return logits.log_softmax(-1)[range(len(target)), target].numpy()


def assert_closest_matches(found, expected):
    np.testing.assert_allclose(found, [[max(expected(t, r) for r in REFERENCES) for t in TEXTS]], rtol=1e-4, atol=1e-6)


@pytest.mark.reference
def test_bartscore_gives_its_authors_published_value():
    _, found = scores("bartscore", [(["This is fun."], ["This is interesting."])])
    assert found == [[pytest.approx(-2.510652780532837, abs=1e-5)]]


@pytest.mark.weights
def test_prism_gives_its_authors_published_values():
    _, found = scores("prism", [(["Hi world."], ["Hello world."]), (["This is a Test."], ["This is a test."])])
    np.testing.assert_allclose(np.log(found), [[-1.4878583], [-0.5490748]], atol=1e-3)


@pytest.mark.weights
def test_bleurt_gives_its_port_s_published_values():
    pairs = [
        (["a bird chirps by the window"],) * 2,
        (["this looks like a random sentence"], ["this is a random sentence"]),
    ]
    _, found = scores("bleurt", pairs, bleurt_model="lucadiliello/BLEURT-20-D12")
    np.testing.assert_allclose(found, [[0.9604414], [0.8080050]], atol=1e-4)


@pytest.mark.reference
def test_bartscore_matches_on_lists_that_share_beginnings(torch, transformers, tmp_path):
    config = transformers.BartConfig(vocab_size=260, max_position_embeddings=200, **SMALL)
    model = tiny.randomised(transformers.BartForConditionalGeneration(config), torch)
    model.save_pretrained(tmp_path)
    (tokenizer := tiny.byte_tokenizer()).save(str(tmp_path / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    tokenizer.enable_truncation(200)

    def expected(text, reference):
        return token_logprobs(model, tokenizer.encode(reference).ids, tokenizer.encode(text).ids, torch).mean()

    assert_closest_matches(scores("bartscore", [(TEXTS, REFERENCES)], bartscore_model=str(tmp_path))[1], expected)


@pytest.mark.reference
@pytest.mark.parametrize(("name", "reported"), [("prism", "prism"), ("m2m100_418M", "paraphrase")])
def test_prism_and_its_stand_in_match(name, reported, torch, transformers, tmp_path):
    (folder := tmp_path / name).mkdir()
    spm = folder / ("spm.model" if name == "prism" else "sentencepiece.bpe.model")
    tiny.write_sentencepiece(spm)
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(spm))
    words = ["<s>", "<pad>", "</s>", "<unk>", *sorted(map(pieces.id_to_piece, range(3, 60)))]
    ids = {word: number for number, word in enumerate(words + ["<de>", "<en>"] * (name == "prism"))}
    (vocabulary := folder / ("prism_vocab.json" if name == "prism" else "vocab.json")).write_text(json.dumps(ids))
    config = transformers.M2M100Config(vocab_size=180, **SMALL)
    model = tiny.randomised(transformers.M2M100ForConditionalGeneration(config), torch)
    config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    tag = ids["<en>"] if name == "prism" else transformers.M2M100Tokenizer(str(vocabulary), str(spm)).get_lang_id("en")

    def one_way(target, source):
        source, target = ([*(ids.get(p, 3) for p in pieces.encode(t, out_type=str)), 2] for t in (source, target))
        return token_logprobs(model, [tag] * (name != "prism") + source, [tag, *target], torch)[1:].mean()

    shown, found = scores("prism", [(TEXTS, REFERENCES)], prism_model=str(folder))
    assert shown == reported
    assert_closest_matches(found, lambda a, b: math.exp((one_way(a, b) + one_way(b, a)) / 2))
    with pytest.raises(UserError, match="no language 'xx'"):
        scores("prism", [], prism_model=str(folder), prism_language="xx")


@pytest.mark.reference
def test_bleurt_20_s_layout_matches_rembert(torch, transformers, tmp_path):
    (folder := tmp_path / "BLEURT-20").mkdir()
    tiny.write_sentencepiece(folder / "spm.model", control_symbols=["[CLS]", "[SEP]"])
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "spm.model"))
    sizes = {
        "vocab_size": 60,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    sizes["max_position_embeddings"] = 64
    config = transformers.RemBertConfig(input_embedding_size=16, num_labels=1, bos_token_id=3, eos_token_id=4, **sizes)
    model = tiny.randomised(transformers.RemBertForSequenceClassification(config), torch)
    (folder / "config.json").write_text(json.dumps({"model_type": "bleurt", "embedding_size": 16} | sizes))
    names = {"rembert.": "bleurt.", "embedding_hidden_mapping_in": "embedding_projection"}
    state = model.state_dict()
    for old, new in names.items():
        state = {key.replace(old, new): value for key, value in state.items()}
    torch.save(state, folder / "pytorch_model.bin")

    def expected(text, reference):
        first, second = pieces.encode(reference), pieces.encode(text)
        while len(first) + len(second) > 61:
            (first if len(first) > len(second) else second).pop()
        types = torch.tensor([[0] * (len(first) + 2) + [1] * (len(second) + 1)])
        return model(torch.tensor([[3, *first, 4, *second, 4]]), token_type_ids=types).logits.item()

    shown, found = scores("bleurt", [(TEXTS, REFERENCES)], bleurt_model=str(folder))
    assert shown == "bleurt"
    assert_closest_matches(found, expected)


@pytest.mark.reference
def test_a_wordpiece_pair_model_matches_and_is_not_called_bleurt(torch, transformers):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    tokenizer = find_checkpoint(name, "model", ["bert"]).tokenizer

    def expected(text, reference):
        pair = tokenizer.encode(reference, text)
        return model(torch.tensor([pair.ids]), token_type_ids=torch.tensor([pair.type_ids])).logits.item()

    shown, found = scores("bleurt", [(TEXTS, REFERENCES)], bleurt_model=name)
    assert shown == "pair_score"
    assert_closest_matches(found, expected)
