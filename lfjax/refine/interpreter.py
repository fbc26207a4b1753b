"""The LLM's part in editing: carrying out actions, and Self-Refine's feedback."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lfjax.cache import content_key, content_seed
from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row, one_line, source_key
from lfjax.generate.candidates import list_requests, only_text, single_draw
from lfjax.generate.prompts import shown_text, tidy
from lfjax.generate.rendering import Template
from lfjax.llm.protocol import LLM, Failed, Prompt, Request, Task, as_continuation
from lfjax.llm.replies import answered
from lfjax.progress import progress_bar
from lfjax.refine.actions import INSERT, Action, closest, corrupt, deletes_all, listed_words, possible
from lfjax.refine.programmer import style_of
from lfjax.refine.rounds import Draft
from lfjax.text import normalized

Jobs = Sequence[tuple[Draft, Sequence[Any]]]


class Interpreter:
    """`drafts` are the training rows' own, from which the worked edits are taken.

    Where a call fails, its reply is `Failed`, and the caller decides what follows.
    """

    def __init__(self, llm: LLM, drafts: Sequence[Draft], config: Config) -> None:
        self._llm, self._config, self._style = llm, config, style_of(config.programmer)
        self._template = Template(config.interpreter.template, "interpreter", "interpreter.template")
        self._self_refine = Template(None, "self_refine", "self_refine")
        self._edits: dict[str, dict[str, Any]] = {}
        for draft in sorted(drafts):
            source, text = source_key(draft.source), closest(draft.text, draft.references)
            if actions := self._style.oracle(draft.text, one_line(text)):
                shown = {
                    "source": self._shown(source),
                    "draft": self._shown(draft.text),
                    "text": self._shown(tidy(text)),
                }
                self._edits[source] = shown | {"actions": actions}
        self._pairs = Exemplars([Row(source=source) for source in self._edits])
        self._references = Exemplars([Row(source=draft.source, references=list(draft.references)) for draft in drafts])
        self._pool = [action for edit in self._edits.values() for action in edit["actions"]] or [Action(INSERT, "the")]

    def few_shot(self, jobs: Jobs) -> list[str]:
        return self._ask(self._requests(jobs), len(jobs))

    def few_shot_or_anew(self, jobs: Jobs) -> list[str]:
        """Where the actions delete every word, there is no draft left to edit, and one is generated anew."""
        emptied = [deletes_all(actions, draft.text) for draft, actions in jobs]
        sources = [source_key(draft.source) for draft, _ in jobs]
        anew = list(dict.fromkeys(itertools.compress(sources, emptied)))
        rows = [Row(source=source) for source in anew]
        fresh = self._ask(list_requests(rows, self._llm, self._references, single_draw(self._config)), len(anew))
        written = dict(zip(anew, fresh, strict=True))
        edited = iter(self.few_shot([job for job, empty in zip(jobs, emptied, strict=True) if not empty]))
        return [written[source] if empty else next(edited) for source, empty in zip(sources, emptied, strict=True)]

    def zero_shot(self, jobs: Jobs) -> list[str]:
        return self._ask(self._requests(jobs, shots=0), len(jobs))

    def without_actions(self, jobs: Jobs) -> list[str]:
        """The control: the same exemplars, and no actions anywhere."""
        return self._ask(self._requests([(draft, []) for draft, _ in jobs], corruption=1), len(jobs))

    def feedback(self, drafts: Sequence[Draft]) -> list[Sequence[str]]:
        said = self._ask((self._request(self._self_refine, draft, feedback="") for draft in drafts), len(drafts))
        return [text if isinstance(text, Failed) else [text] if text else [] for text in said]

    def after_feedback(self, jobs: Jobs) -> list[str]:
        requests = (self._request(self._self_refine, draft, feedback=text) for draft, (text,) in jobs)
        return self._ask(requests, len(jobs))

    def practice(self, drafts: Sequence[Draft]) -> list[str]:
        """Rewrites like those that a programmer's actions will bring about, good and bad, before there is one.

        A trained programmer would be no help: it knows the training rows by heart.
        """
        jobs = []
        for draft in drafts:
            rng = random.Random(content_seed(self._config.data.seed, "practice", draft.source, draft.text))
            oracle = self._style.oracle(draft.text, closest(draft.text, draft.references))
            actions = possible(corrupt(oracle, self._pool, 0.3, rng), draft.text)
            jobs.append((draft, actions or [Action(INSERT, rng.choice(self._pool).word)]))
        return self.few_shot(jobs)

    def prompts(self, jobs: Jobs) -> Iterator[Prompt]:
        return (request.prompt for request in self._requests(jobs))

    def _requests(self, jobs: Jobs, shots: int | None = None, corruption: float | None = None) -> Iterator[Request]:
        settings = self._config.interpreter
        rate = settings.corruption if corruption is None else corruption
        nearest = self._pairs.nearest([d.source for d, _ in jobs], settings.exemplars if shots is None else shots)
        for (draft, actions), near in zip(jobs, nearest, strict=True):
            exemplars = [self._exemplar(found.source, rate) for found in reversed(near)]
            yield self._request(self._template, draft, actions=actions, exemplars=exemplars)

    def _exemplar(self, source: str, rate: float) -> dict[str, Any]:
        """Corrupted alike in every prompt, so that prompts share longer prefixes."""
        rng, edit = random.Random(content_seed(self._config.data.seed, one_line(source))), self._edits[source]
        return edit | {"actions": corrupt(edit["actions"], self._pool, rate, rng)}

    def _shown(self, text: str) -> str:
        return shown_text(text, self._config.generate)

    def _request(self, template: Template, draft: Draft, **values: Any) -> Request:
        words = {name: getattr(self._config.generate, name) for name in ("instruction", "source_label", "text_label")}
        source, text = self._shown(source_key(draft.source)), self._shown(tidy(normalized(draft.text)))
        # The draft is the best example of what its correction looks like.
        examples = (*(exemplar["text"] for exemplar in values.get("exemplars", [])), text)
        task = Task(source, words["source_label"], words["text_label"], examples)
        values |= {"chat": self._llm.chats, "several_lines": task.several_lines, "listed_words": listed_words}
        values["context"] = self._shown(draft.context.strip())
        values["problems"] = [{name: one_line(said) for name, said in found.items()} for found in draft.problems]
        prompt = template.render(source=source, draft=text, **words, **values)
        return Request(
            prompt if self._llm.chats else as_continuation(prompt), 0, 1, 1, "line", task=task, needs_text=True
        )

    def _ask(self, asked: Iterable[Request], count: int) -> list[str]:
        """The greedy reply to each request, or `Failed`. Equal prompts share a call."""
        names: list[str] = []
        replies: dict[str, str] = {}
        is_api = self._config.llms()["interpreter"].is_api

        def requests() -> Iterator[Request]:
            for request in asked:
                request.name = content_key(request.prompt)
                names.append(request.name)
                if request.name in replies:
                    bar.update()
                else:
                    replies[request.name] = ""
                    yield request

        with progress_bar("Interpreting", count, "drafts") as bar:
            for request in answered(self._llm, requests()):
                replies[request.name] = only_text(request, is_api=is_api)
                bar.update()
        return [replies[name] for name in names]
