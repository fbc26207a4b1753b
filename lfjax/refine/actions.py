"""Word-level edit actions: from a draft and its reference, to and from a T5's text, and applied.

In a script without spaces a word is a grapheme. Words are compared, and written, in NFC.
"""

import heapq
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from lfjax.text import SPACE, join_words, normalized, words

INSERT, DELETE = "INSERT", "DELETE"
NO_ACTION = "NoAction"
_WRITTEN_SPACE = "[space]"


class Action(NamedTuple):
    kind: str
    word: str
    place: int | None = None
    """In the indexed form: the draft's word to delete, or to insert before, counting from 0."""

    def __str__(self) -> str:
        word = _WRITTEN_SPACE if self.word == SPACE else self.word
        return f"{self.kind} {word}" if self.place is None else f"{self.kind} {self.place} {word}"


class Style(NamedTuple):
    """Which actions stand for an edit."""

    order: str = "ordered"
    kinds: str = "both"
    indexed: bool = False

    def oracle(self, draft: str, reference: str) -> list[Action]:
        """The actions that lead from the draft to the reference. A substitution is a DELETE and an INSERT."""
        have, want = _words(draft), _words(reference)
        if self.order == "unordered":
            actions = [Action(DELETE, word) for word in sorted(set(have) - set(want))]
            actions += [Action(INSERT, word) for word in sorted(set(want) - set(have))]
        else:
            actions, done, written = [], 0, 0
            for block in Indel.opcodes(have, want).as_matching_blocks():
                actions += [Action(DELETE, have[place], place) for place in range(done, block.a)]
                actions += [Action(INSERT, word, block.a) for word in want[written : block.b]]
                done, written = block.a + block.size, block.b + block.size
        return [action if self.indexed else action._replace(place=None) for action in actions if self._has(action.kind)]

    def read(self, text: str, draft: str, *, ended: bool = True) -> list[Action]:
        """The actions in a T5's text that are well formed and that the draft allows."""
        tokens, actions, start = normalized(text).split(), [], 0
        while start + 1 + self.indexed < len(tokens):
            kind, *place, written = tokens[start : start + 2 + self.indexed]
            whole = kind in ("insert", "delete") and all(n.isascii() and n.isdigit() and len(n) < 7 for n in place)
            if whole and self._has(kind.upper()):
                meant = [SPACE] if written == _WRITTEN_SPACE else words(written)
                actions += [Action(kind.upper(), word, *map(int, place)) for word in meant]
            start += 2 + self.indexed if whole else 1
        # A text that ran out of tokens may end in half a word, and is often a loop.
        return possible(actions if ended else dict.fromkeys(actions[:-1]), draft)

    def _has(self, kind: str) -> bool:
        return self.kinds in ("both", kind.lower())


def write_actions(actions: Sequence[Action]) -> str:
    """The text that a T5 learns. In lower case, a kind is one token."""
    return " ".join(str(action._replace(kind=action.kind.lower())) for action in actions) or NO_ACTION


def listed_words(actions: Sequence[Action], kind: str) -> str:
    """The words of one kind of action, as a prompt lists them. Graphemes that follow each other stay together."""
    runs = itertools.groupby(actions, lambda action: action.kind)
    phrases = [join_words(action.word for action in run) for run_kind, run in runs if run_kind == kind]
    return " ".join(phrase for phrase in phrases if phrase)


def deletes_all(actions: Sequence[Action], draft: str) -> bool:
    """Whether the actions leave none of the draft's words."""
    deleted = sum(action.kind == DELETE and action.word != SPACE for action in actions)
    return deleted == sum(word != SPACE for word in _words(draft))


def possible(actions: Iterable[Action], draft: str) -> list[Action]:
    """Without any DELETE of a word that the draft lacks, or has no more of."""
    left, kept = Counter(_words(draft)), []
    for action in actions:
        left[action.word] -= action.kind == DELETE
        if action.kind == INSERT or left[action.word] >= 0:
            kept.append(action)
    return kept


def closest(draft: str, references: Sequence[str]) -> str:
    return min(references, key=lambda reference: Indel.distance(_words(draft), _words(reference)))


def apply_indexed(draft: str, actions: Sequence[Action]) -> str:
    """Carry out indexed actions. A DELETE takes the nearest such word, since a model miscounts."""
    have = _words(draft)
    kept, inserted = set(range(len(have))), defaultdict(list)
    for kind, word, given in actions:
        place = min(given or 0, len(have))
        if kind == INSERT:
            inserted[place].append(word)
        elif alike := [(abs(other - place), other) for other in kept if have[other] == word]:
            kept.remove(min(alike)[1])
    edited = []
    for place in range(len(have) + 1):
        edited += inserted[place]
        if place in kept:
            edited.append(have[place])
    return join_words(edited)


def placements(draft: str, actions: Sequence[Action], most: int) -> list[str]:
    """The texts that carry out these actions in their order, and nothing else. Those that edit in few places lead.

    An action that no such text leaves room for is passed over.
    """
    have = _words(draft)
    # Each holds how many places it has edited, how many of the draft's words it has passed, and its own words.
    texts: list[tuple[int, int, tuple[str, ...]]] = [(0, 0, ())]
    for number, (kind, word, _) in enumerate(actions):
        longer = set()
        for places, done, written in texts:
            for place in range(done, len(have) + 1):
                count, kept = places + (place > done or not number), (*written, *have[done:place])
                if kind == INSERT:
                    longer.add((count, place, (*kept, word)))
                elif have[place : place + 1] == [word]:
                    longer.add((count, place + 1, kept))
        texts = heapq.nsmallest(most, longer) or texts
    return list(dict.fromkeys(join_words([*written, *have[done:]]) for _, done, written in texts))


def corrupt(actions: Sequence[Action], pool: Sequence[Action], rate: float, rng: random.Random) -> list[Action]:
    """Drop each action with the chance `rate`, and swap each of the rest for one of `pool` with the same chance."""
    return [rng.choice(pool) if rng.random() < rate else action for action in actions if rng.random() >= rate]


def action_f1(predicted: Sequence[Sequence[Action]], oracle: Sequence[Sequence[Action]]) -> dict[str, float | None]:
    """F1 from 0 to 100 over all rows, by kind and in all; None where neither side has such an action."""

    def f1(*kinds: str) -> float | None:
        ours, theirs = (
            Counter((row, *action) for row, actions in enumerate(side) for action in actions if action.kind in kinds)
            for side in (predicted, oracle)
        )
        return 200 * (ours & theirs).total() / total if (total := ours.total() + theirs.total()) else None

    return {"insert": f1(INSERT), "delete": f1(DELETE), "total": f1(INSERT, DELETE)}


def _words(text: str) -> list[str]:
    return words(normalized(text))
