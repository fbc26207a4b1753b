"""Every setting of a run, as frozen dataclasses."""

import dataclasses
import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pydantic

from lfjax.errors import UserError, suggest

METRICS = ("bleu", "chrf", "bertscore", "bartscore", "bleurt", "prism", "parser")
TRAINED_BASELINES = ("finetuned", "self_correct", "algo_refine")
BASELINES = (*TRAINED_BASELINES, "self_refine", "rewrite", "prog_refine_zero_shot", "prog_refine_oracle")
WAYS = ("t5", "enforce", "prompt", "anew")
ROLES = ("judge", "interpreter")
MAX_CANDIDATES = 1024
_STAND_INS = {"bleurt": "pair_score", "prism": "paraphrase"}
_OUR_FIELDS = ("model", "messages", "prompt", "n", "stream", "max_tokens", "max_completion_tokens")
_CHECKED = pydantic.ConfigDict(strict=True, revalidate_instances="always", allow_inf_nan=False)

Layout = Literal["shared", "joint"]
Precision = Literal["auto", "float32", "bfloat16"]


def _bounded(default: Any, low: float, high: float | None = None) -> Any:
    return field(default=default, metadata={"ge": low, "le": high})


@dataclass(frozen=True)
class DataConfig:
    """Where the rows come from."""

    train: str | None = None
    """The training rows: a file, a folder of AMR or aligned files, or a public split such as amr/bio:dev."""
    dev: str | None = None
    """A file of dev rows. Without one, they are carved from the training rows."""
    test: str | None = None
    """A file of test rows. Without one, they are carved from the training rows."""
    more_tests: tuple[str, ...] = ()
    """Further test sets, each as NAME=PATH."""
    dataset: str | None = None
    """A public set in place of files, such as geoquery/query, cfq/mcd1 or tfds:cfq/mcd2."""
    seed: int = _bounded(0, 0, 2**31 - 1)
    """Drives splits, exemplars, sampling and the parser."""
    source_column: str = "source"
    """The column or field that holds the source."""
    reference_column: str = "reference"
    """The column or field that holds the reference."""
    candidate_columns: tuple[str, ...] = ()
    """Columns or fields that each hold a ready candidate."""
    label_column: str | None = None
    """The column in which people marked a row's one candidate as right or wrong: yes or no, 1 or 0, true or false."""
    group_column: str | None = None
    """Rows with the same value here stay in one split."""
    language: str | None = None
    """The sources' language: sql, sparql, amr, triples, attributes, brackets or text (default: any)."""
    held_out_share: float = _bounded(0.15, 0.001, 0.45)
    """The share of the sources that goes to each carved split."""
    max_train: int | None = _bounded(None, 1)
    """Make training lists for at most this many sources. All of them still serve as exemplars."""
    max_dev: int | None = _bounded(None, 1)
    """Use at most this many dev sources."""
    max_test: int | None = _bounded(None, 1)
    """Use at most this many sources of each test set."""

    @property
    def further_tests(self) -> dict[str, str]:
        """The path of each of `more_tests`, by the name of its split."""
        named = [re.fullmatch(r"([\w-]{1,60})=(.+)", str(spec)) for spec in self.more_tests]
        if len({found[1].lower() for found in named if found}) < len(named):
            raise UserError("data.more_tests takes NAME=PATH, with a different name of letters and digits for each.")
        return {f"test-{found[1]}": found[2] for found in named if found}


