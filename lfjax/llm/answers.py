"""The usable part of what a model said."""

import re

from lfjax.llm.protocol import Form

_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]")
_REASONING_START = re.compile(r"<(?:think|thinking|reasoning)>|\[THINK\]")
# Narrow on purpose: "Sorry, I can't find that flight" may be just the text that the user wants.
_REFUSAL = re.compile(
    r"^(?:(?:I['’]m |I am )?sorry,? (?:but )?)?I(?: can['’]?t| cannot| won['’]t|['’]m unable to| am unable to) "  # noqa: RUF001
    r"(?:help|assist|comply)(?: you)? with (?:that|this)(?: request)?(?:[.!]|$)",
    re.IGNORECASE,
)


def shows_reasoning(said: str) -> bool:
    return bool(_REASONING_START.search(said) or _REASONING_END.search(said))


def usable_text(said: str, form: Form, *, chat: bool, ended: bool) -> str:
    """Without reasoning, refusals or anything cut off; empty if that leaves nothing."""
    if form == "line" and not chat and not shows_reasoning(said):
        # A continuation is whole once its line is, whatever became of the rest.
        said, newline, _ = said.partition("\n")
        ended = ended or bool(newline)
    answer = _REASONING_END.split(said)[-1].strip()
    if not ended or _REASONING_START.search(answer) or _REFUSAL.match(answer):
        return ""
    if form != "line":
        return answer
    lines = [line.strip() for line in answer.split("\n") if line.strip() and not line.lstrip().startswith("```")]
    # Skip a lead-in, such as "Here is the question:".
    return "".join(lines[1:2] if len(lines) > 1 and lines[0].endswith(":") else lines[:1])
