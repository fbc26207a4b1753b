"""The two open AMR banks: The Little Prince (v1.6) and Bio-AMR."""

from lfjax.data.public.files import public_file
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row


def little_prince() -> dict[str, list[Row]]:
    rows = list(read_rows(public_file("amr-little-prince/amr-bank-struct-v1.6.txt")))
    return {"train": rows[288:], "dev": rows[:145], "test": rows[145:288]}


def bio() -> dict[str, list[Row]]:
    return {split: list(read_rows(public_file(f"amr-bio/amr-release-{split}-bio.txt"))) for split in ("dev", "test")}