@dataclass(frozen=True)
class LLMConfig:
    """The language model that writes the candidates."""

    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """A hub name or folder of a Llama, SmolLM2 or Qwen2 model, which runs in process; or openai:NAME, for an API."""
    base_url: str | None = None
    """The address of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1."""
    endpoint: Literal["chat", "completions"] = "chat"
    """Which of an API's endpoints to call."""
    temperature: float = _bounded(0.7, 0, 10)
    """The sampling temperature; 0 is greedy."""
    max_tokens: int = _bounded(256, 1, 8192)
    """A text that has not ended after this many tokens is dropped."""
    extra_body: str | None = None
    """More fields for every API request, as a JSON object."""
    concurrency: int = _bounded(8, 1, 512)
    """The most API calls in flight."""
    retries: int = _bounded(6, 0, 100)
    """How often to repeat an API call that failed."""
    timeout: float = _bounded(300.0, 0.01)
    """Seconds to wait for an API's answer."""
    input_price: float | None = _bounded(None, 0)
    """The price of a million input tokens."""
    output_price: float | None = _bounded(None, 0)
    """The price of a million output tokens."""
    budget: float | None = _bounded(None, 0)
    """Stop before the run's API cost, over all its resumes, can pass this. It needs both prices."""
    token_budget: int | None = _bounded(None, 0)
    """Stop before the run's API tokens, in and out, can pass this."""
    batch: bool = False
    """Send the calls through OpenAI's Batch API, which answers within a day at half the price."""

    @property
    def is_api(self) -> bool:
        return self.model.startswith("openai:") or bool(self.base_url)


@dataclass(frozen=True)
class RoleConfig:
    """Another job for an LLM, which `llm` does unless it is given its own."""

    model: str | None = None
    """A model of its own, in place of llm.model and llm.base_url."""
    base_url: str | None = None
    """The address of that model's server."""
    template: str | None = None
    """A Jinja template, or its file, in place of the shipped prompt."""
    input_price: float | None = _bounded(None, 0)
    """The price of a million input tokens of its own model."""
    output_price: float | None = _bounded(None, 0)
    """The price of a million output tokens of its own model."""

    @property
    def has_own_llm(self) -> bool:
        return bool(self.model or self.base_url)

    def llm(self, shared: LLMConfig) -> LLMConfig:
        greedy = dataclasses.replace(shared, temperature=0.0)
        if not self.has_own_llm:
            return greedy
        own = {name: getattr(self, name) for name in ("base_url", "input_price", "output_price")}
        own["batch"] = shared.batch and self.base_url == shared.base_url  # another server may have no Batch API
        return dataclasses.replace(greedy, model=self.model or shared.model, endpoint="chat", extra_body=None, **own)


@dataclass(frozen=True)
class JudgeConfig(RoleConfig):
    """The LLM as reranker: the `llm` method of the results."""

    enabled: bool = False
    """Ask the LLM to pick from each test list. Naming a model or an address here also does."""

    @property
    def wanted(self) -> bool:
        return self.enabled or self.has_own_llm


@dataclass(frozen=True)
class InterpreterConfig(RoleConfig):
    """The LLM that carries out the programmer's actions, and the ways that stand in for a small one."""

    ways: tuple[str, ...] = ("auto",)
    """How repair rewrites a draft, in the order of trying: any of t5, enforce, prompt and anew. auto suits the LLM."""
    exemplars: int = _bounded(5, 0, 1000)
    """The number of worked edits in each prompt."""
    corruption: float = _bounded(0.5, 0, 1)
    """The chance that an exemplar's action is dropped and, if not, that it is swapped for another."""


