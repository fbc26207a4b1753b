"""Faithful text from logical forms, with a language model that you cannot fine-tune."""

import importlib
from typing import TYPE_CHECKING, Any

from lfjax import runtime
from lfjax.config import Config
from lfjax.config_files import load_config
from lfjax.errors import UserError

if TYPE_CHECKING:
    from lfjax.api.evaluate import evaluate
    from lfjax.api.export import export
    from lfjax.api.run import Run, load
    from lfjax.api.train import train
    from lfjax.api.untrained import predict

__all__ = ["Config", "Run", "UserError", "evaluate", "export", "load", "load_config", "predict", "runtime", "train"]

# These bring in JAX, which `lfjax --help` should not wait for.
_MODULES = {
    "train": "train",
    "evaluate": "evaluate",
    "export": "export",
    "load": "run",
    "Run": "run",
    "predict": "untrained",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lfjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lfjax.api.{_MODULES[name]}"), name)
