"""The fine-tuned T5 as a generator."""

import functools
from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.rows import Candidate, Row
from lfjax.errors import UserError
from lfjax.forms import read
from lfjax.generate.pool import Resources
from lfjax.models.checkpoint import Checkpoint
from lfjax.progress import progress_bar
from lfjax.seq2seq.model import Output, Seq2Seq

_SOURCES_AT_ONCE = 256


def generator_input(source: str, config: Config) -> str:
    return read(source, config.data.language).plain


class FromT5:
    def __init__(self, config: Config, resources: Resources, _: str) -> None:
        self._config, self._folder = config, resources.finetuned

    def verify(self) -> None:
        """The stage that trains it has checked it."""

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        settings, inputs = self._config.finetuned, [generator_input(row.source, self._config) for row in rows]
        lists: list[list[Candidate] | str] = []
        with progress_bar("Writing with the T5", len(inputs), "lists") as bar:
            for start in range(0, len(inputs), _SOURCES_AT_ONCE):
                beams = self._t5.search(
                    inputs[start : start + _SOURCES_AT_ONCE], settings.beams, settings.max_output_tokens
                )
                lists += map(_candidates, beams)
                bar.update(len(beams))
        return lists

    @functools.cached_property
    def _t5(self) -> Seq2Seq:
        if not (self._folder and self._folder.exists()):
            raise UserError("generate.generators: there is no fine-tuned T5. Name `finetuned` when you train a run.")
        checkpoint = Checkpoint("the fine-tuned T5", self._folder, "finetuned.model", local=True)
        return Seq2Seq(checkpoint, self._config.finetuned.max_tokens, self._config.precision)


def _candidates(outputs: Sequence[Output]) -> list[Candidate]:
    usable = [output for output in outputs if output.ended and output.text.strip()]
    return [Candidate(text=output.text.strip(), logprob=output.logprob / output.tokens, count=1) for output in usable]
