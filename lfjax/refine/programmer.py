"""The fine-tuned T5s of editing, and what each learns from. A source comes last, so that it is cut first."""

import random
from collections.abc import Sequence

from lfjax.cache import content_key
from lfjax.config import Config, ProgrammerConfig
from lfjax.data.rows import Row, one_line
from lfjax.forms import read
from lfjax.memo import Memo
from lfjax.models.checkpoint import Checkpoint
from lfjax.refine.actions import Action, Style, closest, placements, write_actions
from lfjax.refine.rounds import Draft
from lfjax.seq2seq.model import Seq2Seq
from lfjax.seq2seq.train import TextPair
from lfjax.text import canonical

INDEXED = Style(indexed=True)
_TEXTS_AT_FIRST = 512
_PLACEMENTS = 64


def style_of(config: ProgrammerConfig) -> Style:
    return Style(config.order, config.actions)


def shown_source(source: str, config: Config) -> str:
    return read(source, config.data.language).plain if config.repairs else source


def t5_input(source: str, draft: str | None = None, actions: Sequence[Action] | None = None) -> str:
    parts = {"draft": draft, "actions": None if actions is None else write_actions(actions), "source": source}
    return canonical(" ".join(f"{name}: {text}" for name, text in parts.items() if text is not None))


def action_pairs(drafts: Sequence[Draft], style: Style, no_action_share: float, seed: int) -> list[TextPair]:
    """Each draft with its oracle actions, and some references with NoAction, which real drafts seldom need."""
    edits = {
        t5_input(d.source, d.text): write_actions(style.oracle(d.text, closest(d.text, d.references))) for d in drafts
    }
    perfect = sorted({t5_input(draft.source, text) for draft in drafts for text in draft.references})
    added = random.Random(seed).sample(perfect, min(len(perfect), round(no_action_share * len(edits))))
    return list((edits | dict.fromkeys(added, write_actions([]))).items())


def correction_pairs(drafts: Sequence[Draft], style: Style) -> list[TextPair]:
    """A draft and its actions, to the reference."""
    aims = [(draft, closest(draft.text, draft.references)) for draft in drafts]
    return [(t5_input(d.source, d.text, style.oracle(d.text, aim)), one_line(aim)) for d, aim in aims]


def generation_pairs(rows: Sequence[Row]) -> list[TextPair]:
    return [(t5_input(row.source), one_line(text)) for row in rows for text in row.references]


class GreedyT5:
    def __init__(self, checkpoint: Checkpoint, config: Config, memo: Memo) -> None:
        self._t5, self._memo = Seq2Seq(checkpoint, config.programmer.max_tokens, config.precision), memo
        self._config, self._max_tokens = config, config.programmer.max_output_tokens

    def actions(self, drafts: Sequence[Draft], style: Style) -> list[list[Action]]:
        written = self._write([self._input(draft.source, draft.text) for draft in drafts])
        return [style.read(text, draft.text, ended=ended) for draft, (text, ended) in zip(drafts, written, strict=True)]

    def corrections(self, jobs: Sequence[tuple[Draft, Sequence[Action]]]) -> list[str]:
        written = self._write([self._input(draft.source, draft.text, actions) for draft, actions in jobs])
        return [text if ended else "" for text, ended in written]

    def enforced(self, jobs: Sequence[tuple[Draft, Sequence[Action]]]) -> list[str]:
        """Of the texts that carry out the actions exactly, the one that the T5 finds likeliest."""
        options = [placements(draft.text, actions, _PLACEMENTS) for draft, actions in jobs]
        inputs = [self._input(draft.source, draft.text, actions) for draft, actions in jobs]
        pairs = [(given, text) for given, texts in zip(inputs, options, strict=True) if texts[1:] for text in texts]
        logprobs = dict(zip(pairs, self._t5.logprobs(pairs) if pairs else [], strict=True))
        return [
            max(texts, key=lambda text: logprobs.get((given, text), 0.0))
            for given, texts in zip(inputs, options, strict=True)
        ]

    def texts(self, sources: Sequence[str]) -> list[str]:
        return [text for text, _ in self._write(list(map(self._input, sources)))]

    def _input(self, source: str, draft: str | None = None, actions: Sequence[Action] | None = None) -> str:
        return t5_input(shown_source(source, self._config), draft, actions)

    def _write(self, inputs: Sequence[str]) -> list[tuple[str, bool]]:
        def decode(some: Sequence[str]) -> list[tuple[str, bool]]:
            return [(best.text, best.ended) for (best,) in self._t5.search(some, 1, self._max_tokens)]

        def identity() -> str:
            return content_key("greedy", self._t5.identity, self._max_tokens)

        return self._memo(identity, inputs, decode, f"Running {self._t5.checkpoint.name}", _TEXTS_AT_FIRST)
