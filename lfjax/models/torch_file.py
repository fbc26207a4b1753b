"""Read `pytorch_model.bin`, zipped or legacy, with an unpickler that can build nothing but arrays."""

import collections
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from lfjax.errors import UserError

_STORAGE_TYPES = {
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "BFloat16Storage": np.dtype(ml_dtypes.bfloat16).name,
    "LongStorage": "int64",
    "IntStorage": "int32",
    "ByteStorage": "uint8",
    "BoolStorage": "bool",
}


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        allowed: dict[str, Callable[..., Any]] = {
            "collections.OrderedDict": collections.OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *fields: _Tensor(*fields[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not an array")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, identifier: Any) -> str:
        _, dtype, key = identifier[:3]
        self.dtypes[key] = np.dtype(dtype)
        return key


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
            file.seek(0)
            tensors, storages = _read_zipped(file) if zipped else _read_legacy(file)
        return {name: _view(tensor, storages[tensor.storage]) for name, tensor in tensors.items()}
    except (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
    ) as error:
        raise UserError(f"Cannot read {path} as PyTorch weights: {error}.") from None


def _read_zipped(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].split("/")[0]
        unpickler = _Unpickler(archive.open(f"{root}/data.pkl"))
        tensors = unpickler.load()
        return tensors, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype) for key, dtype in unpickler.dtypes.items()
        }


def _read_legacy(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, np.ndarray]]:
    for _ in ("magic number", "protocol", "system"):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    tensors = unpickler.load()
    storages = {}
    for key in _Unpickler(file).load():
        dtype = unpickler.dtypes[key]
        count = int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
    return tensors, storages


def _view(tensor: _Tensor, storage: np.ndarray) -> np.ndarray:
    # Unlike as_strided, this constructor refuses a view that reaches outside its storage.
    strides = [stride * storage.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, storage.dtype, storage.view(np.uint8), tensor.offset * storage.itemsize, strides)
