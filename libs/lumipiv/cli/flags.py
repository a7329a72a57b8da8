"""Gives a command its options as flags."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from lumipiv.options import Options

Command = TypeVar("Command", bound=Callable[..., Any])
_OPTIONS = Group("Options")


def with_options(command: Command, without: Collection[str] = (), model: type[BaseModel] = Options) -> Command:
    """The parser then sees each option of the model in place of the command's **flags."""
    *own, _ = inspect.signature(command).parameters.values()
    flags = [_flag(name, field) for name, field in model.model_fields.items() if name not in without]
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    return command


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """An option as text, since `check_options` alone reads and checks it."""
    is_switch = field.annotation is bool
    usual = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    usual = ("on" if usual else "off") if is_switch else usual
    text = f"{field.description}" + ("" if usual is None else f" Default: {usual}.")
    style = Parameter(help=text, group=_OPTIONS, negative=f"--no-{name}" if is_switch else ())
    kind = Annotated[bool | None, style] if is_switch else Annotated[str | None, style]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
