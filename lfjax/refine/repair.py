"""Mend the drafts that a run's check doubts, in the cheapest way that works."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from lfjax.data.rows import LITERAL, Candidate
from lfjax.llm.protocol import Failed
from lfjax.refine.actions import Action
from lfjax.refine.rounds import REWRITE, Advise, Draft, Rewrite, Trace, Written, refine

Check = Callable[[Sequence[Draft]], list[Candidate]]
"""Gives each draft its `problems` and, where the run can judge it, `faithful`."""

ANEW = "anew"
# Where the run has not learnt a source's language, only the exact check speaks.
_LIKING_UNJUDGED, _LIKING_FLAGGED = 0.5, 0.25


@dataclass(frozen=True)
class Repair:
    check: Check
    programmer: Advise
    ways: Mapping[str, Rewrite]
    """In the order of trying."""
    enough: float
    """The chance of being faithful at which a text is left alone."""

    def __call__(self, drafts: Sequence[Draft], rounds: int) -> list[Trace]:
        return refine(drafts, self._advise, self._rewrite, rounds, gains=self._gains)

    def _advise(self, drafts: Sequence[Draft]) -> list[Sequence[Action | str]]:
        """A doubted draft is rewritten even if the programmer has nothing to say of it."""
        doubted = [not judged.is_sound(self.enough) for judged in self.check(drafts)]
        actions = iter(self.programmer([draft for draft, doubt in zip(drafts, doubted, strict=True) if doubt]))
        return [(next(actions) or [REWRITE]) if doubt else [] for doubt in doubted]

    def _rewrite(self, jobs: Sequence[tuple[Draft, Sequence[Action | str]]]) -> list[str]:
        """The rewrite that the check likes best. A draft goes on to the next way until one is good enough."""
        before = self.check([draft for draft, _ in jobs])
        told = [
            (draft._replace(problems=judged.problems), [action for action in advice if isinstance(action, Action)])
            for (draft, advice), judged in zip(jobs, before, strict=True)
        ]
        best, likings, waiting = [""] * len(jobs), [-1.0] * len(jobs), set(range(len(jobs)))
        for name, way in self.ways.items():
            # The generators would only say the same again.
            asked = [place for place in sorted(waiting) if not (name == ANEW and told[place][0].generated)]
            written = {}
            for place, text in zip(asked, way([told[place] for place in asked]) if asked else [], strict=True):
                by = text.by if isinstance(text, Written) else name
                if isinstance(text, Failed):
                    best[place] = text
                    waiting.remove(place)
                # A rendering is stiff, so it replaces only a draft that is probably wrong.
                elif text.strip() and not (by == LITERAL and before[place].is_sound()):
                    written[place] = Written(text, by)
            after = self.check([told[place][0]._replace(text=str(text)) for place, text in written.items()])
            for (place, text), judged in zip(written.items(), after, strict=True):
                is_needless = text.by == LITERAL and likings[place] >= _LIKING_UNJUDGED
                if _liking(judged) > likings[place] and not is_needless:
                    best[place], likings[place] = text, _liking(judged)
                if judged.is_sound(self.enough):
                    waiting.remove(place)
        return best

    def _gains(self, edits: Sequence[tuple[Draft, str]]) -> list[float]:
        before = self.check([draft for draft, _ in edits])
        after = self.check([draft._replace(text=rewrite) for draft, rewrite in edits])
        return [_liking(new) - _liking(old) for old, new in zip(before, after, strict=True)]


def _liking(judged: Candidate) -> float:
    if judged.faithful is not None:
        return judged.faithful
    return _LIKING_FLAGGED if judged.problems else _LIKING_UNJUDGED
