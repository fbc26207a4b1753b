"""The files of the public sets: from LFJAX_DATA, or else from a pinned address."""

import os
import tomllib
from importlib import resources
from pathlib import Path

from lfjax.cache import cache_folder
from lfjax.errors import UserError

PINS: dict[str, dict[str, str]] = tomllib.loads((resources.files(__package__) / "pins.toml").read_text("utf-8"))


def data_folder() -> Path:
    return Path(os.environ.get("LFJAX_DATA") or cache_folder() / "data").expanduser()


def public_file(name: str) -> Path:
    path = data_folder() / name
    if path.exists():
        return path
    import pooch

    url = PINS[name]["url"]
    try:
        return Path(pooch.retrieve(url, f"sha256:{PINS[name]['sha256']}", fname=path.name, path=path.parent))
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot download {url} ({error}). Save it as {path}, or set LFJAX_DATA to a folder that has {name}."
        ) from None