@dataclass(frozen=True)
class GenerateConfig:
    """How the candidate lists are made."""

    generators: tuple[str, ...] = ("auto",)
    """The pool that writes a row's candidates: any of llm, finetuned and literal. auto is all that suit the data."""
    more_llms: tuple[str, ...] = ()
    """Further LLMs for the pool, the cheapest first, each as MODEL or MODEL@BASE_URL."""
    prices: tuple[str, ...] = ()
    """For each of those, the prices of a million input and output tokens, as IN/OUT."""
    ask: Literal["cheapest_first", "all"] = "cheapest_first"
    """Whether `predict` stops asking generators once a row has a text that is good enough."""
    enough: float = _bounded(0.8, 0, 1)
    """The chance of being faithful at which a text is good enough: no generator or repair is asked for a better."""
    candidates: int = _bounded(8, 1, MAX_CANDIDATES)
    """Sample until a list has this many distinct candidates."""
    max_draws: int | None = _bounded(None, 1, 8 * MAX_CANDIDATES)
    """Stop after this many draws (default: twice the candidates). As many as candidates gives variable-size lists."""
    exemplars: int = _bounded(5, 0, 1000)
    """The number of training pairs in each prompt."""
    exemplar_search: Literal["auto", "shape", "tfidf", "random"] = "auto"
    """Show the pairs whose sources are most alike in shape, which auto gives, or in words; or random ones."""
    shows: Literal["auto", "plain", "source"] = "auto"
    """Show a source in its plain form, or as it was given. auto is plain, unless the template is your own."""
    instruction: str = "Put each input into plain words."
    """The prompt's opening words, on style or schema."""
    source_label: str = "Input"
    """What the prompt calls a source."""
    text_label: str = "Text"
    """What the prompt calls a text."""
    prompt: Literal["auto", "completion", "chat", "numbered"] = "auto"
    """A text to continue, turns, or one call for a numbered list. auto is chat on a chat endpoint, else completion."""
    template: str | None = None
    """A Jinja template, or its file, in place of the shipped one for that prompt."""

    @property
    def shows_plain(self) -> bool:
        return self.shows == "plain" or (self.shows == "auto" and not self.template)

    def further_llms(self, first: LLMConfig) -> dict[str, LLMConfig]:
        """Those of `more_llms`, as llm2, llm3 and so on. They sample as the first does."""
        if self.prices and len(self.prices) != len(self.more_llms):
            raise UserError("generate.prices needs an IN/OUT for each of generate.more_llms. A free one has 0/0.")
        llms = {}
        for number, (spec, prices) in enumerate(itertools.zip_longest(self.more_llms, self.prices), 2):
            model, *address = re.split(r"@(?=\w+://)", spec, maxsplit=1)
            priced = re.fullmatch(r"(\d*\.?\d+)/(\d*\.?\d+)", prices or "")
            if prices and not priced:
                raise UserError(f"generate.prices takes IN/OUT, such as 0.4/1.6, not {prices!r}.")
            input_price, output_price = map(float, priced.groups()) if priced else (None, None)
            own = RoleConfig(model, next(iter(address), None), None, input_price, output_price)
            llms[f"llm{number}"] = dataclasses.replace(own.llm(first), model=model, temperature=first.temperature)
        return llms


@dataclass(frozen=True)
class MetricsConfig:
    """The models behind the neural metrics."""

    bertscore_model: str = "FacebookAI/roberta-large"
    """A hub name or folder of the encoder for BERTScore."""
    bertscore_layers: int | None = _bounded(None, 1)
    """The layers of it to run (default: the number that BERTScore's authors chose for that model)."""
    bartscore_model: str = "facebook/bart-large-cnn"
    """A hub name or folder of the BART for BARTScore."""
    bleurt_model: str = "lucadiliello/BLEURT-20"
    """A hub name or folder of a port of BLEURT. A model without bleurt in its name is reported as pair_score."""
    prism_model: str = "dariast/prism"
    """A hub name or folder of a port of PRISM. An M2M100 or NLLB may stand in, and is reported as paraphrase."""
    prism_language: str = "en"
    """The texts' language, as that model names it."""

    def reported_name(self, metric: str) -> str:
        """Another model's scores are not the metric's, and do not go under its name."""
        model = {"bleurt": self.bleurt_model, "prism": self.prism_model}.get(metric, metric)
        return metric if metric == model or metric in Path(model).name.lower() else _STAND_INS[metric]


@dataclass(frozen=True)
class QualityConfig:
    """The labels that the reranker learns from."""

    metrics: tuple[str, ...] = ("auto",)
    """Any that evaluate.metrics takes, each standardised and summed. auto is chrf, with bartscore for English."""


