"""The literal rendering as a generator."""

from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.rows import Candidate, Row
from lfjax.forms import literal


class FromRules:
    def __init__(self, config: Config, *_: object) -> None:
        self._language = config.data.language

    def verify(self) -> None:
        """It needs nothing."""

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        texts = [literal(row.source, self._language) for row in rows]
        return [[Candidate(text=text, count=1)] if text else [] for text in texts]
