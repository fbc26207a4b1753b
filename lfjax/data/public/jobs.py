"""Jobs (Califf and Mooney, 1999) as Prolog, in Saparov's split of 500 and 140."""

import re

from lfjax.data.public.files import public_file
from lfjax.data.rows import Row

_PARSE = re.compile(r"parse\(\[(.*?)\],\s*(answer\(.*\))\)\.")
_WORD = re.compile(r"'([^']*)'|([^,\s]+)")


def load() -> dict[str, list[Row]]:
    return {split: _rows(split) for split in ("train", "test")}


def _rows(split: str) -> list[Row]:
    text = "\n".join(public_file(f"jobs/jobqueries640_{split}{part}").read_text("utf-8") for part in ("", "_remaining"))
    rows = []
    for number, (words, query) in enumerate(_PARSE.findall(text)):
        question = (
            " ".join(quoted or bare for quoted, bare in _WORD.findall(words)).removesuffix(" ?").removesuffix(" .")
        )
        rows.append(Row(id=f"{split}-{number}", source=query, references=[question]))
    return rows
