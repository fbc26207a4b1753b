"""A check that the reranker's vocabulary can read the data."""

from lfjax.data.splits import Data
from lfjax.errors import UserError
from lfjax.models.checkpoint import Checkpoint
from lfjax.text import unknown_share

_MOST_UNKNOWN = 0.1
_ROWS_TO_READ = 1000


def require_readable(encoder: Checkpoint, data: Data) -> None:
    for side, texts in zip(("sources", "texts"), sample_texts(data), strict=True):
        if (share := unknown_share(encoder.tokenizer, texts)) > _MOST_UNKNOWN:
            raise UserError(
                f"reranker.model: {encoder.name} has no tokens for {share:.0%} of the {side}' characters, so it could "
                "not tell candidates apart. Choose a multilingual encoder, such as FacebookAI/xlm-roberta-base."
            )


def sample_texts(data: Data) -> tuple[list[str], list[str]]:
    rows = data.splits["train"]
    rows = rows[:: max(1, len(rows) // _ROWS_TO_READ)]
    return [row.source for row in rows], [(row.references or row.texts)[0] for row in rows]
