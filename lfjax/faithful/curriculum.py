"""Which lists the reranker learns faithfulness from, epoch by epoch."""

import functools
import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from lfjax.cache import content_seed
from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row, one_line
from lfjax.faithful.cases import Case, Pair
from lfjax.faithful.minimal_pairs import MinimalPairs
from lfjax.faithful.samples import labelled_list, sampled_list
from lfjax.forms import problems, read
from lfjax.progress import progress_bar

_PAIRS_TO_TRY = 500
_MOST_FALSE_ALARMS = 0.25
_LEAST_SHARE = 0.1


def right_pairs(rows: Sequence[Row]) -> list[Pair]:
    """Each reference, in an order that the file's does not change."""
    pairs = {Pair(row.source, text, row.context) for row in rows for text in row.references if one_line(text)}
    return sorted(pairs, key=content_seed)


def sizes(pairs: int, base_pairs: int, sampled: int, labelled: int, config: Config) -> tuple[int, list[int]]:
    """The epochs, and how many lists of each of the four kinds are in one."""
    # As many of the base run's pairs as of the user's keep the model from forgetting.
    counts = [pairs, min(base_pairs, pairs), min(sampled, 1 + pairs // 2), labelled]
    most = config.faithfulness.max_lists
    if sum(counts) > most:
        return 1, [-(-count * most // sum(counts)) for count in counts]
    return min(config.reranker.epochs, round(most / sum(counts))), counts


class Curriculum:
    def __init__(self, pairs: Sequence[Pair], base_pairs: Sequence[Pair], exemplars: Exemplars, config: Config) -> None:
        self._pairs, self._base_pairs, self._exemplars, self._config = pairs, base_pairs, exemplars, config
        self._language = config.data.language

    @functools.cached_property
    def trusts_exact(self) -> bool:
        """If the exact check flags many references, it is the check that is wrong."""
        tried = self._pairs[:_PAIRS_TO_TRY]
        return sum(bool(problems(*pair, self._language)) for pair in tried) <= _MOST_FALSE_ALARMS * len(tried)

    @property
    def languages(self) -> set[str]:
        """A stray source that no parser takes is no evidence on sentences."""
        counts = Counter(read(pair.source, self._language).language for pair in self._pairs[:_PAIRS_TO_TRY])
        return {language for language, count in counts.items() if count >= _LEAST_SHARE * counts.total()}

    def epochs(self, sampled: Sequence[Row], labelled: Sequence[Row]) -> list[list[list[Case]]]:
        """Each epoch has mutations of its own."""
        rng, most = random.Random(self._config.seed), self._config.faithfulness.max_lists
        own, base = (list(itertools.islice(self._sound(pairs), most)) for pairs in (self._pairs, self._base_pairs))
        count, shares = sizes(len(own), len(base), len(sampled), len(labelled), self._config)
        real = self.sampled_lists(rng.sample(sampled, min(len(sampled), count * shares[2])))
        marked = [labelled_list(row, self._language) for row in labelled]
        epochs = []
        with progress_bar("Making minimal pairs", count * sum(shares[:2]), "lists") as bar:
            for _ in range(count):
                # Not all of a long list fits, so each epoch sees another part of it.
                whole = rng.sample(real, shares[2]) + rng.sample(marked, shares[3])
                lists = [rng.sample(cases, len(cases)) for cases in whole]
                pairs = rng.sample(own, shares[0]) + rng.sample(base, shares[1])
                for cases in self._minimal_pairs(pairs, rng.getrandbits(32)):
                    lists.append(cases)
                    bar.update()
                epochs.append(lists)
        return epochs

    def held_out(self, pairs: Sequence[Pair], most: int) -> list[list[Case]]:
        """Minimal pairs for dev's pairs."""
        return list(self._minimal_pairs(list(itertools.islice(self._sound(pairs), most)), self._config.data.seed))

    def sampled_lists(self, rows: Sequence[Row]) -> list[list[Case]]:
        return [sampled_list(row, self._language, trust_exact=self.trusts_exact) for row in rows]

    @functools.cached_property
    def _minimal_pairs(self) -> MinimalPairs:
        return MinimalPairs([*self._pairs, *self._base_pairs[: 10 * len(self._pairs)]], self._exemplars, self._language)

    def _sound(self, pairs: Sequence[Pair]) -> Iterator[Pair]:
        """Some references leave out a part of their source, and would teach that this is fine."""
        return (pair for pair in pairs if not (self.trusts_exact and problems(*pair, self._language)))
