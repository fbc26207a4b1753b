"""Settings that change the whole process. Only the command line applies them: a library leaves its host alone."""

import contextlib
import ctypes
import logging
import os
import sys
from collections.abc import Iterator

from lfjax.cache import cache_folder

# On an H100, tuning each product's kernel made compiling up to seven times as slow, and the large products no faster.
_GPU_FLAGS = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0"
_owns_process = False


def configure() -> None:
    """Tune this process for lfjax. JAX reads these variables as it is imported, and the user's own values win."""
    global _owns_process
    _owns_process = True
    if _GPU_FLAGS not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{_GPU_FLAGS} {flags}"
    # JAX runs what it finds there, so the folder must be private before JAX makes it.
    cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    sys.unraisablehook = _report_unraisable


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """When a checkpoint's write fails, its other writes end after Orbax has closed their loop. That is no news."""
    if not (isinstance(unraisable.exc_value, RuntimeError) and str(unraisable.exc_value) == "Event loop is closed"):
        sys.__unraisablehook__(unraisable)


@contextlib.contextmanager
def logging_left_alone() -> Iterator[None]:
    """Orbax logs through absl, which configures the root logger for good if it finds no handler there."""
    stand_in = logging.NullHandler()
    logging.root.addHandler(stand_in)
    try:
        yield
    finally:
        logging.root.removeHandler(stand_in)


def release_freed_memory() -> None:
    """glibc keeps the holes that outgrown arrays leave between compiled programs: 13 GB, after one long generation."""
    if _owns_process and sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