@dataclass(frozen=True)
class RerankerConfig:
    """The reranker and its training."""

    model: str = "auto"
    """A hub name or folder of a RoBERTa or BERT encoder. auto is the base run's, or one that suits the language."""
    learns: Literal["auto", "faithfulness", "quality"] = "auto"
    """auto is faithfulness; but quality, as in the paper, with a layout, graded lists or a labelling function."""
    layout: Layout | Literal["auto"] = "auto"
    """For quality: shared, which auto gives, encodes the source once a list; joint, the paper's, once a candidate."""
    max_tokens: int = _bounded(512, 16)
    """The most tokens in a source and a candidate together. The source is cut first."""
    epochs: int = _bounded(20, 1)
    """The most epochs, counting both phases."""
    head_epochs: int = _bounded(2, 0)
    """For quality: the first epochs train the head alone."""
    patience: int = _bounded(6, 1)
    """Stop when dev loss has not fallen for this many epochs of the last phase."""
    lists_per_step: int = _bounded(2, 1)
    """Lists in a step, over all devices."""
    trainable_layers: int = _bounded(1, 0)
    """For quality: how many of the top layers train. More than the model has trains the embeddings too."""
    learning_rate: float = _bounded(1e-4, 1e-12)
    """Adam's learning rate."""
    margin: float = _bounded(0.5, 0)
    """The margin of the pairwise loss."""
    dropout: float = _bounded(0.1, 0, 0.9)
    """The dropout rate in the parts that train."""
    neighbour_lists: int = _bounded(2, 0, 100)
    """For quality: extra lists for each training source, which set its reference against those of similar sources."""
    memory_gb: float | None = _bounded(None, 0)
    """Frozen features up to this size stay on each device (default: 70% of an accelerator's room, 1 GB on a CPU)."""
    cache_gb: float = _bounded(20.0, 0)
    """The cap on each host's frozen features in the disk cache."""


@dataclass(frozen=True)
class FaithfulnessConfig:
    """For a reranker that learns faithfulness."""

    max_lists: int = _bounded(12_000, 1)
    """Lower the epochs, and then the pairs, to about this many training lists in all."""
    scale: float | None = _bounded(None, 0.01)
    """Multiply the calibrated log-odds by this, to match how people judge (default: the base run's, or 1)."""
    shift: float | None = None
    """And then add this to them (default: the base run's, or 0)."""


@dataclass(frozen=True)
class Seq2SeqConfig:
    """A T5's fine-tuning."""

    epochs: int = _bounded(12, 1)
    """The most epochs. The learning rate falls to nothing over them."""
    patience: int = _bounded(10, 1)
    """Stop when dev loss has not fallen for this many epochs."""
    max_pairs: int | None = _bounded(None, 1)
    """Train on at most this many pairs."""
    pairs_per_step: int = _bounded(8, 1)
    """Pairs in a step, over all devices."""
    learning_rate: float = _bounded(1e-3, 1e-12)
    """Adam's highest learning rate."""
    dropout: float = _bounded(0.1, 0, 0.9)
    """The dropout rate."""
    max_tokens: int = _bounded(512, 8, 8192)
    """The most tokens in an input, and in an output."""
    pairs_at_once: int | None = _bounded(None, 1)
    """To save memory: a device takes its share of a step this many pairs at a time, and sums the gradients."""
    recompute: bool = False
    """To save memory: compute each layer again for the backward pass."""


@dataclass(frozen=True)
class ParserConfig(Seq2SeqConfig):
    """The T5 that maps a text back to its source. It is trained if a list of metrics names it."""

    model: str = "google/flan-t5-small"
    """A hub name or folder of a T5, flan-T5, mT5 or CodeT5."""
    enabled: bool = False
    """Train it and make it a term of `fused`, even if quality.metrics does not name it."""
    folds: int = _bounded(1, 1, 20)
    """Above 1, cross-fit: each training list is labelled by a further parser that has not seen its source."""


