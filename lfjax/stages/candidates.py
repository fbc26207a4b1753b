"""Generate and label every split's lists, and later try again for the rows that failed."""

import logging

from lfjax import hosts
from lfjax.config import Config
from lfjax.data.files import write_rows
from lfjax.data.rows import LITERAL, Row
from lfjax.data.splits import require_enough
from lfjax.errors import UserError
from lfjax.generate.candidates import rows_to_generate, single_draw
from lfjax.generate.pool import open_pool
from lfjax.llm.backends import open_llm
from lfjax.run.failures import MOST_FAILED_SHARE
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.stages import labelling
from lfjax.stages.estimates import metric_flops, spending, token_flops

log = logging.getLogger(__name__)

Splits = dict[str, list[Row]]

# Rows that fail a second time are refused for what they say, and must not stop every resume.
_MOST_FAILED_AGAIN = 0.5


def plan(work: Workspace) -> Plan:
    config, splits, (source_tokens, text_tokens, candidates) = work.config, work.data.splits, work.sizes
    if config.edits and not all(any(row.references for row in rows) for rows in splits.values()):
        raise UserError("A programmer needs references in every split: it learns from them, and is judged by them.")
    require_enough(work.data, config.data)
    flops = metric_flops(work, labelling.label_names(work), len(work.data.rows))
    if (lists := len(rows_to_generate(work.data.rows))) and config.generate.generators == (LITERAL,):
        raise UserError("generate.generators: training needs llm or finetuned. `predict` can do with literal alone.")
    if not lists or "llm" not in config.generate.generators:
        return Plan([], flops)
    has_rivals = "finetuned" in config.generate.generators or config.generate.more_llms
    if not (config.edits or has_rivals or any(row.candidates for row in splits["dev"])):
        _require_variety(config)
    lines, prompt = [], (config.generate.exemplars + 1) * (source_tokens + text_tokens + 6)
    for origin, settings in config.pool_llms().items():
        llm = open_llm(settings, config.precision, work.models.ledger, origin)
        lines.append(f"Generate {lists:,} lists of up to {config.generate.candidates} with {settings.model}.")
        lines += spending(work, llm, origin)
        flops += token_flops(llm) * (prompt + candidates * text_tokens) * lists
    if work.models.ledger.totals()["requests"]:
        lines.append(f"This run has spent: {work.models.ledger.summary()}.")
    return Plan(lines, flops)


def check(work: Workspace) -> None:
    if rows_to_generate(work.data.rows):
        for step in open_pool(work.config, work.resources).steps:
            step.generator.verify()
    labelling.check(work)


def build(work: Workspace) -> None:
    splits = _generate(work, work.data.splits)
    repeated = hosts.on_first(work.folder.failed.exists)
    _record_failures(work, splits)
    _require_few_failures(work, splits, _MOST_FAILED_AGAIN if repeated else MOST_FAILED_SHARE)
    if any(row.failure for rows in splits.values() for row in rows):
        log.warning("%s Training goes on without them.", _failures(work, splits))
    _write_pairs(work)
    _label_and_write(work, splits)


def has_rows_to_retry(work: Workspace) -> bool:
    """Trying again can mend an API's failures. A model in process would only say the same again."""
    written = all(work.folder.candidates(split).exists() for split in work.given.splits)
    return work.config.generates_by_api and written and work.folder.failed.exists()


def retry(work: Workspace) -> None:
    """The models stay as they were trained, but an outage must not leave a test row empty for good."""
    stored = {split: work.folder.read_lists(split) for split in work.given.splits}
    failed = {split: [row.with_candidates([]) for row in rows if _to_redo(row)] for split, rows in stored.items()}
    redone = {split: iter(rows) for split, rows in _generate(work, failed).items()}
    splits = {split: [next(redone[split]) if _to_redo(row) else row for row in rows] for split, rows in stored.items()}
    _label_and_write(work, splits)
    _record_failures(work, splits)


def _to_redo(row: Row) -> bool:
    """A user's own candidates are never replaced."""
    return bool(row.failure) and all(candidate.origin not in (None, "given") for candidate in row.candidates)


