"""Fit the chance of being faithful on dev, or find that dev gives no evidence for one."""

import dataclasses
import logging

import numpy as np

from lfjax.data.files import write_json
from lfjax.faithful.calibration import Calibration, alarm_level, fit_line, tells_apart
from lfjax.faithful.cases import Case
from lfjax.faithful.samples import labelled_list
from lfjax.faithful.train import CASES_A_LIST
from lfjax.run.workspace import Workspace
from lfjax.stages.faithfulness import curriculum_of, dev_pairs

log = logging.getLogger(__name__)

_LISTS, _MOST_CASES = 300, 3000
_FEWEST_LABELS, _FEWEST_OF_A_KIND = 40, 5


def pending(work: Workspace) -> bool:
    return not (work.folder.calibration.exists() or work.folder.no_evidence.exists())


def build(work: Workspace) -> None:
    if calibration := _fitted(work):
        work.folder.write_fitted(work.folder.calibration, calibration)
        return
    log.warning(
        "Dev gives no evidence that the reranker tells right texts from wrong ones, so outputs get no confidence. "
        "More pairs may help, or a run to start from with --config.base."
    )
    write_json(work.folder.no_evidence, {})


def _fitted(work: Workspace) -> Calibration | None:
    """On people's labels if dev has enough, and else on minimal pairs, as if half of all texts were wrong.

    Only too few cases are a reason to look further. A model that fails on enough of them has failed.
    """
    curriculum, base = curriculum_of(work), _base_calibration(work)
    cases = [case for row in work.data.labelled("dev") for case in labelled_list(row, work.config.data.language)]
    by_people = len(cases) >= _FEWEST_LABELS and _has_both_kinds(cases)
    if not by_people:
        cases = [case for some in curriculum.held_out(dev_pairs(work), _LISTS) for case in some[:CASES_A_LIST]]
    base_applies = base and curriculum.languages <= set(base.languages)
    if not _has_both_kinds(cases := cases[:_MOST_CASES]):
        return dataclasses.replace(base, trusts_exact=curriculum.trusts_exact) if base and base_applies else None

    verdicts = work.models.judge.of_forms([(case.form, case.text, case.context) for case in cases])
    log_odds, faithful = np.array([v.log_odds for v in verdicts]), np.array([c.faithful for c in cases], bool)
    if not tells_apart(log_odds, faithful):
        return None
    return Calibration(
        *fit_line(log_odds, faithful, balanced=not by_people),
        alarm_level(log_odds, faithful),
        tuple(sorted({*curriculum.languages, *(base.languages if base else ())})),
        curriculum.trusts_exact,
        # The base run's correction stands in for labels.
        base.adjustment if base and base_applies and not by_people else (1.0, 0.0),
    )


def _has_both_kinds(cases: list[Case]) -> bool:
    right = sum(bool(case.faithful) for case in cases)
    return min(right, len(cases) - right) >= _FEWEST_OF_A_KIND


def _base_calibration(work: Workspace) -> Calibration | None:
    base = work.base
    return base.read_calibration(base.read_config().faithfulness) if base else None
