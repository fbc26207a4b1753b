"""`export`: a run's models as Hugging Face folders."""

import json
import logging
import shutil
from pathlib import Path

import safetensors.numpy

from lfjax.config import Config
from lfjax.errors import UserError
from lfjax.models import t5
from lfjax.models.checkpoint import Checkpoint
from lfjax.rerank.scoring import make_layouts
from lfjax.run.folder import RunFolder

log = logging.getLogger(__name__)

_CLASSIFIERS = {"roberta": "Roberta", "xlm-roberta": "XLMRoberta", "bert": "Bert"}
_SHARED = (
    "Its reranker has the shared layout, in which candidates attend to a source that does not see them. No Hugging "
    "Face model computes that, so its scores would differ."
)
_FAITHFUL = "Its reranker reads a source's plain form with unmatched words marked, which no Hugging Face model does."
_REMEDY = "Train with --config.reranker.layout=joint to export one."


def export(workdir: str | Path, target: str | Path) -> list[Path]:
    """Write `target`/reranker and `target`/programmer, as far as the run has them, and return those written."""
    folder, target = RunFolder(workdir), Path(target).expanduser()
    config = folder.finished_config({}, ())
    obstacle = _FAITHFUL if config.learns_faithfulness else _SHARED if config.reranker.layout == "shared" else None
    parts = {} if obstacle else {"reranker": write_cross_encoder}
    parts |= {"programmer": _write_programmer} if config.programmer.model else {}
    if not parts:
        raise UserError(f"{folder.path} cannot be exported. {obstacle} {_REMEDY}")
    if taken := [target / name for name in parts if (target / name).exists()]:
        raise UserError(f"{taken[0]} is there already. Move it away, or name another folder.")
    for name, write in parts.items():
        partial = target / f".{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(Checkpoint(f"the run's {name}", folder.path / name, name, local=True), partial, config)
        partial.rename(target / name)
    if obstacle:
        log.warning("Only the programmer is exported. %s %s", obstacle, _REMEDY)
    return [target / name for name in parts]


def write_cross_encoder(checkpoint: Checkpoint, folder: Path, config: Config) -> None:
    kind = checkpoint.config["model_type"]
    prefix = "bert." if kind == "bert" else "roberta."
    tensors = {n if n.startswith("classifier.") else prefix + n: read() for n, read in checkpoint.tensors().items()}
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
    settings = {name: value for name, value in checkpoint.config.items() if name not in ("torch_dtype", "num_labels")}
    settings |= {
        "architectures": [f"{_CLASSIFIERS[kind]}ForSequenceClassification"],
        "dtype": "float32",
        "id2label": {"0": "score"},
        "label2id": {"score": 0},
        # By default CrossEncoder would put the raw score through a sigmoid.
        "sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity"},
    }
    tokenizer, layouts = checkpoint.tokenizer, make_layouts(checkpoint, config.reranker)
    special = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
    token_types = ["token_type_ids"] if kind == "bert" else []
    tokenizer_settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": layouts.max_tokens,
        "pad_token": next(token for token in special if "pad" in token.lower()),
        "model_input_names": ["input_ids", *token_types, "attention_mask"],
        "split_special_tokens": True,
    }
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
    for name, content in ("config.json", settings), ("tokenizer_config.json", tokenizer_settings):
        (folder / name).write_text(json.dumps(content, indent=2), "utf-8")


def _write_programmer(checkpoint: Checkpoint, folder: Path, config: Config) -> None:
    t5.save_t5(t5.load_t5(checkpoint), checkpoint, folder)
    settings = {name: value for name, value in checkpoint.config.items() if name != "torch_dtype"}
    (folder / "config.json").write_text(json.dumps(settings | {"dtype": "float32"}, indent=2), "utf-8")
