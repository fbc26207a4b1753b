"""Where text may go, and which key goes with it."""

import os
from collections.abc import Collection

from lfjax.cache import Store, content_key
from lfjax.config import Config, LLMConfig, check_address, field_name
from lfjax.errors import UserError

_OPENAI = "https://api.openai.com/v1"
NO_KEY = "no-key"


def address_of(config: LLMConfig) -> str:
    address = config.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI
    check_address(address, "OPENAI_BASE_URL")  # a config has checked its own
    return address.rstrip("/")


def is_openai(address: str) -> bool:
    return address == _OPENAI


def is_users_openai(address: str) -> bool:
    """Whether the user's OPENAI_ variables are meant for this address."""
    return is_openai(address) or address == os.environ.get("OPENAI_BASE_URL", "").rstrip("/")


def key_variable(address: str, section: str = "llm") -> str:
    """A pool's LLMs may have different providers, and none may get another's key: llm2 has LFJAX_API_KEY_2."""
    if is_users_openai(address):
        return "OPENAI_API_KEY"
    number = section.removeprefix("llm")
    return f"LFJAX_API_KEY_{number}" if number.isdigit() else "LFJAX_API_KEY"


def key_for(address: str, section: str = "llm") -> str:
    key = os.environ.get(variable := key_variable(address, section), "").strip()
    if not key and is_openai(address):
        raise UserError("OpenAI needs a key. Set OPENAI_API_KEY.")
    if not (key.isascii() and key.isprintable()):  # the HTTP library's own complaint would quote it
        raise UserError(f"{variable} holds a character that no key has. Set it again.")
    return key or NO_KEY


def remember_named(config: Config, named: Collection[str]) -> None:
    """Note each address that the user has now named, by giving the fields in `named` themselves."""
    for section, llm in config.llms().items():
        fields = [_address_field(llm, config.owner_of(section))] + ["llm.extra_body"] * bool(llm.extra_body)
        if llm.is_api and all(field in named for field in fields):
            Store("addresses").put({_consent(llm): b"named"})


def require_named(config: LLMConfig, section: str) -> None:
    """A run folder is someone's data: an address in it gets neither text nor a key on its word alone."""
    if Store("addresses").get(_consent(config)) is None:
        raise UserError(
            f"This run would send your text to {address_of(config)!r}, which you have not named. To allow that, give "
            f"the address in its config.json yourself, as --config.{_address_field(config, section)}=..."
            f"{' with --config.llm.extra_body=...' * bool(config.extra_body)}, or give another LLM."
        )


def _address_field(config: LLMConfig, section: str) -> str:
    return field_name(section, "base_url" if config.base_url else "model")


def _consent(config: LLMConfig) -> str:
    # Extra fields can make a trusted server pass text on, through a tool for instance.
    return content_key(address_of(config), config.extra_body)
