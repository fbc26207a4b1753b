"""The fine-tuned T5 as a generator."""

from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.rows import Candidate, Row
from lfjax.errors import UserError
from lfjax.forms import read
from lfjax.generate.pool import Resources
from lfjax.models.checkpoint import Checkpoint
from lfjax.progress import progress_bar
from lfjax.seq2seq.model import Output, Seq2Seq

NOTHING_ENDED = "the fine-tuned T5 wrote nothing that ended within finetuned.max_output_tokens"
_SOURCES_AT_ONCE = 256


def generator_input(source: str, config: Config) -> str:
    return read(source, config.data.language).plain


class FromT5:
    def __init__(self, config: Config, resources: Resources) -> None:
        self._config, self._folder = config, resources.finetuned
        checkpoint = Checkpoint("the fine-tuned T5", self._folder, "finetuned.model", local=True)
        self._t5 = Seq2Seq(checkpoint, config.finetuned.max_tokens, config.precision)

    def verify(self) -> None:
        """The stage that trains it has checked it."""

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        if not self._folder.exists():
            raise UserError("generate.generators: this run has no fine-tuned T5. Name `finetuned` when you train.")
        settings, inputs = self._config.finetuned, [generator_input(row.source, self._config) for row in rows]
        lists: list[list[Candidate] | str] = []
        with progress_bar("Writing with the T5", len(inputs), "lists") as bar:
            for start in range(0, len(inputs), _SOURCES_AT_ONCE):
                beams = self._t5.search(
                    inputs[start : start + _SOURCES_AT_ONCE], settings.beams, settings.max_output_tokens
                )
                lists += [_candidates(outputs) or NOTHING_ENDED for outputs in beams]
                bar.update(len(beams))
        return lists


def _candidates(outputs: Sequence[Output]) -> list[Candidate]:
    usable = [output for output in outputs if output.ended and output.text.strip()]
    return [Candidate(text=output.text.strip(), logprob=output.logprob / output.tokens, count=1) for output in usable]
