"""The command line. Heavy modules are imported by the command that needs them."""

import argparse
import gc
import importlib
import json
import logging
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from lfjax import hosts, row_commands, runtime
from lfjax.cache import cache_folder
from lfjax.config import METRICS, Config
from lfjax.config_files import default_workdir, load_config, parse_overrides, print_fields, split_commas
from lfjax.errors import Terminated, UserError
from lfjax.studies.arguments import SEVERAL_CONFIGS, add_studies

log = logging.getLogger("lfjax")


def script() -> int:
    """`main` as a whole process. Looking for garbage among its imports, and again at exit, would take a second."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    own, overrides = _split_overrides(sys.argv[1:] if argv is None else argv)
    parser = _parser()
    arguments = parser.parse_args(own)
    handler = logging.StreamHandler()
    # On a terminal, wipe any progress bar from the line first.
    handler.setFormatter(logging.Formatter("\r\x1b[K%(message)s" if sys.stderr.isatty() else "%(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    status = _run(arguments, overrides)
    if status and hosts.joined_as() is not None:
        hosts.leave(status)
    return status


def _run(arguments: argparse.Namespace, overrides: list[str]) -> int:
    try:
        if arguments.help:
            arguments.parser.print_help()
            print_fields(load_config(arguments.config) if arguments.config else Config())
        changes = parse_overrides(overrides)
        runtime.configure()
        if "coordinator" in arguments:
            hosts.join(arguments.hosts, arguments.host, arguments.coordinator)
            log.setLevel(logging.WARNING if hosts.joined_as() else logging.INFO)
        arguments.run(arguments, changes)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        return 141
    except (UserError, OSError) as error:
        log.error("error: %s", error)
        return 2
    except sqlite3.DatabaseError as error:
        log.error(
            "error: the cache in %s cannot be used (%s). If the disk is full, free some space; if a file there is "
            "damaged, move it away; or set LFJAX_CACHE to another folder.",
            cache_folder(),
            error,
        )
        return 2
    except KeyboardInterrupt:
        log.error("Stopped. The same command resumes.")
        return 130
    except Terminated:
        log.error("Terminated, with a checkpoint. The same command resumes.")
        return 143
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lfjax", description="Faithful text from logical forms: generate, rank and edit."
    )
    parser.set_defaults(help=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: Callable[..., None], own_help: bool) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__, add_help=not own_help)
        command.set_defaults(run=run, parser=command)
        return command

    train = add("train", _train, True)
    train.add_argument("--dry-run", action="store_true", help="print the plan, a prompt and its price, and stop")
    for command in train, add("evaluate", _evaluate, True):
        command.add_argument("-h", "--help", action="store_true", help="show this, and every config field")
        command.add_argument("--config", help="a Python file with get_config(), or a shipped name; then perhaps :small")
        command.add_argument("--workdir", type=Path, help="the run's folder (default: runs/ and the config's name)")
        command.add_argument(
            "--hosts", metavar="N", help="how many; auto for a TPU pod (default: as Slurm or MPI says)"
        )
        command.add_argument("--host", type=int, metavar="I", help="this host's number, from 0")
        command.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    predict, score = add("predict", row_commands.predict, False), add("score", row_commands.score, False)
    predict.add_argument("workdir", metavar="RUN", nargs="?", help="a run's folder (default: nothing is trained)")
    predict.add_argument("--examples", metavar="PAIRS", help="a file of sources with their texts, to show the LLM")
    correct = add("correct", row_commands.correct, False)
    correct.add_argument("workdir", metavar="RUN", help="a run's folder")
    predict.epilog = "Overrides such as --config.llm.model=NAME and --config.data.source_column=NAME also apply."
    score.add_argument("--metrics", default="chrf", help=f"separated by commas: {', '.join(METRICS)} (default: chrf)")
    score.add_argument("--workdir", metavar="RUN", help="the run whose parser the parser metric uses")
    check = add("check", row_commands.check, False)
    check.add_argument(
        "workdir", metavar="RUN", nargs="?", help="a run's folder (default: only the checks that need no model)"
    )
    check.add_argument("--output", type=Path, help="a .jsonl, .csv or .tsv file (default: JSONL on standard output)")
    for command in predict, score, check, correct:
        command.add_argument("file", metavar="FILE", help="rows, in any format; - is JSONL on standard input")
    predict.add_argument(
        "--output", type=Path, help="a .jsonl, .csv, .tsv or .txt file (default: JSONL on standard output)"
    )
    predict.add_argument(
        "--min-confidence", type=float, default=0.0, metavar="P", help="leave out the outputs below this"
    )
    predict.add_argument(
        "--top", type=int, default=1, metavar="K", help="a row for each of the K best distinct wordings"
    )
    score.add_argument("--output", type=Path, help="the JSONL file to write (default: standard output)")
    export, bench = add("export", _export, False), add("bench", _bench, False)
    export.add_argument("workdir", metavar="RUN", help="a run's folder")
    export.add_argument("folder", metavar="FOLDER", help="where to write reranker/ and programmer/")
    bench.add_argument("--json", action="store_true", help="print JSON in place of the table")
    bench.add_argument("--jobs", type=split_commas, default=(), help="separated by commas (default: all)")
    bench.add_argument(
        "--size", choices=["tiny", "small", "base"], help="of the T5 (default: small on a CPU, else base)"
    )
    bench.add_argument("--trace", type=Path, metavar="FOLDER", help="write a profiler trace of each job there")
    bench.epilog = "--config.precision also applies. With --size tiny, every model is a toy."
    add_studies(add("study", _study, False))
    return parser


def _split_overrides(argv: Iterable[str]) -> tuple[list[str], list[str]]:
    own, overrides = [], []
    remaining = iter(argv)
    for argument in remaining:
        if argument.startswith("--config."):
            overrides.append(argument if "=" in argument else f"{argument}={next(remaining, '')}")
        else:
            own.append(argument)
    return own, overrides


def _train(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Generate candidates, train the reranker and any programmer, and evaluate. The same command resumes."""
    config = (load_config(arguments.config) if arguments.config else Config()).override(overrides)
    from lfjax.api.train import dry_run, train
    from lfjax.evaluation.stage import failed_in_tests
    from lfjax.evaluation.table import print_results
    from lfjax.run.failures import failed_in_training, require_no_failures
    from lfjax.run.folder import RunFolder

    workdir = arguments.workdir or default_workdir(arguments.config)
    if arguments.dry_run:
        print(dry_run(config, workdir))
        return
    print_results(results := train(config, workdir))
    log.info("The run is in %s. Open %s to read its outputs.", workdir, workdir / "report.html")
    require_no_failures(failed_in_training(RunFolder(workdir)) + failed_in_tests(results))


