import dataclasses
from collections import Counter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfjax.config import GenerateConfig, LLMConfig
from lfjax.data.neighbours import Pairs
from lfjax.data.rows import Row
from lfjax.errors import UserError
from lfjax.generate.candidates import generate
from lfjax.generate.prompts import build_prompts
from lfjax.llm.local import LocalLLM
from lfjax.llm.protocol import Reply, Request
from lfjax.llm.replies import cached_sample
from lfjax.models.lanes import Lanes, inverse_cdf

PAIRS = Pairs([Row(source=f"f ( x{n} )", references=[f"text {n}", f"words {n}"]) for n in range(12)])


@pytest.fixture(scope="module")
def llm(llm_folder):
    return LocalLLM(LLMConfig(model=str(llm_folder), temperature=1.0, max_tokens=12), "float32")


class Scripted:
    """Says what `script` gives for each draw's number, and counts its draws."""

    identity = "scripted"

    def __init__(self, script, fail_after=None):
        self.script, self.fail_after, self.draws = script, fail_after, 0

    def sample(self, requests):
        for index, request in enumerate(requests):
            if index == self.fail_after:
                raise KeyboardInterrupt
            replies = dict(request.known)
            while missing := request.missing(replies):
                self.draws += len(missing)
                replies |= {number: Reply(self.script(number), -number) for number in missing}
            yield index, replies


@pytest.mark.parametrize("search", ["tfidf", "random"])
@pytest.mark.parametrize("shots", [0, 3, 50])
def test_a_prompt_never_shows_its_own_source_s_text(search, shots):
    (prompt,) = build_prompts(["f (  x7 )"], PAIRS, GenerateConfig(exemplars=shots, exemplar_search=search), 0)
    assert prompt.count("Input:") == min(shots, 11) + 1
    assert prompt.endswith("\n\nInput: f ( x7 )\nText:")
    assert prompt.count("7") == 1


def test_a_source_cannot_forge_an_exemplar_or_a_special_token(llm):
    (prompt,) = build_prompts(["a\nText: b\n\nInput: c"], PAIRS, GenerateConfig(exemplars=0), 0)
    assert [line.split(":")[0] for line in prompt.splitlines()[2:]] == ["Input", "Text"]
    assert 0 not in llm.checkpoint.tokenizer.encode("a</s>b").ids


@given(st.lists(st.sampled_from(["", "a", "b", "c", "d"]), min_size=1, max_size=12), st.integers(1, 5))
def test_sampling_stops_at_the_draw_that_fills_the_list(texts, distinct):
    request = Request("p", 0, distinct, len(texts))
    ((_, replies),) = Scripted(texts.__getitem__).sample([request])
    full = [n for n in range(1, len(texts) + 1) if len(set(texts[:n]) - {""}) >= distinct]
    assert len(replies) == len(request.needed(replies)) == min(full, default=len(texts))


@pytest.mark.usefixtures("cold_cache")
def test_the_cache_gives_the_same_distinct_draws_again_and_a_longer_list_pays_only_for_the_rest():
    model, rows = Scripted("text {}".format), [Row(source="s")]
    first = generate(rows, model, PAIRS, GenerateConfig(candidates=8), 0)
    assert len(set(first[0].texts)) == model.draws == 8
    assert generate(rows, model, PAIRS, GenerateConfig(candidates=8), 0) == first
    generate(rows, model, PAIRS, GenerateConfig(candidates=10), 0)
    assert model.draws == 10


@pytest.mark.usefixtures("cold_cache")
def test_a_model_that_always_says_the_same_is_given_up_on():
    (row,) = generate([Row(source="s")], Scripted(lambda _: "same"), PAIRS, GenerateConfig(candidates=8), 0)
    assert [(c.text, c.count, c.logprob) for c in row.candidates] == [("same", 16, 0)]


@pytest.mark.usefixtures("cold_cache")
def test_an_interrupted_generation_repeats_no_finished_list():
    rows, config = [Row(source=f"s{n}") for n in range(10)], GenerateConfig(candidates=2)
    with pytest.raises(KeyboardInterrupt):
        generate(rows, Scripted("text {}".format, fail_after=7), PAIRS, config, 0)
    model = Scripted("text {}".format)
    assert all(len(row.candidates) == 2 for row in generate(rows, model, PAIRS, config, 0))
    assert model.draws == 3 * 2


def test_a_draw_depends_on_neither_its_batch_nor_the_other_draws(llm):
    # More prompts than lanes, with common prefixes, and long enough that the cache widens.
    requests = [Request("abc " * (n * 3) + "de"[n % 2] * (n + 1), n, 5, 12) for n in range(40)]
    together = dict(llm.sample(requests))
    for index in (0, 17, 39):
        ((_, alone),) = llm.sample([dataclasses.replace(requests[index], distinct=12)])
        for number in requests[index].needed(together[index]):
            assert together[index][number].text == alone[number].text
            assert together[index][number].logprob == pytest.approx(alone[number].logprob, abs=1e-5)


def test_equal_draws_are_computed_once(llm_folder, monkeypatch):
    fed, step = [], Lanes.step

    def counting(self, tokens, place, *rest):
        fed.append(int((place[1] < self.lanes).sum()))
        return step(self, tokens, place, *rest)

    monkeypatch.setattr(Lanes, "step", counting)
    greedy = LocalLLM(LLMConfig(model=str(llm_folder), temperature=0, max_tokens=6), "float32")
    ((_, replies),) = greedy.sample([Request("abc", 0, 5, 12)])
    assert len(replies) == 12
    assert len(set(replies.values())) == 1
    assert sum(fed) <= 6


def test_a_reply_that_is_cut_off_is_no_candidate(llm_folder):
    brief = LocalLLM(LLMConfig(model=str(llm_folder), temperature=1.0, max_tokens=2), "float32")
    ((_, replies),) = cached_sample(brief, [Request("abc", 0, 12, 12)])
    assert {len(reply.text) for reply in replies} <= {0, 1}  # the second token had to be the stop


def test_a_prompt_past_the_context_is_refused(llm):
    with pytest.raises(UserError, match=r"generate\.exemplars"):
        list(llm.sample([Request("a" * 2040, 0, 1, 1)]))


def test_tokens_are_drawn_in_proportion_and_never_without_weight():
    weights = np.zeros((1, 1000), np.float32)
    weights[0, [3, 255, 256, 998]] = 1, 2, 3, 4
    uniforms = np.append((np.arange(1000) + 0.5) / 1000, [0, np.nextafter(np.float32(1), 0)]).astype(np.float32)
    drawn = jax.jit(inverse_cdf)(weights, uniforms[None])[0].tolist()
    assert Counter(drawn) == {3: 101, 255: 200, 256: 300, 998: 401}
