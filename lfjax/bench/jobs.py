"""What is timed. Each job goes through the code that a run does, on ids in place of a real tokenizer's."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from lfjax.bench import models
from lfjax.config import Layout
from lfjax.decoding.llama_slots import LlamaSlots
from lfjax.decoding.loop import decode
from lfjax.decoding.searches import Job
from lfjax.decoding.seq2seq_slots import Seq2SeqSlots
from lfjax.devices import on_accelerator, replicate
from lfjax.models.packed import Group
from lfjax.models.teacher_forcing import TeacherForcing
from lfjax.rerank.features import Resident, computed_in_place
from lfjax.rerank.layouts import Layouts
from lfjax.rerank.lists import Catalogue, Lists, lists_loss
from lfjax.rerank.scoring import GroupScorer
from lfjax.seq2seq.examples import PackedPairs, pairs_loss
from lfjax.training.steps import Examples, Loss, epoch_order, example_devices, launch_arguments, make_steps


class Workload(NamedTuple):
    call: Callable[[], object]
    """It returns once the devices have finished."""
    rows: int
    tokens: int
    flops: float
    """Of the products that the real tokens need."""
    steps: int | None = None


def frozen_pass(size: str, dtype: np.dtype) -> Workload:
    model, lists = models.reranker(size), _amount(size, 24, 4096)
    groups, catalogue = _lists(lists, 32)
    encoder, tokens = model.lower(1, dtype), int(catalogue.group_tokens.sum())
    flops, shards = model.flops(tokens, 0, tokens / len(groups)), catalogue.shards()
    return Workload(lambda: computed_in_place(encoder, groups, shards).block_until_ready(), lists, tokens, flops)


def reranker_training(size: str, dtype: np.dtype, per_step: int) -> Workload:
    """The last layer and the head, on frozen states that are on the devices."""
    model, lists = models.reranker(size).upper(1), _amount(size, 64, 8192 if per_step > 1 else 512)
    _, catalogue = _lists(lists, per_step)
    shards, width = catalogue.shards(), model.width
    states = np.random.default_rng(0).normal(size=(catalogue.group_tokens.max(), width)).astype(dtype)
    table = shards.fill(((group, states[: catalogue.group_tokens[group]]) for group in shards.own), width, dtype)
    examples = Lists(Resident(table, shards), catalogue, range(lists), model, per_step)
    return training(model, functools.partial(lists_loss, margin=0.5, rate=0.1), examples, per_step)


def scoring(size: str, dtype: np.dtype, layout: Layout) -> Workload:
    model, texts = models.reranker(size), models.text_lists(_amount(size, 8 if layout == "joint" else 24, 4096))
    scorer, layouts = GroupScorer(model, dtype), Layouts(models.tokenizer(), layout, 512)
    lengths = [len(group.tokens) for groups in layouts.chunks(texts) for group in groups]
    flops = model.flops(sum(lengths), 8 * len(texts), float(np.mean(lengths)))
    return Workload(lambda: scorer(layouts.chunks(texts)), len(texts), sum(lengths), flops)


def t5_training(size: str, dtype: np.dtype) -> Workload:
    """As a parser, from questions to queries."""
    model, count, per_step = models.t5(size), _amount(size, 32, 4096), _amount(size, 8, 128)
    pairs = list(zip(models.sequences(count, models.TEXT, 0), models.sequences(count, models.SOURCE, 0), strict=True))
    loss = functools.partial(pairs_loss, rate=0.1, dtype=dtype)
    return training(model, loss, PackedPairs(pairs, model.config, per_step), per_step)


def t5_decoding(size: str, dtype: np.dtype) -> Workload:
    t5 = TeacherForcing(models.t5(size), dtype)
    jobs = _jobs(models.sequences(_amount(size, 64, 2048), models.SOURCE, 0), 1)
    read, written = sum(len(job.prompt) for job in jobs), sum(job.max_tokens for job in jobs)
    flops = 2.0 * np.dot((read, written), t5.model.config.token_parameters)
    slots = functools.partial(Seq2SeqSlots, t5, branches=1)
    return Workload(lambda: list(decode(slots, jobs, None)), len(jobs), written, flops)


def generation(size: str, dtype: np.dtype) -> Workload:
    """Lists of 8 from 2-shot prompts. Random draws share no tokens, as real ones often do."""
    model = models.llm(size, dtype)
    jobs = _jobs(models.sequences(_amount(size, 4, 256), (250, 40), 0), 8)
    written = 8 * sum(job.max_tokens for job in jobs)
    flops = 2.0 * model.config.parameters * (written + sum(len(job.prompt) for job in jobs))
    slots = functools.partial(LlamaSlots, model, branches=8)
    return Workload(lambda: list(decode(slots, jobs, 1.0)), len(jobs), written, flops)


def training(model: Any, loss: Loss, examples: Examples, per_step: int) -> Workload:
    """One epoch."""
    (leaves, structure), optimizer = jax.tree.flatten(model), optax.adam(1e-4)
    run_steps = make_steps(loss, structure, optimizer)
    state, order = replicate((leaves, optimizer.init(leaves))), epoch_order(len(examples), per_step, 0, 0)

    def epoch() -> None:
        nonlocal state
        arranged = examples.arrange(order, 0)
        for start in range(0, len(order), examples.steps_per_call):
            arguments = launch_arguments(examples, arranged[start : start + examples.steps_per_call])
            state, *_ = run_steps(state, np.zeros(2, np.int32), *arguments)
        jax.block_until_ready(state)

    return Workload(epoch, len(examples), examples.tokens, examples.flops, len(order))


JOBS: dict[str, Callable[[str, np.dtype], Workload]] = {
    "frozen_pass": frozen_pass,
    "reranker_training": functools.partial(reranker_training, per_step=32),
    "reranker_training_one_list": functools.partial(reranker_training, per_step=1),
    "scoring_joint": functools.partial(scoring, layout="joint"),
    "scoring_shared": functools.partial(scoring, layout="shared"),
    "t5_training": t5_training,
    "t5_decoding": t5_decoding,
    "generation": generation,
}


def _amount(size: str, on_cpu: int, accelerated: int) -> int:
    return accelerated if on_accelerator() and size != "tiny" else on_cpu


def _lists(count: int, per_step: int) -> tuple[list[Group], Catalogue]:
    laid_out = Layouts(models.tokenizer(), "joint", 512).groups(models.text_lists(count))
    quality = np.random.default_rng(0).normal(size=8 * count).tolist()
    groups = [group for some in laid_out for group in some]
    return groups, Catalogue.of(laid_out, quality, example_devices(count, per_step))


def _jobs(prompts: list[list[int]], draws: int) -> list[Job]:
    """Random weights would never stop, so each output is given a real length."""
    outputs = zip(prompts, models.sequences(len(prompts), models.TEXT, 1), strict=True)
    return [Job(prompt, range(draws), len(output), lambda _: False) for prompt, output in outputs]
