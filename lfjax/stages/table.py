"""The stages in order: what each reads of the config, what it writes, and when it is still to do."""

from lfjax.run.failures import failed_rewrites
from lfjax.run.stage import Stage
from lfjax.stages import candidates, faithfulness, finetuned, labelling, on_dev, parser, programmer, reranker, rewrites

STAGES = (
    Stage(
        "parser",
        reads=("data.seed", "precision", "parser."),
        writes=("parser/*",),
        pending=lambda work: work.config.uses_parser and not work.folder.parser.exists(),
        plan=parser.plan,
        check=parser.check,
        build=parser.build,
    ),
    Stage(
        "finetuned",
        reads=("data.seed", "data.language", "precision", "finetuned."),
        writes=("finetuned/*",),
        pending=finetuned.pending,
        plan=finetuned.plan,
        check=finetuned.check,
        build=finetuned.build,
    ),
    Stage(
        "candidates",
        reads=("base", "data.seed", "precision", "llm.", "generate.", "quality.", "metrics.", "programmer.model"),
        writes=("candidates/*", "exemplars.jsonl", "scale.json"),
        pending=lambda work: not all(work.folder.candidates(split).exists() for split in work.given.splits),
        plan=candidates.plan,
        check=candidates.check,
        build=candidates.build,
    ),
    Stage(
        "rewrites",
        reads=("interpreter.", "programmer.order", "programmer.actions"),
        writes=("rewrites/*",),
        pending=lambda work: work.config.edits and not work.folder.rewrites("dev").exists(),
        plan=rewrites.plan,
        check=rewrites.check,
        build=rewrites.build,
    ),
    Stage(
        "programmer",
        reads=("seed", "programmer."),
        writes=("programmer/*", "baselines/*"),
        pending=lambda work: bool(programmer.untrained(work)),
        plan=programmer.plan,
        check=programmer.check,
        build=programmer.build,
    ),
    Stage(
        "reranker",
        reads=("seed", "reranker."),
        writes=("reranker/*",),
        applies=lambda config: not config.learns_faithfulness,
        pending=lambda work: not work.folder.training.exists(),
        plan=reranker.plan,
        check=reranker.check,
        build=reranker.build,
    ),
    Stage(
        "faithfulness",
        reads=("seed", "data.language", "reranker.", "faithfulness.max_lists"),
        writes=("reranker/*",),
        applies=lambda config: config.learns_faithfulness,
        pending=lambda work: not work.folder.training.exists(),
        plan=faithfulness.plan,
        check=faithfulness.check,
        build=faithfulness.build,
    ),
    # Without evidence it writes nothing, so it is the next stage's file that marks it as done.
    Stage(
        "calibration",
        reads=("faithfulness.scale", "faithfulness.shift"),
        writes=("reranker/calibration.json",),
        applies=lambda config: config.learns_faithfulness,
        pending=lambda work: not work.folder.selection.exists(),
        build=faithfulness.calibrate,
    ),
    Stage(
        "selection",
        reads=("parser.enabled",),
        writes=("reranker/selection.json",),
        pending=lambda work: not work.folder.selection.exists(),
        build=on_dev.fit_selector,
    ),
    Stage(
        "editing",
        reads=("refine.rounds",),
        writes=("reranker/editing.json",),
        pending=lambda work: work.config.edits and not work.folder.choice.exists(),
        check=labelling.check,
        build=on_dev.fit_editor,
    ),
    # Retries come last, so that the rows cannot change under a model that is half trained.
    Stage(
        "failed rewrites",
        reads=(),
        writes=(),
        pending=lambda work: work.folder.rewrites("dev").exists() and failed_rewrites(work.folder) > 0,
        check=rewrites.check,
        build=rewrites.build,
    ),
    Stage(
        "failed lists",
        reads=(),
        writes=(),
        pending=candidates.has_rows_to_retry,
        check=candidates.check,
        build=candidates.retry,
    ),
)
