"""AMR graphs in PENMAN notation. A source is the graph as written, on one line; `# ::snt` is its reference."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from lfjax.data.formats.lines import Records, read_lines
from lfjax.data.rows import MAX_CHARACTERS
from lfjax.errors import UserError

MAX_DEPTH = 200

_GRAPH = re.compile(r"\(\s*[^\s()/]+\s*/")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[()"]|#.*|[^\s()"]+|\s+')
# A key follows a space, and a sentence runs to the end of its line: "std::map" is no key.
_SENTENCE = re.compile(r"(?<!\w)::snt(?:\s+(.*)|$)", re.IGNORECASE)
_ID = re.compile(r"(?<!\w)::id\s+(\S+)", re.IGNORECASE)


def looks_like_amr(opening: Iterable[str]) -> bool:
    lines = [line.strip() for line in opening]
    return any(re.match(r"#\s*::\w", line) for line in lines) or bool(
        _GRAPH.match(next((line for line in lines if line and not line.startswith("#")), ""))
    )


def amr_records(path: Path) -> Records:
    """Graphs are cut apart here, because penman stops in silence at anything that stands between two."""
    fields: dict[str, str] = {}
    graph: list[str] = []
    depth = size = opened = 0
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        place = f"{path}, line {number}"
        if line.startswith("#"):
            sentence = _SENTENCE.search(line)
            if sentence and (depth or "reference" in fields):
                problem = f"the graph of line {opened} lacks a ')'" if depth else "the sentence before has no graph"
                raise UserError(f"{place}: a new sentence begins, but {problem}.")
            if not depth and (named := _ID.search(line[: sentence.start()] if sentence else line)):
                fields["id"] = named[1]
            fields |= {"reference": sentence[1] or ""} if sentence else {}
            continue
        if (size := size * bool(depth) + len(line)) > MAX_CHARACTERS:
            raise UserError(f"{place}: a graph may have at most {MAX_CHARACTERS:,} characters.")
        for token in _TOKEN.findall(line + " "):
            if token.isspace() or token.startswith("#"):
                graph += [" "] * bool(depth and graph[-1] != " ")
                continue
            if token == '"' or (not depth and token != "("):
                problem = "a quotation is not closed" if depth else f"{token[:40]!r} stands outside any graph"
                raise UserError(f"{place}: {problem}.")
            opened = opened if depth else number
            graph.append(token)
            depth += (token == "(") - (token == ")")
            if depth > MAX_DEPTH:
                raise UserError(f"{place}: a graph may be nested at most {MAX_DEPTH} deep.")
            if not depth:
                yield f"{path}, line {opened}", fields | {"source": _checked("".join(graph), f"{path}, line {opened}")}
                fields, graph = {}, []
    if depth or "reference" in fields:
        raise UserError(f"{path}, line {opened}: the graph lacks a ')'." if depth else f"{path} ends without a graph.")


def _checked(graph: str, place: str) -> str:
    import penman

    logging.getLogger("penman").setLevel(logging.ERROR)
    try:
        penman.parse(graph)
    except penman.DecodeError as error:
        near = graph[error.offset or 0 :][:40]
        raise UserError(f"{place}: the graph is not valid PENMAN ({error.message}, at {near!r}).") from None
    return graph
