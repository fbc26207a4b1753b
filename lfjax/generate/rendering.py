"""Prompt templates, rendered in a sandbox: one may come from someone else's run."""

import re
import secrets
from importlib import resources
from typing import Any

import jinja2
import jinja2.meta
import jinja2.sandbox

from lfjax.errors import UserError
from lfjax.llm.protocol import Message, Prompt

_MAX_CHARACTERS = 4_000_000
_ROLES = ("system", "user", "assistant")
# No text can guess this, so none can open a turn of its own.
_TURN = secrets.token_hex(16)


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        raise jinja2.sandbox.SecurityError(f"{operator} is not available in a prompt")


def _turn(role: str) -> str:
    if role not in _ROLES:
        raise jinja2.TemplateError(f"turn() takes one of {', '.join(_ROLES)}")
    return f"{_TURN}{role}{_TURN}"


class Template:
    """The user's template text, or else the shipped one called `default`."""

    def __init__(self, text: str | None, default: str, field: str) -> None:
        self._field = field
        text = text or (resources.files(__package__) / "templates" / f"{default}.jinja").read_text("utf-8")
        sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
        try:
            self._template = sandbox.from_string(text, {"turn": _turn})
            used = jinja2.meta.find_undeclared_variables(sandbox.parse(text))
        except jinja2.TemplateSyntaxError as error:
            raise UserError(f"{field}, line {error.lineno}: {error.message}") from None
        if "source" not in used:
            raise UserError(f"{field} never shows the source. Put {{{{ source }}}} in it.")

    def render(self, **values: Any) -> Prompt:
        pieces, size = [], 0
        try:
            for piece in self._template.generate(values):
                pieces.append(piece)
                if (size := size + len(piece)) > _MAX_CHARACTERS:
                    raise ValueError(f"the prompt is longer than {_MAX_CHARACTERS:,} characters")
        except Exception as error:  # a template is a program, and can fail in any way
            raise UserError(f"{self._field}: {error}. A template can use: {', '.join(values)}.") from None
        opening, *turns = re.split(f"{_TURN}(\\w+){_TURN}", "".join(pieces))
        if not turns:
            return opening
        messages = map(Message, ["system", *turns[::2]], (content.strip() for content in [opening, *turns[1::2]]))
        return tuple(message for message in messages if message.content)
