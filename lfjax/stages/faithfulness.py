"""Train the reranker on minimal pairs, real samples and people's labels."""

import functools

from lfjax import hosts
from lfjax.data.labels import with_approved
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.errors import UserError
from lfjax.faithful.cases import Pair
from lfjax.faithful.curriculum import Curriculum, right_pairs, sizes
from lfjax.faithful.model import load_faithful, save_faithful
from lfjax.faithful.samples import labelled_list
from lfjax.faithful.train import CASES_A_LIST, train_faithful
from lfjax.models.bert import BertConfig
from lfjax.rerank.training_lists import merge_repeats
from lfjax.run.language import require_readable
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.stages.reranker import count_cuts, finish

_DEV_LISTS = 64


def plan(work: Workspace) -> Plan:
    require_readable(work.encoder, work.data)
    if not ((pairs := _training_pairs(work)) and dev_pairs(work)):
        raise UserError(
            "To learn faithfulness, the training rows and the dev rows each need a reference, or a candidate that is "
            "marked as right. To learn your ratings instead, give --config.reranker.learns=quality."
        )
    labelled, encoder = len(work.data.labelled("train")), BertConfig.of(work.encoder)
    epochs, counts = sizes(len(pairs), len(work.base_pairs), work.count_sources("train"), labelled, work.config)
    list_tokens = CASES_A_LIST * (work.sizes.source_tokens + work.sizes.text_tokens)
    passes = epochs * (3 * sum(counts) + _DEV_LISTS) + 2 * len(work.data.rows)
    return Plan(
        [f"Train {work.encoder.name} on minimal pairs: up to {epochs} epochs of {sum(counts):,} lists."],
        2 * encoder.layers * encoder.layer_parameters * list_tokens * passes,
    )


def check(work: Workspace) -> None:
    work.encoder.verify(functools.partial(load_faithful, seed=work.config.seed))


def build(work: Workspace) -> None:
    config, folder, curriculum = work.config, work.folder, curriculum_of(work)
    sampled, dev_sampled = _sampled(work, "train"), _sampled(work, "dev")
    epochs = curriculum.epochs(sampled, work.data.labelled("train"))
    dev = curriculum.held_out(dev_pairs(work), _DEV_LISTS)
    dev += [labelled_list(row, config.data.language) for row in work.data.labelled("dev")[:_DEV_LISTS]]
    dev += curriculum.sampled_lists(dev_sampled[: _DEV_LISTS // 4])
    model, history = train_faithful(work.encoder, epochs, dev, config, folder.checkpoints)
    hosts.on_first(lambda: save_faithful(model, work.encoder, folder.reranker))
    finish(folder, history, count_cuts(work, sampled + dev_sampled))


def curriculum_of(work: Workspace) -> Curriculum:
    return Curriculum(_training_pairs(work), right_pairs(work.base_pairs), work.exemplars, work.config)


def dev_pairs(work: Workspace) -> list[Pair]:
    return right_pairs([*work.data.splits["dev"], *with_approved(work.data.labelled("dev"))])


def _training_pairs(work: Workspace) -> list[Pair]:
    return right_pairs([*work.data.pairs, *with_approved(work.data.labelled("train"))])


def _sampled(work: Workspace, split: str) -> list[Row]:
    """The lists that metrics or ratings gave a quality."""
    marked = {(row.source, *row.texts) for row in work.data.labelled(split)}
    rows = [row for row in merge_repeats(work.folder.read_lists(split)) if (row.source, *row.texts) not in marked]
    return rows + (list(read_rows(work.folder.rewrites(split))) if work.config.edits else [])
