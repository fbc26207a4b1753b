"""Sentence-level BLEU and chrF++ from sacrebleu, from 0 to 100."""

from collections.abc import Sequence

import sacrebleu.metrics

from lfjax.metrics.protocol import Comparison, against_closest


class Lexical:
    needs_references = True
    token_parameters = 0

    def __init__(self, name: str, scorer: sacrebleu.metrics.base.Metric) -> None:
        self._scorer = scorer
        scorer.sentence_score("a", ["a"])  # sacrebleu gives a signature only after it has scored
        self.signature = self.identity = f"{name}|sentence|closest-reference|{scorer.get_signature()}"

    def verify(self) -> None:
        """It has no files to check."""

    def __call__(self, comparisons: Sequence[Comparison]) -> list[list[float]]:
        return against_closest(
            comparisons, lambda pairs: [self._scorer.sentence_score(text, [ref]).score for text, ref in pairs]
        )


def bleu() -> Lexical:
    return Lexical("BLEU", sacrebleu.metrics.BLEU(effective_order=True))


def chrf() -> Lexical:
    return Lexical("chrF++", sacrebleu.metrics.CHRF(word_order=2))
