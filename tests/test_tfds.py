"""TFDS sets from local files, with every route to a network shut."""

import importlib.util
import json
import os
import shutil
import socket
import struct
from pathlib import Path

import pytest

from lfjax.config import DataConfig
from lfjax.data.public import load_public
from lfjax.data.splits import load_data
from lfjax.data.tfds import _text
from lfjax.errors import UserError

EXAMPLES = [{"lf": f"SELECT count(*) WHERE {{\nM{n} a ns:film.film\n}}", "text": f"is M{n} a film é"} for n in range(9)]


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a host was looked up"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    import tensorflow_datasets

    return tensorflow_datasets


def prepare(tfds, folder, file_format, columns=("lf", "text")):
    """Write a prepared set without TensorFlow, and without a builder class that could be found."""
    from array_record.python.array_record_module import ArrayRecordWriter

    features, splits = tfds.features.FeaturesDict(dict.fromkeys(columns, tfds.features.Text())), []
    name = next(part for part in reversed(folder.parts) if part in ("cfq", "mine"))
    folder.mkdir(parents=True)
    for split, some in ("train", EXAMPLES[:5]), ("validation", EXAMPLES[5:7]), ("test", EXAMPLES[7:]):
        records = [features.serialize_example(dict(zip(columns, example.values(), strict=True))) for example in some]
        path = folder / f"{name}-{split}.{file_format}-00000-of-00001"
        if file_format == "tfrecord":
            path.write_bytes(b"".join(struct.pack("<QI", len(record), 0) + record + bytes(4) for record in records))
        else:
            writer = ArrayRecordWriter(str(path), "group_size:1")
            for record in records:
                writer.write(record)
            writer.close()
        splits.append({"name": split, "shardLengths": [len(some)], "numBytes": sum(map(len, records))})
    features.save_config(str(folder))
    info = {"name": name, "version": folder.name, "fileFormat": file_format, "splits": splits}
    (folder / "dataset_info.json").write_text(json.dumps(info | ({"configName": "mcd2"} if name == "cfq" else {})))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_prepared_set_is_read_by_its_two_feature_names(tfds, tmp_path, file_format):
    prepare(tfds, tmp_path / "mine/1.0.0", file_format)
    data = load_data(DataConfig(dataset="tfds:mine", source_column="lf", reference_column="text"))
    assert [{"lf": row.source, "text": row.references[0]} for row in data.rows] == EXAMPLES
    assert list(map(len, data.splits.values())) == [5, 2, 2]
    with pytest.raises(UserError, match=r"has the features .*lf.*data\.source_column"):
        load_data(DataConfig(dataset="tfds:mine"))


def test_cfq_gets_the_paper_s_spelling_and_a_file_cut_short_is_noticed(tfds, tmp_path):
    prepare(tfds, tmp_path / "cfq/mcd2/1.2.0", "tfrecord", ("query", "question"))
    assert load_data(DataConfig(dataset="tfds:cfq/mcd2")).rows[0].source == "SELECT count(*) WHERE { M0 a film }"
    (shard,) = tmp_path.glob("cfq/**/*train*")
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(UserError, match="4 of 5 train rows"):
        load_data(DataConfig(dataset="tfds:cfq/mcd2"))


@pytest.mark.parametrize(
    ("name", "named"),
    [("cfq/mcd2", r"\.\[tfds\]"), ("cfq/mcd9", "mcd9"), ("no_such_set", "TFDS_DATA_DIR"), ("kubric:x", "community")],
)
def test_a_set_that_is_not_there_gets_a_remedy(tfds, name, named, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *rest: None if n == "tensorflow" else find_spec(n, *rest)
    )
    with pytest.raises(UserError, match=named):
        load_data(DataConfig(dataset=f"tfds:{name}"))


@pytest.mark.tensorflow
def test_cfq_is_prepared_from_google_s_files_and_gives_the_archive_s_rows(tfds, tmp_path, monkeypatch):
    sample = Path(os.environ["LFJAX_DATA"], "cfq/official-sample")
    (tmp_path / "unpacked/cfq/splits").mkdir(parents=True)
    shutil.copy(sample / "dataset.json", tmp_path / "unpacked/cfq")
    shutil.copy(sample / "mcd1.json", tmp_path / "unpacked/cfq/splits")
    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", lambda *_: tmp_path / "unpacked")
    data = load_data(DataConfig(dataset="tfds:cfq/mcd1"))
    assert list(map(len, data.splits.values())) == [2, 1, 1]
    archive = {row.references[0]: row.source for rows in load_public("cfq/mcd1").values() for row in rows}
    in_both = [row for row in data.rows if row.references[0] in archive]
    assert in_both
    assert [row.source for row in in_both] == [archive[row.references[0]] for row in in_both]


@pytest.mark.parametrize("value", [{"text": [b"a"]}, [{"text": b"a"}], 7, [1.5], b"\xff"])
def test_a_feature_that_is_not_text_is_refused(value):
    with pytest.raises(UserError, match="not text"):
        _text({"answers": value}, "answers", "the set")
