"""Say of each text whether it is faithful and what is wrong: by the exact check, and by a run's model if it has one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lfjax.data.rows import Candidate, Row, admitted_for_checking
from lfjax.faithful.calibration import Calibration
from lfjax.faithful.cases import Pair, Verdict
from lfjax.forms import Problem, literal, problems
from lfjax.forms.check import is_no_attempt
from lfjax.forms.languages import may_be_in

NO_MODEL = "No model judges these texts: only their values, numbers and operators are checked."
_NO_TEXT = (
    "there is no text to check. Give `output` or `candidates`, or name the columns with --config.data.candidate_columns"
)
# The rules are right by construction, but for what they guess from names. docs/forms.md has the measurement.
_CHANCE_OF_A_RENDERING = 0.98
# At one half, the model would name problems in 7% of the SQL texts that people call right.
_CHANCE_OF_AN_ALARM = 0.35
_CHANCE_OF_NO_ATTEMPT = 0.01

Fields = dict[str, Any]


@dataclass(frozen=True)
class Checker:
    language: str | None
    judge: Callable[[Sequence[Pair]], list[Verdict]] | None = None
    calibration: Calibration | None = None
    """Without one, the judge only scores."""

    def __call__(self, rows: Sequence[Row]) -> list[Row]:
        """Each candidate gets its `problems`; with a judge its `score`; and with a calibration `faithful`."""
        pairs = list(dict.fromkeys(Pair(row.source, text, row.context) for row in rows for text in row.texts))
        verdicts = self.judge(pairs) if self.judge and pairs else [None] * len(pairs)
        fields = {pair: self._fields(pair, verdict) for pair, verdict in zip(pairs, verdicts, strict=True)}

        def annotated(row: Row) -> Row:
            own = [fields[Pair(row.source, text, row.context)] for text in row.texts]
            return row.with_candidates([c.model_copy(update=f) for c, f in zip(row.candidates, own, strict=True)])

        return [annotated(row) if row.candidates else row for row in rows]

    def _fields(self, pair: Pair, verdict: Verdict | None) -> Fields:
        found, fields = problems(*pair, self.language), {}
        if verdict:
            fields["score"] = verdict.score
        if verdict and self.calibration and may_be_in(pair.source, self.calibration.languages, self.language):
            if pair.text == literal(pair.source, self.language) and not found:
                fields["faithful"] = _CHANCE_OF_A_RENDERING
            else:
                fields["faithful"], found = _judged(pair.text, verdict, found, self.calibration)
                # A calibration that allows for what people forgive would forgive this too.
                if _CHANCE_OF_NO_ATTEMPT < fields["faithful"] < 0.5 and is_no_attempt(*pair, self.language):
                    fields["faithful"] = _CHANCE_OF_NO_ATTEMPT
        return fields | {"problems": [problem._asdict() for problem in found]}


def _judged(text: str, verdict: Verdict, found: list[Problem], calibration: Calibration) -> tuple[float, list[Problem]]:
    """The chance that a text is faithful, and what the exact check found in it together with what the model finds."""
    if not text.strip():
        return 0.0, found
    doubted = calibration(verdict.log_odds) < _CHANCE_OF_AN_ALARM and verdict.log_odds < calibration.alarm
    chance = calibration(verdict.log_odds, flagged=bool(found))
    if not (calibration.trusts_exact or doubted):
        found = []
    if doubted:
        found = found + [suspect for suspect in verdict.suspects if not any(_overlap(suspect, p) for p in found)]
    # What the model has not seen whole, it cannot vouch for.
    return chance if verdict.whole else min(chance, 0.5), found


def checked(rows: Sequence[Row], checker: Checker) -> list[Row]:
    """A user's rows with their candidates judged, in their order, and with the verdict on any `output` on the row."""
    rows = [admitted_for_checking(row, judged=checker.calibration is not None) for row in rows]
    texts = [row.with_candidates([Candidate(text=text) for text in _texts(row)]) for row in rows]
    return [_with_verdicts(row, judged.candidates) for row, judged in zip(rows, checker(texts), strict=True)]


def _texts(row: Row) -> list[str]:
    return row.texts if row.output is None else [*row.texts, row.output]


def _with_verdicts(row: Row, judged: Sequence[Candidate]) -> Row:
    if not judged:
        return row.model_copy(update={"failure": _NO_TEXT})
    candidates = row.candidates or [Candidate(text=judged[0].text)]
    updated = [own.model_copy(update=found.model_extra) for own, found in zip(candidates, judged, strict=False)]
    row = row.with_candidates(updated).as_given()
    return row if row.output is None else row.model_copy(update=output_fields(judged[-1]))


def output_fields(output: Candidate) -> Fields:
    """What a row says of its output."""
    return {"problems": output.problems} | ({} if output.faithful is None else {"confidence": output.faithful})


def passes(candidate: Candidate) -> bool:
    """Whether the run takes a text for faithful."""
    return (candidate.faithful or 0) > 0.5


def _overlap(first: Problem, second: Problem) -> bool:
    sides = (first.source, second.source), (first.text, second.text)
    return any(one and other and (one in other or other in one) for one, other in sides)
