"""CFQ's MCD1 split (Keysers et al., 2020), with Freebase identifiers mapped to short words."""

import functools
import zipfile
from importlib import resources

from lfjax.data.public.files import public_file
from lfjax.data.rows import Row

_TABLE = (resources.files(__package__) / "freebase.tsv").read_text("utf-8")
FREEBASE = dict(line.split("\t") for line in _TABLE.splitlines())


def load() -> dict[str, list[Row]]:
    with zipfile.ZipFile(public_file("cfq/cfq_data.zip")) as archive:

        def lines(split: str, side: str) -> list[str]:
            return archive.read(f"data/mcd1/{split}/{split}_{side}.txt").decode().splitlines()

        return {
            split: [
                Row(id=f"{split}-{number}", source=shorten(query), references=[question.replace("' s", "'s")])
                for number, (query, question) in enumerate(
                    zip(lines(split, "decode"), lines(split, "encode"), strict=True)
                )
            ]
            for split in ("train", "dev", "test")
        }


def shorten(query: str) -> str:
    """A query on one line with its identifiers mapped, from Google's spelling or the archive's."""
    return " ".join(map(_shorten_token, query.replace("count ( * )", "count(*)").split()))


@functools.cache
def _shorten_token(token: str) -> str:
    # The archive drops the leading "ns:", and writes "m.X" as "m_X".
    restored = f"ns:m.{token[2:]}" if token.startswith("m_") else f"ns:{token}"
    return FREEBASE.get(token) or FREEBASE.get(restored, token)
