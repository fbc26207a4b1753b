"""The usable part of what a model said."""

import re

from lfjax.llm.protocol import Form

_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]")
_REASONING_START = re.compile(r"<(?:think|thinking|reasoning)>|\[THINK\]")
# Narrow on purpose: "Sorry, I can't find that flight" may be just the text that the user wants.
_REFUSAL = re.compile(
    r"^(?:(?:I['’]m |I am )?sorry,? (?:but )?)?I(?: can['’]?t| cannot| won['’]t|['’]m unable to| am unable to) "  # noqa: RUF001
    r"(?:(?:help|assist)(?: you)? with|comply with|provide|fulfil+) (?:that|this|your)(?: request| query| task)?"
    r"(?:[.!]|$)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"(?:sure|certainly|of course|okay)[!.,]?|.*:", re.IGNORECASE)
_PROMISE = re.compile(r"\bhere(?: is| are|.s)\b.*:$", re.IGNORECASE)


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
    while len(lines) > 1 and _LEAD_IN.fullmatch(lines[0]):
        del lines[0]
    return "" if not lines or _PROMISE.search(lines[0]) else lines[0]
