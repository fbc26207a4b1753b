"""From a source to its text: generate, measure, select, edit, and say how sure that is.

This is the one path for fitting on dev, evaluation, the studies and `predict`. Its parts are passed in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from lfjax.checking import output_fields
from lfjax.data.rows import CORRECTION, LITERAL, Candidate, Row
from lfjax.generate.pool import WROTE_NOTHING, Pool
from lfjax.llm.protocol import Failed
from lfjax.refine.choice import Editor
from lfjax.refine.drafts import draft_of
from lfjax.refine.repair import ANEW
from lfjax.refine.rounds import Draft, Trace, Written
from lfjax.selection.confidence import Confidence
from lfjax.selection.methods import Selection
from lfjax.selection.signals import Measured, Signals
from lfjax.text import canonical

# A text of these origins is never edited, and its origin is its method.
_FINISHED = (LITERAL, CORRECTION)


class Prediction(Row):
    """A row with its output."""

    method: str | None = None
    """How the output was chosen: the selector, with the editor after a plus; or literal, or correction."""
    confidence: float | None = None
    """The chance that the output is faithful, where the run has evidence for one."""
    problems: list[dict[str, str]] = []  # noqa: RUF012 (pydantic copies a default)
    """What is missing, invented or changed in the output."""

    @classmethod
    def of(cls, row: Row, **outputs: Any) -> Self:
        prediction = cls.model_construct(row.model_fields_set | set(outputs), **dict(row) | outputs)
        prediction.__pydantic_private__ = row.__pydantic_private__
        return prediction


class EditedPrediction(Prediction):
    trace: list[dict[str, Any]] = []  # noqa: RUF012
    """Each round's draft, actions, rewrite and outcome."""


class Outcome(NamedTuple):
    row: Prediction
    signals: Signals
    """Those of its candidates."""
    pick: str
    """The candidate that its output was made from."""


@dataclass(frozen=True)
class Predictor:
    pool: Pool
    measure: Callable[[Sequence[Row]], list[Measured]]
    selector: Selection
    editor: Editor | None = None
    stored_confidence: Confidence | None = None
    """The calibration of a run of format 1 or 2."""
    accepts: Callable[[Candidate], bool] = Candidate.is_sound
    """An output that this refuses gives way to the row's literal rendering."""
    suspect: Callable[[Draft], dict[str, str]] | None = None
    """Names the likeliest problem of a text in which the check has named none."""

    def __call__(self, rows: Sequence[Row], top: int = 1) -> list[Outcome]:
        """For each row in order, its `top` best distinct wordings. Only the first is edited."""
        pool = self.pool if top == 1 else self.pool._replace(settled=None)  # one good text is not several
        wordings = [self._select(row, signals, top) for row, signals in self.measure(pool.fill(rows))]
        if self.editor:
            wordings = self._edit(wordings, self.editor)
        judged = iter(self._judge([outcome for some in wordings for outcome in some]))
        outcomes = [outcome for some in wordings for outcome in self._last_resort([next(judged) for _ in some])[:top]]
        return list(map(self._marked, outcomes))

    def write_anew(self, drafts: Sequence[Draft]) -> list[str]:
        """What it would write for each draft's source, had it not seen the draft."""
        rows = [Row.model_validate({"source": draft.source, "context": draft.context}) for draft in drafts]
        return [_as_rewrite(outcome.row) for outcome in replace(self, editor=None)(rows)]

    def _select(self, row: Row, signals: Signals, top: int) -> list[Outcome]:
        if not row.candidates:
            return [Outcome(Prediction.of(row, output=""), signals, "")]
        best, *rest = (row.candidates[index] for index in self.selector.order(signals, row.texts))
        distinct = {_folded(best.text): best}
        for candidate in rest:
            if candidate.text.strip():
                distinct.setdefault(_folded(candidate.text), candidate)
        selector, outcomes = self.selector.method_for(signals), []
        for pick in list(distinct.values())[:top]:
            method = pick.origin if pick.origin in _FINISHED else selector
            outcomes.append(Outcome(Prediction.of(row, output=pick.text, method=method), signals, pick.text))
        return outcomes

    def _edit(self, wordings: list[list[Outcome]], editor: Editor) -> list[list[Outcome]]:
        firsts = [some[0] for some in wordings]
        drafts = [draft_of(first.row, first.pick) for first in firsts if first.row.method not in _FINISHED]
        edited = iter(editor(drafts))
        traces = [Trace(first.pick) if first.row.method in _FINISHED else next(edited) for first in firsts]
        return [_edited(some, trace, editor.choice.method) for some, trace in zip(wordings, traces, strict=True)]

    def _last_resort(self, wordings: list[Outcome]) -> list[Outcome]:
        row, signals, _ = wordings[0]
        rendering = next((candidate for candidate in row.candidates if candidate.origin == LITERAL), None)
        output = next((candidate for candidate in row.candidates if candidate.text == row.output), None)
        judged = output or Candidate.model_validate({"text": "", "faithful": row.confidence, "problems": row.problems})
        if not rendering or self.accepts(judged):
            return wordings
        literal = type(row).of(row, output=rendering.text, method=LITERAL, **output_fields(rendering))
        return [
            Outcome(literal, signals, rendering.text),
            *(other for other in wordings if other.pick != rendering.text),
        ]

    def _marked(self, outcome: Outcome) -> Outcome:
        """The check names a problem only where it is fairly sure. An output that it doubts must still say where."""
        row = outcome.row
        if not (self.suspect and row.output) or row.problems or row.confidence is None or row.confidence >= 0.5:
            return outcome
        return outcome._replace(row=type(row).of(row, problems=[self.suspect(draft_of(row, row.output))]))

    def _judge(self, outcomes: list[Outcome]) -> list[Outcome]:
        """An edited output is measured as one more candidate of its list."""
        extended = {
            place: row.with_candidates([*row.candidates, Candidate(text=row.output)])
            for place, (row, *_) in enumerate(outcomes)
            if row.output and row.output not in row.texts
        }
        remeasured = dict(zip(extended, self.measure(list(extended.values())), strict=True))
        judged = []
        for place, (row, signals, pick) in enumerate(outcomes):
            listed, own = remeasured.get(place, (row, signals))
            if row.output in listed.texts:
                index = listed.texts.index(row.output or "")
                fields = output_fields(listed.candidates[index])
                if self.stored_confidence:
                    fields["confidence"] = self.stored_confidence(own, index) if row.output else 0.0
                row = type(row).of(row, **fields)
            elif self.stored_confidence:
                row.confidence = 0.0
            judged.append(Outcome(row, signals, pick))
        return judged


def _as_rewrite(row: Prediction) -> str:
    if row.failure and row.failure not in WROTE_NOTHING:
        return Failed(row.failure)
    return Written(row.output or "", LITERAL if row.method == LITERAL else ANEW)


def _edited(wordings: list[Outcome], trace: Trace, editor: str) -> list[Outcome]:
    best = wordings[0]
    row = EditedPrediction.of(best.row, output=trace.output, trace=trace.to_json())
    if trace.output != best.pick:
        row.method = LITERAL if trace.written_by == LITERAL else f"{row.method}+{editor}"
    if trace.failure:
        row.failure = trace.failure
    others = [other for other in wordings if _folded(other.pick) != _folded(trace.output)]
    return [best._replace(row=row), *(other._replace(row=EditedPrediction.of(other.row, trace=[])) for other in others)]


def _folded(text: str) -> str:
    return canonical(text).casefold()
