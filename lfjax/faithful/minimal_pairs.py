"""Lists that set a faithful text against pairs one step away from it. They cost no call to an LLM."""

import difflib
import random
from collections.abc import Iterator, Sequence

import regex

from lfjax import forms
from lfjax.cache import content_seed
from lfjax.data.exemplars import Exemplars
from lfjax.faithful.cases import Case, Pair, right, span_of, wrong
from lfjax.faithful.restyling import restyled
from lfjax.forms.form import Span
from lfjax.forms.words import content_stems, keys_of

_TOKEN = regex.compile(r"\w+|[^\w\s]")
_SOURCE_MUTANTS, _TEXT_MUTANTS, _NEIGHBOURS = 3, 3, 8
_PAIRS_FOR_THE_VOCABULARY = 10_000
_SHARE_RESTYLED, _SHARE_JOINED = 0.6, 0.5
# The chance of each kind of wrong case to be the next in a list.
_SHARES = {"source": 0.48, "text": 0.36, "neighbour": 0.1, "nonsense": 0.06}


class MinimalPairs:
    """Makes lists for any pairs. Other names, values, phrases and texts come from `known`."""

    def __init__(self, known: Sequence[Pair], exemplars: Exemplars, language: str | None) -> None:
        spread_out = known[:: 1 + len(known) // _PAIRS_FOR_THE_VOCABULARY]
        self._vocabulary = forms.gather_vocabulary([pair[:2] for pair in spread_out], language)
        self._known, self._exemplars, self._language = spread_out, exemplars, language

    def __call__(self, pairs: Sequence[Pair], seed: int) -> Iterator[list[Case]]:
        """For each pair: itself, and then wrong cases in the order in which to keep them if not all fit."""
        for pair, near in zip(pairs, self._exemplars.nearest([p.source for p in pairs], _NEIGHBOURS), strict=True):
            rng, form = random.Random(content_seed(seed, *pair)), forms.read(pair.source, self._language)
            if form.language == "triples" and rng.random() < _SHARE_JOINED:
                pair = self._joined(pair, rng)
                form = forms.read(pair.source, self._language)
            if rng.random() < _SHARE_RESTYLED:
                pair = pair._replace(text=restyled(pair.text, form, rng))
            queues = {
                "source": self._source_mutants(pair, form, seed),
                "text": self._text_mutants(pair, form, seed),
                "neighbour": self._neighbours(pair, form, [neighbour.source for neighbour in near], rng),
                "nonsense": self._nonsense(pair, form, rng),
            }
            cases = [right(form, pair.text)]
            while kinds := [kind for kind, queue in queues.items() if queue]:
                (kind,) = rng.choices(kinds, [_SHARES[kind] for kind in kinds])
                cases.append(queues[kind].pop(0))
            yield [case._replace(context=pair.context) for case in cases]

    def _joined(self, pair: Pair, rng: random.Random) -> Pair:
        """Two texts of facts, one after the other, say the facts of both. So short pairs also teach long ones."""
        other = rng.choice(self._known)
        own, added = (forms.read(one.source, self._language) for one in (pair, other))
        if added.language != own.language or not set(own.parts).isdisjoint(added.parts):
            return pair
        return Pair(f"{own.plain} ; {added.plain}", f"{pair.text} {other.text}", pair.context)

    def _source_mutants(self, pair: Pair, form: forms.Form, seed: int) -> list[Case]:
        cases = []
        for mutation in forms.mutations(
            *pair[:2], self._vocabulary, count=_SOURCE_MUTANTS, seed=seed, language=self._language
        ):
            mutant, kind = forms.read(mutation.source, form.language), mutation.problem.kind
            in_source = () if kind == "invented" else _new_words(form.plain, mutant.plain) or None
            in_text = [mutation.span] if mutation.span else () if kind == "missing" else None
            cases.append(wrong(mutant, pair.text, in_source, in_text))
        return cases

    def _text_mutants(self, pair: Pair, form: forms.Form, seed: int) -> list[Case]:
        cases = []
        for mutation in forms.text_mutations(
            *pair[:2], self._vocabulary, count=_TEXT_MUTANTS, seed=seed, language=self._language
        ):
            in_source = () if mutation.problem.kind == "invented" else span_of(mutation.problem.source, form.plain)
            cases.append(wrong(form, mutation.text, in_source, [mutation.span]))
        return cases

    def _neighbours(self, pair: Pair, form: forms.Form, sources: Sequence[str], rng: random.Random) -> list[Case]:
        """Fluent texts about the same things. Two sources that differ in their tables alone may mean the same."""
        own, texts = {pair.text, *self._exemplars.references_of(pair.source)}, []
        for source in rng.sample(sources, len(sources)):
            references = self._exemplars.references[source]
            if own.isdisjoint(references) and _gist(forms.read(source, self._language)) != _gist(form):
                texts.append(rng.choice(references))
            if len(texts) == 2:
                break
        return [wrong(form, text) for text in texts]

    def _nonsense(self, pair: Pair, form: forms.Form, rng: random.Random) -> list[Case]:
        """What a generator writes when it fails: a copy of its input, a stub, a loop, or something else entirely."""
        words, texts = pair.text.split(), [rng.choice(self._known).text, pair.source, form.plain]
        if len(words) > 5:
            stub = words[: rng.randint(1, len(words) // 3)]
            texts += [" ".join(some) for some in (rng.sample(words, len(words)), stub, stub + stub[-2:] * 4)]
        # A text may well repeat its source, where that is a name or a sentence that needs no change.
        own = [keys_of(text) for text in (pair.text, *self._exemplars.references_of(pair.source))]
        return [wrong(form, text) for text in [rng.choice(texts)] if keys_of(text) not in own]


def _gist(form: forms.Form) -> set[str]:
    if form.genre == "sentence":
        return content_stems(form.plain)
    return content_stems(" ".join(part.text for part in form.parts if part.kind != "table"))


def _new_words(old: str, new: str) -> list[Span]:
    tokens = list(_TOKEN.finditer(new))
    changes = difflib.SequenceMatcher(None, _TOKEN.findall(old), [token[0] for token in tokens], False).get_opcodes()
    added = [(start, end) for change, _, _, start, end in changes if change in ("replace", "insert")]
    return [(tokens[start].start(), tokens[end - 1].end()) for start, end in added]
