import json
import shutil

import numpy as np
import pytest

import lfjax
from lfjax.api.export import write_cross_encoder
from lfjax.cli import main
from lfjax.config import RerankerConfig
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.rerank.model import load_reranker, save_reranker
from lfjax.rerank.scoring import Scorer
from lfjax.seq2seq.model import Seq2Seq

SOURCE, TEXTS = "lake ( m0 ) </s> [SEP]", ["the lake", "Où est <s> le lac ?", "a " * 40]


def with_changes(run, copy, section, **changes):
    record = json.loads((shutil.copytree(run, copy) / "config.json").read_text())
    record[section] |= changes
    (copy / "config.json").write_text(json.dumps(record))
    return copy


def test_a_shared_reranker_is_refused_with_the_reason(given_run, tmp_path, capfd):
    assert main(["export", str(given_run), str(tmp_path / "out")]) == 2
    assert "layout=joint" in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_export_works_as_a_reranker_s_model_and_is_not_overwritten(quality_run, tmp_path):
    run = with_changes(quality_run, tmp_path / "run", "reranker", layout="joint")
    (folder,) = lfjax.export(run, tmp_path / "out")
    checkpoint = find_checkpoint(str(folder), "reranker.model", ["roberta"])
    (scores,) = Scorer(checkpoint, RerankerConfig(layout="joint"), "auto")([(SOURCE, TEXTS)])
    assert scores == [c.score for c in lfjax.load(run).predict({"source": SOURCE, "candidates": TEXTS})[0].candidates]
    with pytest.raises(lfjax.UserError, match="there already"):
        lfjax.export(run, tmp_path / "out")


@pytest.mark.reference
@pytest.mark.parametrize("model", ["tiny", "FacebookAI/roberta-base", "cross-encoder/ms-marco-MiniLM-L6-v2"])
def test_cross_encoder_gives_an_exported_reranker_s_scores(model, encoder, tmp_path):
    from sentence_transformers import CrossEncoder

    origin = encoder if model == "tiny" else find_checkpoint(model, "model", ["roberta", "bert"])
    save_reranker(load_reranker(origin, seed=0), origin, tmp_path)
    (tmp_path / "out").mkdir()
    write_cross_encoder(ours := Checkpoint("ours", tmp_path, "model"), tmp_path / "out", lfjax.Config())
    (scores,) = Scorer(ours, RerankerConfig(layout="joint"), "float32")([(SOURCE, TEXTS)])
    assert np.ptp(scores) > 1e-3
    theirs = CrossEncoder(str(tmp_path / "out"), device="cpu").predict([(SOURCE, text) for text in TEXTS])
    np.testing.assert_allclose(theirs, scores, atol=1e-4)


@pytest.mark.reference
@pytest.mark.parametrize("model", ["google/flan-t5-small", "google-t5/t5-small"])
def test_transformers_gives_an_exported_programmer_s_scores(model, given_run, tmp_path, torch, transformers):
    from lfjax.models import t5

    run, origin = (
        with_changes(given_run, tmp_path / "run", "programmer", model=model),
        find_checkpoint(model, "", ["t5"]),
    )
    (run / "programmer").mkdir()
    (run / "reranker/editing.json").write_text("{}")
    t5.save_t5(t5.load_t5(origin), origin, run / "programmer")
    (folder,) = lfjax.export(run, tmp_path / "out")
    pair = "draft: a lake source: lake ( m0 )", "delete a insert the"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(pair[0], text_target=pair[1], return_tensors="pt")
    with torch.no_grad():
        theirs = -transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)(**batch).loss.item()
    (ours,) = Seq2Seq(Checkpoint("ours", run / "programmer", ""), 512, "float32").logprobs([pair])
    assert ours / batch["labels"].numel() == pytest.approx(theirs, abs=1e-4)


@pytest.mark.reference
def test_tensorboard_reads_the_curves(given_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    curves = EventAccumulator(str(given_run / "reranker/tensorboard")).Reload()
    history = json.loads((given_run / "reranker/training.json").read_text())["history"]
    assert [event.value for event in curves.Scalars("dev_loss")] == pytest.approx([e["dev_loss"] for e in history])
    assert all(event.value > 0 for event in curves.Scalars("tokens_per_second"))