@dataclass(frozen=True)
class BoundedSeq2SeqConfig(Seq2SeqConfig):
    """A fine-tuning whose work does not grow with its data past a bound."""

    max_passes: int | None = _bounded(None, 1)
    """Lower the epochs, and then the pairs, to about this many pairs in all."""

    def bounded(self, pairs: int) -> tuple[int, int]:
        """How many of these pairs to train on, and for how many epochs."""
        pairs = min(pairs, self.max_pairs or pairs, self.max_passes or pairs)
        return pairs, min(self.epochs, round(self.max_passes / max(pairs, 1)) if self.max_passes else self.epochs)


@dataclass(frozen=True)
class FinetunedConfig(BoundedSeq2SeqConfig):
    """The T5 that writes a text for a source. It is trained if generate.generators names it."""

    model: str = "auto"
    """A hub name or folder of a T5, flan-T5 or mT5. auto is the base run's, or else flan-t5-small."""
    max_passes: int | None = _bounded(30_000, 1)
    """Lower the epochs, and then the pairs, to about this many pairs in all."""
    beams: int = _bounded(4, 1, 64)
    """The texts that it adds to each list, by beam search."""
    max_output_tokens: int = _bounded(128, 4, 8192)
    """A text that has not ended after this many tokens is dropped."""


@dataclass(frozen=True)
class ProgrammerConfig(BoundedSeq2SeqConfig):
    """The T5 that says which words to insert and delete. The fine-tuned baselines train as it does."""

    model: str | None = None
    """A hub name or folder of a T5, flan-T5 or mT5. Without one, no text is edited."""
    epochs: int = _bounded(5, 1)
    """The most epochs. The learning rate falls to nothing over them."""
    learns_from: Literal["lists", "drafts"] = "lists"
    """Every candidate and the interpreter's rewrites; or, as in the paper, the first drafts alone."""
    no_action_share: float = _bounded(0.2, 0, 10)
    """References added as drafts that need no action, as a share of the other pairs."""
    order: Literal["ordered", "unordered"] = "ordered"
    """Actions from an edit script, or from the difference between two sets of words."""
    actions: Literal["both", "insert", "delete"] = "both"
    """The kinds of action."""
    max_output_tokens: int = _bounded(256, 4, 8192)
    """The most tokens that it writes for one draft."""


@dataclass(frozen=True)
class RefineConfig:
    """The rounds of editing."""

    rounds: int = _bounded(15, 1, 100)
    """The most rounds."""
    corpus_stop: float | None = _bounded(None, 0, 1)
    """In evaluation, stop every row once more than this share of them need no action."""
    final: Literal["auto", "none", "gated", "prog_refine"] = "auto"
    """How `predict` edits its pick. auto is what dev chose."""


@dataclass(frozen=True)
class EvaluateConfig:
    """What the results table reports."""

    metrics: tuple[str, ...] = ("chrf", "bleu")
    """The metrics to report: bleu, chrf, bertscore, bartscore, bleurt, prism, parser or FILE.py:FUNCTION."""
    resamples: int = _bounded(2000, 100, 1_000_000)
    """Resamples for the bootstrap intervals and the permutation tests."""
    baselines: tuple[str, ...] = ("prog_refine_zero_shot", "prog_refine_oracle")
    """With a programmer: any of those two, finetuned, self_correct, algo_refine, self_refine and rewrite."""


