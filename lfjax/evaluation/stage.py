"""The last stage: assess each test set, and write the predictions, the results and the report."""

from lfjax.data.files import publish, read_json, write_json, write_rows, write_text
from lfjax.data.rows import Row
from lfjax.evaluation.assessment import Assessment, assess, reported_metrics
from lfjax.evaluation.results import FAITHFUL, Results
from lfjax.evaluation.table import results_table
from lfjax.forms import read
from lfjax.generate.judge import judge_requests
from lfjax.llm.api.addresses import address_of
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_role
from lfjax.refine.methods import verify_interpreter
from lfjax.run.folder import RunFolder
from lfjax.run.models import RunModels
from lfjax.run.stage import Plan, Stage
from lfjax.run.workspace import Workspace
from lfjax.stages.estimates import metric_flops


def evaluate_run(models: RunModels) -> Assessment:
    """The main test set's assessment, whose results hold those of the further ones."""
    folder, config = models.folder, models.config
    main = assess(models, folder.read_lists("test"))
    further = {
        split.removeprefix("test-"): assess(models, folder.read_lists(split)) for split in config.data.further_tests
    }
    write_rows(folder.predictions, main.rows)
    for name, found in further.items():
        write_rows(folder.predictions.with_stem(f"predictions-{name}"), found.rows)
        main.results.setdefault("tests", {})[name] = found.results
    main.results["costs"] = Ledger(config, folder.usage).totals()  # read anew, for the other hosts' calls
    write_json(folder.results, main.results)
    publish(folder.report, lambda: write_text(folder.report, [_report(folder, main, config.data.language)]))
    return main


def failed_in_tests(results: Results) -> int:
    return sum(test["rows"]["failed"] for test in [results, *results.get("tests", {}).values()])


def _plan(work: Workspace) -> Plan:
    config, test, lines = work.config, work.data.splits["test"], []
    if config.judge.wanted:
        judge = config.llms()["judge"]
        where = f" at {address_of(judge)}" if judge.is_api else ""
        lines.append(f"Ask {judge.model}{where} to pick from the test lists: up to {len(test):,} more requests.")
    names = reported_metrics(config, test)
    unmeasured = [name for name in names if name not in config.quality.metrics]
    return Plan([*lines, f"Evaluate by {', '.join(names) or 'quality'}."], metric_flops(work, unmeasured, len(test)))


def _check(work: Workspace) -> None:
    config, models = work.config, work.models
    for metric in models.pretrained_metrics(reported_metrics(config, work.data.rows)):
        metric.verify()
    if config.judge.wanted:
        next(judge_requests([Row.model_validate({"source": "s", "candidates": ["a", "b"]})], work.exemplars, config))
        open_role("judge", config, models.ledger).verify()
    if config.edits:
        verify_interpreter(open_role("interpreter", config, models.ledger), config)


def _report(folder: RunFolder, assessment: Assessment, language: str | None) -> str:
    from lfjax.report.page import Output, render

    rows, picked, results = assessment
    metrics = results["methods"]["final"]
    metric = "chrf" if "chrf" in metrics else next(name for name in metrics if name != FAITHFUL)
    scores = zip(picked[metric].places, picked[metric].columns()["final"], strict=True)
    tables = {name: results_table(found) for name, found in ({"test": results} | results.get("tests", {})).items()}
    trained = sorted(folder.path.glob("*/training.json"))
    histories = {path.parent.name: read_json(path)["history"] for path in trained}
    outputs = [Output(rows[place], score, read(rows[place].source, language).plain) for place, score in scores]
    return render(folder.path.resolve().name, results, tables, metric, outputs, histories)


EVALUATION = Stage(
    "evaluation",
    reads=(),
    writes=(),
    pending=lambda work: True,
    plan=_plan,
    check=_check,
    build=lambda work: evaluate_run(work.models),
)
"""It starts afresh each time, so it binds no setting."""
