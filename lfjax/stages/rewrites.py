"""Have the interpreter rewrite each training and dev draft once, for the reranker and the programmer to learn from."""

from lfjax.data.files import write_rows
from lfjax.data.rows import Candidate, Row
from lfjax.llm.api.addresses import address_of
from lfjax.llm.api.ledger import Usage, describe
from lfjax.llm.backends import open_role
from lfjax.refine.actions import closest
from lfjax.refine.drafts import drafts_of
from lfjax.refine.interpreter import Interpreter
from lfjax.refine.methods import verify_interpreter
from lfjax.refine.rounds import Draft, failure_of
from lfjax.run.failures import tolerate_failed_edits
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.stages import labelling
from lfjax.stages.estimates import token_flops


def plan(work: Workspace) -> Plan:
    """It covers the interpreter's later calls too."""
    config, sizes, ledger = work.config, work.sizes, work.models.ledger
    settings, calls, most = config.llms()["interpreter"], _calls(work, 1), _calls(work, config.refine.rounds)
    if not most:
        return Plan([], 0)
    prompt = (config.interpreter.exemplars + 1) * (sizes.source_tokens + 3 * sizes.text_tokens + 16)
    where = f" at {address_of(settings)}" if settings.is_api else ""
    usage = Usage(round(calls * prompt), round(calls * sizes.text_tokens))
    least = {"requests": calls, **usage._asdict(), "cost": ledger.cost("interpreter", usage)}
    return Plan(
        [f"Edit with {settings.model}{where}: about {describe(least)} in one round; at most {most:,} requests."],
        token_flops(open_role("interpreter", config, ledger)) * prompt * calls,
    )


def check(work: Workspace) -> None:
    verify_interpreter(open_role("interpreter", work.config, work.models.ledger), work.config)
    labelling.check(work)


def build(work: Workspace) -> None:
    train, dev = (drafts_of(work.folder.read_lists(split)) for split in ("train", "dev"))
    rewrites = [""] * (len(train) + len(dev))
    if _prompts(work):
        llm = open_role("interpreter", work.config, work.models.ledger)
        rewrites = Interpreter(llm, train, work.config).practice([*train, *dev])
    tolerate_failed_edits(list(map(failure_of, rewrites)))
    lists = list(map(_as_list, [*train, *dev], rewrites))
    write_rows(work.folder.rewrites("train"), labelling.label(work, lists[: len(train)], training=True))
    write_rows(work.folder.rewrites("dev"), labelling.label(work, lists[len(train) :], training=False))


def _as_list(draft: Draft, rewrite: str) -> Row:
    candidates = [Candidate(text=draft.text, origin="draft")]
    if rewrite and rewrite != draft.text:
        candidates.append(Candidate(text=rewrite, origin="interpreter"))
    candidates.append(Candidate(text=closest(draft.text, draft.references), origin="reference"))
    row = Row(source=draft.source, references=list(draft.references), candidates=candidates)
    if reason := failure_of(rewrite):
        row.failure = reason
    return row


def _calls(work: Workspace, rounds: int) -> int:
    """If every row goes on for this many rounds."""
    calls = {"prog_refine_zero_shot": rounds, "prog_refine_oracle": 1, "rewrite": 1, "self_refine": 2 * min(rounds, 5)}
    train, dev, *tests = work.data.splits.values()
    test_rows = sum(map(len, tests))
    baselines = test_rows * sum(calls.get(name, 0) for name in work.config.evaluate.baselines)
    return baselines + (len(train) + len(dev) * (1 + 2 * rounds) + test_rows * 3 * rounds if _prompts(work) else 0)


def _prompts(work: Workspace) -> bool:
    return "prompt" in work.config.interpreter_ways
