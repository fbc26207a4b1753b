"""The loop that every editing method runs: advise, rewrite, and perhaps keep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lfjax.llm.protocol import Failed
from lfjax.text import canonical

REWRITE = "REWRITE"
"""The advice for a draft that is to be rewritten with no actions."""


class Draft(NamedTuple):
    source: str
    text: str
    references: Sequence[str] = ()
    """For the oracle alone."""
    context: str = ""
    generated: bool = False
    """Whether the run's generators have been asked for its source."""
    problems: Sequence[dict[str, str]] = ()
    """What the check found in it, for the interpreter."""


class Written(str):
    """A rewrite that names the way in which it was written."""

    by: str

    def __new__(cls, text: str, by: str) -> "Written":
        written = super().__new__(cls, text)
        written.by = by
        return written


class Round(NamedTuple):
    draft: str
    actions: Sequence[Any]
    rewrite: str
    outcome: str
    """kept; or why the row stops: no_action, no_reply, cycle or rejected."""
    by: str | None = None
    """In repair, the way that wrote the rewrite."""

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict() | {"actions": list(map(str, self.actions))}
        return {name: value for name, value in fields.items() if value is not None}


Advise = Callable[[Sequence[Draft]], Sequence[Sequence[Any]]]
Rewrite = Callable[[Sequence[tuple[Draft, Any]]], Sequence[str]]
"""An empty text stands for a reply that was empty, cut off or not given."""
Gains = Callable[[Sequence[tuple[Draft, str]]], list[float]]
"""How much better each rewrite is than its draft."""


@dataclass
class Trace:
    start: str
    rounds: list[Round] = field(default_factory=list)
    gain: float = 0.0
    """How much the kept rewrites raised the score, if there is one."""
    failure: str | None = None
    """Why a call for it failed, if one did."""

    def after(self, rounds: int) -> str:
        return next((done.rewrite for done in reversed(self.rounds[:rounds]) if done.outcome == "kept"), self.start)

    @property
    def output(self) -> str:
        return self.after(len(self.rounds))

    @property
    def written_by(self) -> str | None:
        return next((done.by for done in reversed(self.rounds) if done.outcome == "kept"), None)

    def rejected(self) -> "Trace":
        """The same rounds, with nothing kept."""
        undone = [done._replace(outcome="rejected") if done.outcome == "kept" else done for done in self.rounds]
        return Trace(self.start, undone, failure=self.failure)

    def to_json(self) -> list[dict[str, Any]]:
        return [done.to_json() for done in self.rounds]


def refine(
    starts: Sequence[Draft],
    advise: Advise,
    rewrite: Rewrite,
    rounds: int,
    *,
    gains: Gains | None = None,
    corpus_stop: float | None = None,
) -> list[Trace]:
    """Edit each draft until it stops. With `gains`, a rewrite is kept only if it is better than its draft.

    Every part is deterministic, so a row whose draft stays as it was would only do the same again: it stops.
    """
    traces = [Trace(start.text) for start in starts]
    active = [place for place, start in enumerate(starts) if start.text.strip()]
    for _ in range(rounds):
        drafts = {place: starts[place]._replace(text=traces[place].output) for place in active}
        advice = dict(zip(drafts, advise(list(drafts.values())), strict=True)) if drafts else {}
        for place in drafts:
            if not advice[place]:
                traces[place].rounds.append(Round(drafts[place].text, [], "", "no_action"))
                traces[place].failure = failure_of(advice[place])
        asked = [place for place in drafts if advice[place]]
        settled = sum(done.outcome == "no_action" for trace in traces for done in trace.rounds[-1:])
        if not asked or (corpus_stop is not None and settled / len(starts) > corpus_stop):
            break
        texts = dict(zip(asked, rewrite([(drafts[place], advice[place]) for place in asked]), strict=True))
        outcomes = {place: _outcome(traces[place], text) for place, text in texts.items()}
        if gains and (fresh := [place for place in asked if outcomes[place] == "kept"]):
            for place, gain in zip(fresh, gains([(drafts[place], str(texts[place])) for place in fresh]), strict=True):
                traces[place].gain += max(gain, 0)
                outcomes[place] = "kept" if gain > 0 else "rejected"
        for place, text in texts.items():
            by = text.by if isinstance(text, Written) else None
            traces[place].rounds.append(Round(drafts[place].text, advice[place], str(text), outcomes[place], by))
            traces[place].failure = failure_of(text)
        active = [place for place in asked if outcomes[place] == "kept"]
    return traces


def failure_of(reply: object) -> str | None:
    return reply.reason if isinstance(reply, Failed) else None


def _outcome(trace: Trace, rewrite: str) -> str:
    if not rewrite.strip():
        return "no_reply"
    earlier = [trace.start, *(done.rewrite for done in trace.rounds)]
    return "cycle" if canonical(rewrite) in map(canonical, earlier) else "kept"
