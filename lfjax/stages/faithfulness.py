"""Train the reranker on minimal pairs, real samples and people's labels; and then calibrate it on dev."""

import functools
import logging
from collections.abc import Sequence

import numpy as np

from lfjax import hosts
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.errors import UserError
from lfjax.faithful.calibration import Calibration, alarm_level, fit_line, has_evidence
from lfjax.faithful.cases import Case
from lfjax.faithful.curriculum import Curriculum, right_pairs, sizes
from lfjax.faithful.model import load_faithful, save_faithful
from lfjax.faithful.samples import labelled_list
from lfjax.faithful.train import CASES_A_LIST, train_faithful
from lfjax.models.bert import BertConfig
from lfjax.rerank.training_lists import merge_repeats
from lfjax.run.folder import RunFolder
from lfjax.run.language import require_readable
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.stages.reranker import count_cuts, finish

log = logging.getLogger(__name__)

_DEV_LISTS, _CALIBRATION_LISTS, _CASES_TO_CALIBRATE = 64, 300, 3000
_FEWEST_LABELS = 40


def plan(work: Workspace) -> Plan:
    require_readable(work.encoder, work.data)
    if not ((pairs := right_pairs(_own_rows(work))) and right_pairs(work.data.splits["dev"])):
        raise UserError(
            "To learn faithfulness, the training rows and the dev rows each need a reference, or a candidate that is "
            "marked as right. To learn your ratings instead, give --config.reranker.learns=quality."
        )
    labelled, encoder = len(_labelled(work, "train")), BertConfig.of(work.encoder)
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
    config, folder, curriculum = work.config, work.folder, _curriculum(work)
    sampled, dev_sampled = _sampled(work, "train"), _sampled(work, "dev")
    epochs = curriculum.epochs(sampled, _labelled(work, "train"))
    dev = curriculum.held_out(right_pairs(work.data.splits["dev"]), _DEV_LISTS)
    dev += [labelled_list(row, config.data.language) for row in _labelled(work, "dev")[:_DEV_LISTS]]
    dev += curriculum.sampled_lists(dev_sampled[: _DEV_LISTS // 4])
    model, history = train_faithful(work.encoder, epochs, dev, config, folder.checkpoints)
    hosts.on_first(lambda: save_faithful(model, work.encoder, folder.reranker))
    finish(folder, history, count_cuts(work, sampled + dev_sampled))


def calibrate(work: Workspace) -> None:
    """On people's labels if dev has enough, and else on minimal pairs, as if half of all texts were wrong."""
    config, curriculum, base = work.config, _curriculum(work), _base_calibration(work)
    marked = [case for row in _labelled(work, "dev") for case in labelled_list(row, config.data.language)]
    line = _line(work, marked, balanced=False) if len(marked) >= _FEWEST_LABELS else None
    # The base run's correction stands in for labels.
    scale, shift = base.adjustment if base and not line else (1.0, 0.0)
    if not line:
        lists = curriculum.held_out(right_pairs(work.data.splits["dev"]), _CALIBRATION_LISTS)
        line = _line(work, [case for cases in lists for case in cases[:CASES_A_LIST]], balanced=True)
    if base and not line:
        line = base.slope, base.intercept, base.alarm
    if not line:
        log.warning(
            "Dev gives no evidence that the reranker tells right texts from wrong ones, so outputs get no confidence. "
            "More pairs may help, or a run to start from with --config.base."
        )
        return
    asked = config.faithfulness
    adjustment = asked.scale or scale, shift if asked.shift is None else asked.shift
    languages = tuple(sorted({*curriculum.languages, *(base.languages if base else ())}))
    calibration = Calibration(*line, languages, curriculum.trusts_exact, adjustment)
    work.folder.write_fitted(work.folder.calibration, calibration)


def _line(work: Workspace, cases: Sequence[Case], *, balanced: bool) -> tuple[float, float, float] | None:
    """The slope, the intercept and the alarm's level, if these cases are evidence."""
    cases = cases[:_CASES_TO_CALIBRATE]
    verdicts = work.models.judge.of_forms([(case.form, case.text, case.context) for case in cases])
    log_odds, faithful = np.array([v.log_odds for v in verdicts]), np.array([c.faithful for c in cases], bool)
    if not has_evidence(log_odds, faithful):
        return None
    return *fit_line(log_odds, faithful, balanced=balanced), alarm_level(log_odds, faithful)


def _base_calibration(work: Workspace) -> Calibration | None:
    base = RunFolder(work.config.base) if work.config.base else None
    return base.read_fitted(base.calibration, Calibration) if base and base.calibration.exists() else None


def _curriculum(work: Workspace) -> Curriculum:
    return Curriculum(right_pairs(_own_rows(work)), right_pairs(work.base_pairs), work.exemplars, work.config)


def _own_rows(work: Workspace) -> list[Row]:
    return [*work.data.pairs, *_labelled(work, "train")]


def _labelled(work: Workspace, split: str) -> list[Row]:
    return [row for row in work.data.splits[split] if row.is_labelled]


def _sampled(work: Workspace, split: str) -> list[Row]:
    """The lists that metrics or ratings gave a quality."""
    marked = {(row.source, *row.texts) for row in _labelled(work, split)}
    rows = [row for row in merge_repeats(work.folder.read_lists(split)) if (row.source, *row.texts) not in marked]
    return rows + (list(read_rows(work.folder.rewrites(split))) if work.config.edits else [])
