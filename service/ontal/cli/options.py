"""Turns the settings classes into options: a flag beats a variable, which beats the TOML file."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from ontal.settings import VARIABLE_PREFIX, read_settings_file


def _use_settings_file(context: typer.Context, path: Path | None) -> None:
    if path:
        os.environ["ONTAL_CONFIG"] = str(path)  # so that `ontal --config F serve` reaches serve
        context.default_map = read_settings_file(path)


def _use_home(folder: Path | None) -> None:
    if folder:
        os.environ["ONTAL_HOME"] = str(folder)


def _use_registry(location: str | None) -> None:
    if location:
        os.environ["ONTAL_REGISTRY"] = location


ConfigOption = Annotated[
    Path | None,
    typer.Option(
        envvar="ONTAL_CONFIG", is_eager=True, callback=_use_settings_file, help="A settings file."
    ),
]
HomeOption = Annotated[
    Path | None,
    typer.Option(envvar="ONTAL_HOME", callback=_use_home, help="Where models and state are kept."),
]
RegistryOption = Annotated[
    str | None,
    typer.Option(
        envvar="ONTAL_REGISTRY",
        callback=_use_registry,
        show_default=False,
        help="The models' folder or fsspec URL; by default HOME/models.",
    ),
]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter whose type is a settings class by one option for each field."""
    parameters = inspect.signature(command, eval_str=True).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation
        for each in parameters
        if get_origin(each.annotation) is None and is_dataclass(each.annotation)
    }
    options = [
        _keyword(
            setting.name,
            Annotated[
                setting.type,
                typer.Option(
                    _flags(setting.name.replace("_", "-"), setting.type, setting.default),
                    envvar=VARIABLE_PREFIX + setting.name.upper(),
                    **setting.metadata,
                ),
            ],
            setting.default,
        )
        for group in groups.values()
        for setting in fields(group)
    ]
    options += [
        _keyword("config", ConfigOption, None),
        _keyword("home", HomeOption, None),
        _keyword("registry", RegistryOption, None),
    ]

    @functools.wraps(command)
    def run(config: Path | None, home: Path | None, registry: str | None, **values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        command(**values)

    expanded = [each for each in parameters if each.name not in groups] + options
    run.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in expanded}
    return run


def _flags(name: str, kind: object, default: object) -> str:
    """A switch that is not off by default needs both directions."""
    return f"--{name}/--no-{name}" if kind == bool | None or default is True else f"--{name}"


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default
    )
