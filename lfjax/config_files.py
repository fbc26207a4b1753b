"""Configs from Python files, and overrides from the command line."""

import contextlib
import dataclasses
import inspect
import io
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lfjax.config import Config
from lfjax.errors import UserError, suggest

_PACKAGE = Path(__file__).parent
# A wheel carries the configs inside the package; a clone has them beside it.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def load_config(spec: str) -> Config:
    """The config that `spec` names: a file with `get_config()` or a shipped name, then perhaps ":form"."""
    path, form = _locate(spec)
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if not callable(get_config):
            raise UserError(f"{path} must define get_config(), returning an lfjax.Config.")
        if form and not inspect.signature(get_config).parameters:
            raise UserError(f"{path} has no form {form!r}: its get_config() takes no argument.")
        config = get_config(form) if form else get_config()
    except UserError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise UserError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    if not isinstance(config, Config):
        raise UserError(f"{path}: get_config() must return an lfjax.Config, not a {type(config).__name__}.")
    return config


def default_workdir(spec: str | None) -> Path:
    path, form = _locate(spec) if spec else (Path("default"), "")
    return Path("runs") / (f"{path.stem}-{form}" if form else path.stem)


def _locate(spec: str) -> tuple[Path, str]:
    name, colon, form = spec.rpartition(":")
    if not (colon and form.isidentifier()):
        name, form = spec, ""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.py")}
    path = shipped.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"--config: {name} is neither a file nor a shipped config. {suggest(path.stem, shipped)}")
    return path, form


def parse_overrides(arguments: list[str]) -> dict[str, Any]:
    """The values, by dotted name, of arguments of the form --config.SECTION.FIELD=VALUE."""
    known, overrides = Config().flat(), {}
    for argument in arguments:
        flag, _, value = argument.partition("=")
        name = flag.removeprefix("--config.").replace("-", "_")
        if name not in known:
            raise UserError(f"The config has no field {name!r}. {suggest(name, known)}")
        # One section at a time: fields of a whole config are checked against each other, once all are given.
        section, _, leaf = name.rpartition(".")
        default = getattr(Config(), section) if section else Config()
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # tyro's own complaint is a page long
                parsed = _parse(default, f"--{leaf}={value.capitalize() if isinstance(known[name], bool) else value}")
        except SystemExit:
            raise UserError(f"{name} cannot be {value!r}. `lfjax train --help` shows what each field takes.") from None
        overrides[name] = getattr(parsed, leaf)
    return overrides


def read_templates(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Replace a template's file by its text, for the user's own settings only: a run must name no file to read."""
    settings = dict(overrides)
    for name in ("generate.template", "judge.template", "interpreter.template"):
        if (given := settings.get(name)) and "{{" not in given:
            try:
                settings[name] = Path(given).expanduser().read_text("utf-8-sig")
            except (OSError, UnicodeDecodeError) as error:
                raise UserError(
                    f"{name} is neither a template with {{{{ source }}}} nor a UTF-8 file: {error}"
                ) from None
            if "{{" not in settings[name]:
                raise UserError(f"{name}: {given} never shows the source. Put {{{{ source }}}} in it.")
    return settings


def print_fields(config: Config) -> None:
    """List every field with its help and value, and exit."""
    _parse(_Arguments(config), "--help")


def split_commas(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


@dataclasses.dataclass(frozen=True)
class _Arguments:
    """Any field of the config can be set on the command line."""

    config: Config


def _parse(default: Any, argument: str) -> Any:
    import tyro

    comma_list = tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="A,B",
        instance_from_str=lambda given: split_commas(given[0]),
        is_instance=lambda value: isinstance(value, tuple),
        str_from_instance=lambda value: [",".join(value)],
    )
    registry = tyro.constructors.ConstructorRegistry()
    registry.primitive_rule(lambda info: comma_list if info.type_origin is tuple else None)
    return tyro.cli(
        type(default),
        args=[argument],
        default=default,
        prog="lfjax",
        use_underscores=True,
        config=(tyro.conf.FlagConversionOff,),
        registry=registry,
    )