def _generate(work: Workspace, splits: Splits) -> Splits:
    """All splits at once, so that the last lists of one do not leave the LLM idle."""
    config, ledger, given = work.config, work.models.ledger, [row for rows in splits.values() for row in rows]
    pool = open_pool(config, work.resources)
    rows = pool.fill(given)
    if config.edits:
        first_llm = {"generate.generators": ("llm",), "generate.more_llms": (), "generate.prices": ()}
        single = single_draw(config).override(first_llm)
        drafted = rows if single == config else open_pool(single, work.resources).fill(given)
        rows = list(map(_with_initial, rows, drafted))
    if config.generates_by_api and ledger.totals()["requests"]:
        log.info("Spent: %s.", ledger.summary())
    remaining = iter(rows)
    filled = {split: [next(remaining) for _ in some] for split, some in splits.items()}
    return filled | {split: list(map(_without_rendering, splits[split], filled[split])) for split in ("train", "dev")}


def _without_rendering(given: Row, filled: Row) -> Row:
    """No selector ever picks a literal rendering, so there is nothing to learn from one."""
    kept = [candidate for candidate in filled.candidates if given.candidates or candidate.origin != LITERAL]
    return filled.with_candidates(kept)


def _with_initial(row: Row, drafted: Row) -> Row:
    """The baseline is the greedy or the first given draft. Where that failed, no sample may stand in for it."""
    row = row.model_copy(update={"initial": next(filter(str.strip, drafted.texts), "")})
    if drafted.failure:
        row.failure = drafted.failure
    return row


def _label_and_write(work: Workspace, splits: Splits) -> None:
    labelled = {split: labelling.label(work, rows, training=split == "train") for split, rows in splits.items()}
    for split, rows in labelled.items():
        write_rows(work.folder.candidates(split), rows)


def _write_pairs(work: Workspace) -> None:
    if pairs := [*work.data.pairs, *work.base_pairs]:
        write_rows(work.folder.exemplars, pairs)
    # A public set's test pairs stay out of reach, so that `predict` can be measured on them.
    if not work.config.data.dataset and (held_out := work.given.held_out):
        write_rows(work.folder.held_out, held_out)
    if seen := work.seen_by_base:
        log.warning("The base run was trained on %d of the dev and test sources, whose scores will flatter.", len(seen))
        write_rows(work.folder.seen_by_base, seen)


def _record_failures(work: Workspace, splits: Splits) -> None:
    path = work.folder.failed
    failed = [row.model_copy(update={"split": split}) for split, rows in splits.items() for row in rows if row.failure]
    if failed:
        write_rows(path, failed)
    else:
        hosts.on_first(lambda: path.unlink(missing_ok=True))


def _require_few_failures(work: Workspace, splits: Splits, share: float) -> None:
    learnt_from = [*splits["train"], *splits["dev"]]
    failed = sum(bool(row.failure) for row in learnt_from)
    outage = work.config.generates_by_api and failed > max(1, share * len(learnt_from))
    if outage or not all(any(row.candidates for row in rows) for rows in splits.values()):
        raise UserError(
            f"{_failures(work, splits)} That is too many to leave out at once. Every reply is saved: the same command "
            "repeats only the calls that failed, and then goes on without a few that fail again. For unusable replies "
            "raise generate.max_draws; another llm.max_tokens would repeat every call."
        )


def _failures(work: Workspace, splits: Splits) -> str:
    reasons = {split: [row.failure for row in rows if row.failure] for split, rows in splits.items()}
    counts = ", ".join(f"{len(some):,} {split}" for split, some in reasons.items() if some)
    first = next(reason for some in reasons.values() for reason in some)
    return f"Rows that failed: {counts}, listed in {work.folder.failed}. The first: {first}."


def _require_variety(config: Config) -> None:
    settings = config.generate
    one_text = settings.prompt != "numbered" and (settings.max_draws == 1 or config.llm.temperature == 0)
    if settings.candidates == 1 or one_text:
        raise UserError(
            "Lists of one candidate leave nothing to rank. generate.candidates and generate.max_draws must be above 1, "
            "and llm.temperature above 0. To edit single drafts, name a programmer.model."
        )
