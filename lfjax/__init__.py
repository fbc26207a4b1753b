"""Faithful text from logical forms, with a language model that you cannot fine-tune."""

import importlib
from typing import TYPE_CHECKING, Any

from lfjax.config import Config
from lfjax.config_files import load_config
from lfjax.errors import UserError

if TYPE_CHECKING:
    from lfjax.pipeline.evaluate import evaluate
    from lfjax.pipeline.export import export
    from lfjax.pipeline.run import Run, load
    from lfjax.pipeline.train import train

__all__ = ["Config", "Run", "UserError", "evaluate", "export", "load", "load_config", "train"]

# These bring in JAX, which `lfjax --help` should not wait for.
_PIPELINE_MODULES = {"train": "train", "evaluate": "evaluate", "export": "export", "load": "run", "Run": "run"}


def __getattr__(name: str) -> Any:
    if name not in _PIPELINE_MODULES:
        raise AttributeError(f"module 'lfjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lfjax.pipeline.{_PIPELINE_MODULES[name]}"), name)
