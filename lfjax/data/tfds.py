"""Text data sets from tensorflow-datasets. Reading prepared ones needs no TensorFlow."""

import importlib.util
import os
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from lfjax.config import DataConfig
from lfjax.data.public.cfq import shorten
from lfjax.data.rows import Row, make_row
from lfjax.errors import UserError

_FAMILIES = ("text", "translate", "summarization", "structured", "question_answering", "text_simplification")
_SPLITS = {"train": "train", "validation": "dev", "dev": "dev", "test": "test"}


def load_tfds(name: str, config: DataConfig) -> dict[str, list[Row]]:
    """The rows of a set in TFDS_DATA_DIR, which is prepared first if need be."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # or it may look for the set in Google's bucket, asking the metadata server first
    for family in _FAMILIES:  # TFDS imports these lazily, and until then does not know their sets
        importlib.import_module(f"tensorflow_datasets.{family}")
    where = f"data.dataset: tfds:{name}"
    try:
        if tfds.core.naming.parse_builder_name_kwargs(name)[0].namespace:
            raise UserError(f"{where} is a community set, whose code would be fetched and run. Use a plain name.")
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (ValueError, AssertionError) as error:
        raise UserError(f"{where}: {str(error).splitlines()[0]} Check the name and TFDS_DATA_DIR.") from None
    columns = _columns(builder, config, where)
    if not builder.is_prepared():
        if not importlib.util.find_spec("tensorflow"):
            raise UserError(
                f"{where} is not prepared in {builder.data_dir_root}, and preparing it needs TensorFlow. Install "
                "lfjax's `tfds` extra (pip install '.[tfds]'), or set TFDS_DATA_DIR to a folder that has it."
            )
        try:
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except Exception as error:  # TFDS reports a failed download as a bare Exception.
            raise UserError(f"{where} could not be prepared: {' '.join(str(error).split())[:400]}") from None
    if "train" not in builder.info.splits:
        raise UserError(f"{where} has no train split, only {', '.join(builder.info.splits)}.")

    def row(example: dict[str, Any], identifier: str) -> Row:
        source, reference = (_text(example, column, f"{where}, {identifier}") for column in columns)
        fields = {"id": identifier, "source": shorten(source) if builder.name == "cfq" else source}
        return make_row(fields | {"reference": reference}, f"{where}, {identifier}")

    splits = {
        ours: [row(example, f"{ours}-{number}") for number, example in enumerate(_examples(builder, theirs))]
        for theirs, ours in _SPLITS.items()
        if theirs in builder.info.splits
    }
    # Some sets hide their test references. A split is then carved from the training rows.
    return {split: rows for split, rows in splits.items() if split == "train" or any(r.references for r in rows)}


def _columns(builder: Any, config: DataConfig, where: str) -> tuple[str, str]:
    columns, features = (config.source_column, config.reference_column), list(builder.info.features.keys())
    if builder.name == "cfq" and columns == (DataConfig.source_column, DataConfig.reference_column):
        return "query", "question"
    if not set(columns) <= set(features):
        raise UserError(
            f"{where} has the features {', '.join(features)}. "
            "Name two of them with data.source_column and data.reference_column."
        )
    return columns


def _text(example: dict[str, Any], column: str, where: str) -> Any:
    """A feature as a text, or as a list of texts."""

    def decoded(value: Any) -> Any:
        if isinstance(value, bytes | str):
            return value if isinstance(value, str) else value.decode()
        if isinstance(value, Mapping):
            raise TypeError
        return [decoded(item) for item in value]

    try:
        return decoded(example[column])
    except (TypeError, UnicodeDecodeError):
        raise UserError(f"{where}: the feature {column!r} is not text. Name another.") from None


def _examples(builder: Any, split: str) -> Iterator[dict[str, Any]]:
    if builder.info.file_format and builder.info.file_format.value != "tfrecord":
        yield from builder.as_data_source(split)
        return
    # TFDS's default format, which it reads only through TensorFlow: a length, a checksum, a record, a checksum.
    info = builder.info.splits[split]
    count = 0
    for path in info.filepaths:
        with path.open("rb") as file:
            while len(header := file.read(12)) == 12:
                (length,) = struct.unpack_from("<Q", header)
                if length > info.num_bytes or len(record := file.read(length + 4)) < length + 4:
                    break
                count += 1
                yield builder.info.features.deserialize_example_np(record[:-4])
    if count != info.num_examples:
        raise UserError(f"{builder.data_dir} has {count:,} of {info.num_examples:,} {split} rows. Prepare it again.")