@pydantic.dataclasses.dataclass(frozen=True, config=_CHECKED)
class Config:
    """A whole run."""

    seed: int = _bounded(0, 0, 2**31 - 1)
    """Drives reranker and programmer training."""
    precision: Precision = "auto"
    """What the LLM, the frozen layers and a T5 compute in: auto is bfloat16 on accelerators, else float32."""
    base: str | None = None
    """A finished run's folder. The reranker and the T5 generator start from its own, and its pairs join yours."""
    data: DataConfig = DataConfig()
    llm: LLMConfig = LLMConfig()
    generate: GenerateConfig = GenerateConfig()
    metrics: MetricsConfig = MetricsConfig()
    quality: QualityConfig = QualityConfig()
    reranker: RerankerConfig = RerankerConfig()
    faithfulness: FaithfulnessConfig = FaithfulnessConfig()
    parser: ParserConfig = ParserConfig()
    finetuned: FinetunedConfig = FinetunedConfig()
    programmer: ProgrammerConfig = ProgrammerConfig()
    interpreter: InterpreterConfig = InterpreterConfig()
    refine: RefineConfig = RefineConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    judge: JudgeConfig = JudgeConfig()

    def __post_init__(self) -> None:
        if self.quality.metrics != QualityConfig.metrics:
            check_metrics(self.quality.metrics, "quality.metrics")
        check_metrics(self.evaluate.metrics, "evaluate.metrics")
        for name in self.evaluate.baselines:
            if name not in BASELINES:
                raise UserError(f"evaluate.baselines: there is no baseline {name!r}. {suggest(name, BASELINES)}")
        if self.reranker.learns == "faithfulness" and self.reranker.layout == "shared":
            raise UserError("reranker.layout=shared is for reranker.learns=quality. Leave one of the two at auto.")
        if self.interpreter.ways != InterpreterConfig.ways:
            self._check_ways()
        for section, llm in self.llms().items():
            _check_llm(llm, section, priced=llm.is_api and self.llm.budget is not None)

    def _check_ways(self) -> None:
        for name in self.interpreter.ways or [""]:
            if name not in WAYS:
                raise UserError(f"interpreter.ways: there is no way {name!r}. {suggest(name, WAYS)}")
        if self.reranker.learns == "quality" and self.interpreter.ways != ("prompt",):
            raise UserError("A run that learns quality only prompts its interpreter. Leave interpreter.ways at auto.")
        if "enforce" in self.interpreter.ways and self.programmer.order == "unordered":
            raise UserError("interpreter.ways: enforce needs programmer.order=ordered.")

    @property
    def learns_faithfulness(self) -> bool:
        return self.reranker.learns == "faithfulness"

    @property
    def fuses_parser(self) -> bool:
        """A parser that is only reported must change no result."""
        return self.parser.enabled or "parser" in self.quality.metrics

    @property
    def uses_parser(self) -> bool:
        return self.fuses_parser or "parser" in self.evaluate.metrics

    @property
    def edits(self) -> bool:
        return bool(self.programmer.model)

    @property
    def repairs(self) -> bool:
        return self.edits and self.learns_faithfulness

    @property
    def interpreter_ways(self) -> tuple[str, ...]:
        if not self.learns_faithfulness:
            return ("prompt",)
        if self.interpreter.ways != ("auto",):
            return self.interpreter.ways
        # A model that is small enough to run in process mostly copies a draft that it is shown.
        return ("prompt" if self.llms()["interpreter"].is_api else "t5", "anew")

    @property
    def editing_t5s(self) -> list[str]:
        """The programmer and the trained baselines that the run needs."""
        baselines = [name for name in TRAINED_BASELINES if name in self.evaluate.baselines]
        return ["programmer", *baselines] if self.edits else []

    @property
    def generates_by_api(self) -> bool:
        return any(llm.is_api for llm in self.pool_llms().values())

    def pool_llms(self) -> dict[str, LLMConfig]:
        """The LLMs that write candidates, by the origin that they give them."""
        return {"llm": self.llm, **self.generate.further_llms(self.llm)}

    def llms(self) -> dict[str, LLMConfig]:
        """The settings of each LLM, by the section that names it."""
        judge = self.judge.llm(dataclasses.replace(self.llm, max_tokens=self.llm.max_tokens + 128))
        return {**self.pool_llms(), "judge": judge, "interpreter": self.interpreter.llm(self.llm)}

    def owner_of(self, section: str) -> str:
        """The section whose model and address that one's LLM has."""
        return section if section not in ROLES or getattr(self, section).has_own_llm else "llm"

    def override(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with fields changed by dotted name, as in {"reranker.epochs": 5}."""
        known = self.flat()
        top: dict[str, Any] = {}
        for name, given in changes.items():
            if name not in known:
                raise UserError(f"The config has no field {name!r}. {suggest(name, known)}")
            value = tuple(given) if isinstance(given, list) else str(given) if isinstance(given, Path) else given
            section, _, leaf = name.rpartition(".")
            if section:
                top[section] = dataclasses.replace(top.get(section, getattr(self, section)), **{leaf: value})
            else:
                top[leaf] = value
        try:
            return dataclasses.replace(self, **top)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(part for part in problem["loc"] if isinstance(part, str))
            wanted = problem["msg"].removeprefix("Input should ")
            raise UserError(f"{name} must {wanted}, not {problem['input']!r}.") from None

    def override_only(self, changes: Mapping[str, Any], allowed: tuple[str, ...]) -> "Config":
        """`override`, for a trained run: only fields with these prefixes may take a new value."""
        changed, before = self.override(changes), self.flat()
        for name, value in changed.flat().items():
            if value != before[name] and not name.startswith(allowed):
                names = ", ".join(prefix.replace(".", ".*") if prefix[-1] == "." else prefix for prefix in allowed)
                raise UserError(f"{name} was fixed at {before[name]!r} in training. Here you may change {names}.")
        return changed

    def flat(self) -> dict[str, Any]:
        """Every field by its dotted name."""
        return flatten(dataclasses.asdict(self))


def flatten(sections: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in sections.items():
        flat |= {f"{name}.{leaf}": item for leaf, item in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def is_function(metric: str) -> bool:
    return bool(re.fullmatch(r".+:\w+", metric))


def check_metrics(names: tuple[str, ...], where: str) -> None:
    if not names:
        raise UserError(f"{where} needs a list of one or more of: {', '.join(METRICS)}.")
    for name in names:
        if not (name in METRICS or is_function(name)):
            raise UserError(f"{where}: there is no metric {name!r}. {suggest(name, METRICS)}")


def check_address(address: str, where: str) -> None:
    """The address is not quoted back: what is wrong with it may be a key."""
    if not re.fullmatch(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#@]*)?", address):
        raise UserError(
            f"{where} must look like http://127.0.0.1:8080/v1, with no user, password or query. "
            "A key goes in LFJAX_API_KEY, or for OPENAI_BASE_URL in OPENAI_API_KEY."
        )


def field_name(section: str, leaf: str) -> str:
    """The field in which a user gives one setting of one of `Config.llms`."""
    if section in ("llm", *ROLES):
        return f"{section}.{leaf}"
    return "generate.prices" if leaf.endswith("_price") else "generate.more_llms"


def _check_llm(llm: LLMConfig, section: str, *, priced: bool) -> None:
    if llm.model.strip() in ("", "openai:"):
        raise UserError(
            f"{field_name(section, 'model')} needs a model's name, as in openai:NAME. There is no default API model."
        )
    if llm.base_url:
        check_address(llm.base_url, field_name(section, "base_url"))
    if priced and None in (llm.input_price, llm.output_price):
        fields = dict.fromkeys(field_name(section, leaf) for leaf in ("input_price", "output_price"))
        raise UserError(f"llm.budget needs {' and '.join(fields)}. Or use llm.token_budget.")
    try:
        extra = json.loads(llm.extra_body or "{}")
    except ValueError:
        extra = None
    if not isinstance(extra, dict) or extra.keys() & set(_OUR_FIELDS):
        raise UserError(f"llm.extra_body must be a JSON object with none of: {', '.join(_OUR_FIELDS)}.")
