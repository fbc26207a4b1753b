"""An LLM as a generator."""

from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.rows import Candidate, Row
from lfjax.generate.candidates import candidate_lists, list_key, list_requests
from lfjax.generate.pool import Resources
from lfjax.llm.backends import open_llm


class FromLLM:
    def __init__(self, config: Config, resources: Resources, origin: str) -> None:
        self._llm = open_llm(config.pool_llms()[origin], config.precision, resources.ledger, origin)
        self._exemplars, self._config = resources.exemplars, config

    def verify(self) -> None:
        next(list_requests([Row(source="source")], self._llm, self._exemplars, self._config))  # its template renders
        self._llm.verify()

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        lists = dict(candidate_lists(rows, self._llm, self._exemplars, self._config))
        return [lists[list_key(row)] for row in rows]
