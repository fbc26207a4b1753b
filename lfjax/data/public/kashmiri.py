"""Kashmiri to English: NLLB-Seed and FLORES-200."""

import shutil
import tempfile
from pathlib import Path

from lfjax.config import DataConfig
from lfjax.data.public.files import data_folder, public_file
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.errors import UserError

_LANGUAGES = ("kas_Arab", "eng_Latn")
_COLUMNS = DataConfig(source_column=_LANGUAGES[0], reference_column=_LANGUAGES[1])


def seed() -> dict[str, list[Row]]:
    files = [public_file(f"kashmiri/{language}") for language in _LANGUAGES]
    return {"train": list(read_rows(files[0].parent, _COLUMNS))}


def flores() -> dict[str, list[Row]]:
    """From the publisher's archive, or a zip of its folders. Its keepers ask that it not lie about as plain text."""
    zipped = data_folder() / "kashmiri/flores200.zip"
    archive = zipped if zipped.exists() else public_file("kashmiri/flores200_dataset.tar.gz")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(archive, scratch)
        folders = {path.name: path for path in Path(scratch).rglob("dev*") if path.is_dir()}
        if not folders.keys() >= {"dev", "devtest"}:
            raise UserError(f"{archive} lacks FLORES-200's dev and devtest folders.")
        return {"dev": list(read_rows(folders["dev"], _COLUMNS)), "test": list(read_rows(folders["devtest"], _COLUMNS))}