def _evaluate(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Print the results table of a trained run."""
    # A config names the run and what to report. What was fixed in training stays as it was trained.
    given = load_config(arguments.config).flat() if arguments.config else {}
    reporting = {name: value for name, value in given.items() if name.startswith(("evaluate.", "judge."))}
    from lfjax.api.evaluate import evaluate
    from lfjax.evaluation.stage import failed_in_tests
    from lfjax.evaluation.table import print_results
    from lfjax.run.failures import require_no_failures

    workdir = arguments.workdir or default_workdir(arguments.config)
    print_results(results := evaluate(workdir, reporting | overrides))
    require_no_failures(failed_in_tests(results))


def _export(arguments: argparse.Namespace, _: dict[str, Any]) -> None:
    """Write a run's reranker and programmer as Hugging Face folders."""
    from lfjax.api.export import export

    log.info("Wrote %s.", " and ".join(map(str, export(arguments.workdir, arguments.folder))))


def _bench(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Measure throughput on the devices at hand, with random weights in real shapes. It downloads nothing."""
    from lfjax.bench.run import bench, bench_table
    from lfjax.evaluation.table import print_table

    report = bench(arguments.jobs, arguments.size, Config().override(overrides).precision, arguments.trace)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        print_table(*bench_table(report), sys.stdout)


def _study(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Run one of the papers' studies, and write its table and plot. The same command resumes."""
    specs = arguments.config or arguments.default_configs
    if len(specs) > 1 and arguments.study not in SEVERAL_CONFIGS:
        raise UserError(f"The {arguments.study} study takes one --config.")
    configs = {
        default_workdir(spec).name: (load_config(spec) if spec else Config()).override(overrides) for spec in specs
    }
    if len(configs) < len(specs):
        raise UserError("Two of the configs have the same name. Rename one.")
    from lfjax.studies.study import Study

    folder = arguments.workdir or Path("runs") / f"{arguments.study}-{'-'.join(configs)}"
    module = importlib.import_module(f"lfjax.studies.{arguments.study.replace('-', '_')}")
    study = Study(folder, configs)
    study.publish(module.run(study, **{name: getattr(arguments, name) for name in arguments.options}))
