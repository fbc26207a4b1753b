"""The manual's commands and snippets, with tiny models and a mock LLM in place of those that they name."""

import ast
import csv
import dataclasses
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import tiny
from lfjax import Config, cli, load_config
from lfjax.config_files import parse_overrides
from lfjax.data.public import load_public
from mock_server import answer, choice

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
MEASUREMENTS = ("docs/results.md", "docs/performance.md", "docs/studies.md")


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^lfjax |python (train|evaluate)\.py )(.*)", line):
            yield [*filter(None, [found[1]]), *shlex.split(found[2], comments=True)]


def parsed(command):
    own, overrides = cli._split_overrides(command)
    arguments = cli._parser().parse_args(own)
    specs = getattr(arguments, "config", None)
    spec = specs[-1] if isinstance(specs, list) else specs
    return (load_config(spec) if spec else Config()).override(parse_overrides(overrides))


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_and_field_exists(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text, fields = (ROOT / page).read_text("utf-8"), Config().flat()
    for kind, block in blocks(page):
        assert kind == "python" or all(parsed(command) for command in commands(block))
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", text):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor
    sections = "|".join(name for name, value in vars(Config()).items() if dataclasses.is_dataclass(value))
    assert set(re.findall(rf"`((?:{sections})\.(?!py\b)\w+)[`=]", text)) <= set(fields)


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.name)
def test_what_a_benchmark_imports_from_lfjax_is_there(script):
    for node in ast.parse(script.read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lfjax"):
            exec(ast.unparse(node), {})


def test_the_config_reference_is_current_and_whole():
    page = runpy.run_path(str(ROOT / "docs/write_config.py"))["page"]()
    assert page == (ROOT / "docs/config.md").read_text("utf-8")
    assert re.findall(r"^\| `([\w.]+)`", page, re.MULTILINE) == list(Config().flat())


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the manual speaks of."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "configs", "configs")
    rows = load_public("sample/sql")["train"][:40]
    sources, texts = (
        "".join(f"{text}\n" for text in side) for side in zip(*((r.source, *r.references) for r in rows), strict=True)
    )
    graphs = "".join(f"# ::snt text {n}\n(t / text :mod {n})\n\n" for n in range(9))
    files = {"sources.txt": sources, "mt/source.de": sources, "mt/reference.en": texts, "mt/draft.en": texts.upper()}
    files |= {f"amrs/split/{split}/a.txt": graphs for split in ("training", "dev", "test")}
    files |= {
        f"{p}.{language}": texts
        for p in ("bpcc/train", "in22/gen", "in22/conv")
        for language in ("kas_Arab", "eng_Latn")
    }
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, "utf-8")
    shutil.copy(ROOT / "lfjax/data/public/sql_sample.csv", "pairs.csv")
    marked = [(r.source, *cells) for r in rows for cells in [(r.references[0], "yes"), ("No idea.", "no")]]
    with Path("reviewed.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("source", "output", "correct"), *marked])
    tiny.write_jsonl(Path("rows.jsonl"), tiny.rated_rows(3))


@pytest.mark.data
@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("page", [page for page in PAGES if page not in MEASUREMENTS and blocks(page)])
def test_the_commands_and_snippets_run(page, serve, encoder_folder, t5_folder):
    server = serve(
        lambda body: answer([choice(body, "ab c"[: 1 + len(str(body)) % 4])]) if body["temperature"] == 0 else None
    )
    small = {"llm.model": "openai:a", "llm.base_url": server.url, "generate.candidates": 3, "generate.max_draws": 3}
    small |= {"data.max_train": 12, "data.max_dev": 6, "data.max_test": 6, "quality.metrics": "chrf"}
    small |= {"reranker.model": encoder_folder, "reranker.epochs": 1, "evaluate.metrics": "chrf"}
    small |= {"parser.model": t5_folder, "parser.epochs": 1, "parser.max_pairs": 8, "refine.rounds": 1}
    small |= {"finetuned.model": t5_folder, "finetuned.epochs": 1, "finetuned.max_pairs": 8}
    small |= {"finetuned.max_output_tokens": 8, "faithfulness.max_lists": 40}
    small |= {"programmer.epochs": 1, "programmer.max_pairs": 8, "programmer.max_output_tokens": 8}
    for kind, block in blocks(page):
        if kind == "python":
            exec(block, {})
        for command in commands(block) if kind == "sh" else ():
            config, added = parsed(command), []
            if command[0] == "study" or "tfds:" in (config.data.dataset or ""):  # their own tests run those
                continue
            if command[0] == "train":
                changes = small | ({"programmer.model": t5_folder} if config.programmer.model else {})
                changes |= {"evaluate.metrics": "chrf,parser"} if page == "docs/metrics.md" else {}
                added = [f"--config.{name}={value}" for name, value in changes.items()]
                added += ["--dry-run"] * ("Qwen" in config.llm.model)  # a paper's recipe
            added += {"bench": ["--size", "tiny", "--jobs", "frozen_pass"], "score": ["--metrics", "chrf"]}.get(
                command[0], []
            )
            assert cli.main([*command, *(added if "parser" not in command else [])]) == 0, command
