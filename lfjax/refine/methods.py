"""The editing methods, each a way of filling in the one loop."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from lfjax.config import Config
from lfjax.llm.protocol import LLM
from lfjax.refine.actions import INSERT, Action, apply_indexed, closest
from lfjax.refine.interpreter import Interpreter, Jobs
from lfjax.refine.programmer import INDEXED, GreedyT5, style_of
from lfjax.refine.repair import Check, Repair
from lfjax.refine.rounds import REWRITE, Draft, Rewrite, Trace, refine

EDITORS = (
    "initial",
    "finetuned",
    "self_correct",
    "algo_refine",
    "self_refine",
    "rewrite",
    "prog_refine_zero_shot",
    "prog_refine",
    "prog_refine_oracle",
    "gated",
)
_BASELINE_ROUNDS = 5


@dataclass
class Refiner:
    config: Config
    t5s: Mapping[str, GreedyT5]
    """The programmer, and the trained baselines by name."""
    open_interpreter: Callable[[], Interpreter]
    """Not called until an LLM is needed."""
    score: Callable[[Sequence[tuple[str, Sequence[str]]]], list[list[float]]]
    check: Check | None
    """That of a run with evidence on faithfulness. With it, `gated` is repair."""
    write_anew: Callable[[Sequence[Draft]], Sequence[str]]

    def run(self, method: str, drafts: Sequence[Draft], *, as_corpus: bool = False) -> list[Trace]:
        """Unless they are taken `as_corpus`, no draft's result depends on another's."""
        rounds = self.config.refine.rounds
        few, stop = min(rounds, _BASELINE_ROUNDS), self.config.refine.corpus_stop if as_corpus else None
        match method:
            case "initial":
                return [Trace(draft.text) for draft in drafts]
            case "finetuned":
                return list(map(Trace, self.t5s[method].texts([draft.source for draft in drafts])))
            case "self_correct":
                return refine(drafts, self.actions, self.t5s[method].corrections, few)
            case "algo_refine":
                return refine(
                    drafts,
                    functools.partial(self.t5s[method].actions, style=INDEXED),
                    lambda jobs: [apply_indexed(draft.text, actions) for draft, actions in jobs],
                    rounds,
                    corpus_stop=stop,
                )
            case "self_refine":
                return refine(drafts, self._interpreter.feedback, self._interpreter.after_feedback, few)
            case "rewrite":
                return refine(drafts, lambda some: [[REWRITE]] * len(some), self._interpreter.without_actions, 1)
            case "prog_refine_zero_shot":
                return refine(drafts, self.actions, self._interpreter.zero_shot, rounds, corpus_stop=stop)
            case "prog_refine_oracle":
                return refine(drafts, self.oracle_actions, self._interpreter.zero_shot, 1)
            case "prog_refine":
                return refine(drafts, self.actions, self._carry_out, rounds, corpus_stop=stop)
            case "gated" if self.check:
                ways = {name: self._way(name) for name in self.config.interpreter_ways}
                return Repair(self.check, self.actions, ways, self.config.generate.enough)(drafts, rounds)
            case "gated":
                prompts = self.config.interpreter_ways[0] == "prompt"
                rewrite = self._interpreter.few_shot_or_anew if prompts else self._carry_out
                return refine(drafts, self.actions, rewrite, rounds, gains=self._gains_in_score)
        raise ValueError(method)

    def actions(self, drafts: Sequence[Draft]) -> list[list[Action]]:
        return self.t5s["programmer"].actions(drafts, style_of(self.config.programmer))

    def oracle_actions(self, drafts: Sequence[Draft]) -> list[list[Action]]:
        style = style_of(self.config.programmer)
        return [style.oracle(d.text, closest(d.text, d.references)) if d.references else [] for d in drafts]

    def _carry_out(self, jobs: Jobs) -> Sequence[str]:
        return self._way(self.config.interpreter_ways[0])(jobs)

    def _way(self, name: str) -> Rewrite:
        match name:
            case "prompt":
                return self._interpreter.few_shot
            case "t5":
                return functools.partial(_where_there_are_actions, self.t5s["programmer"].corrections)
            case "enforce":
                return functools.partial(_where_there_are_actions, self.t5s["programmer"].enforced)
            case "anew":
                return lambda jobs: self.write_anew([draft for draft, _ in jobs])
        raise ValueError(name)

    def _gains_in_score(self, edits: Sequence[tuple[Draft, str]]) -> list[float]:
        scores = self.score([(draft.source, [draft.text, rewrite]) for draft, rewrite in edits])
        return [after - before for before, after in scores]

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        return self.open_interpreter()


def _where_there_are_actions(edit: Rewrite, jobs: Jobs) -> list[str]:
    edited = iter(edit([(draft, actions) for draft, actions in jobs if actions]))
    return [next(edited) if actions else "" for _, actions in jobs]


def verify_interpreter(llm: LLM, config: Config) -> None:
    """Its template must render, and its model must load."""
    job = Draft("source", "draft"), [Action(INSERT, "word")]
    next(Interpreter(llm, [Draft("other source", "draft", ["reference"])], config).prompts([job]))
    llm.verify()
