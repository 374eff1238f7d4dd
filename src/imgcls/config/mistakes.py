"""Tells whether an error from a `_target_` is a mistake in the keys, or a bug whose traceback the user needs."""

import inspect
import re
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ..errors import UserError
from ..system.files import PACKAGE

_LIBRARIES = Path(sysconfig.get_path("purelib")).resolve()
_BAD_ARGUMENT = re.compile(r"(?:unexpected|multiple values for) (?:keyword )?argument '(\w+)'")


def mistake_in_keys(error: Exception, key: str, node: dict[str, Any]) -> UserError | None:
    target, cause = str(node["_target_"]), error
    while isinstance(cause, InstantiationException) and isinstance(cause.__cause__, Exception):
        if inner := re.match(r"Error (?:in call to|locating) target '(.*?)'", str(cause)):
            target = inner[1]
        if str(cause).startswith("Error locating"):
            return _missing_target(cause, key, target)
        cause = cause.__cause__
    if isinstance(cause, UserError):
        return UserError(str(cause))
    if isinstance(cause, ValidationError) and cause.title == "DataOptions":
        return _invalid_options(cause, key)

    from ..models.classifier import NETS, TIMM_NET  # only now, as early.py must import no torch

    called = get_object(target)
    if _is_library(called) or target == f"{NETS}.{TIMM_NET}" or _is_bad_call(cause, called, node):
        return UserError(f"{key}: {cause}\nCheck the keys under {key}; --cfg job prints them.")
    return _wrong_type(called, key, node) if isinstance(cause, TypeError | ValueError) else None


def _missing_target(error: BaseException, key: str, target: str) -> UserError | None:
    """None where the file is there, and fails while it is imported."""
    while error.__cause__:
        error = error.__cause__
    no_module = isinstance(error, ModuleNotFoundError) and f"{target}.".startswith(f"{error.name}.")
    no_name = isinstance(error, AttributeError) and error.name in target.split(".")
    if no_module or no_name:
        return UserError(
            f"{key}._target_={target} cannot be found: {error}. Write it as {PACKAGE.name}.FOLDER.FILE.CLASS."
        )
    return None


def _invalid_options(error: ValidationError, key: str) -> UserError:
    reasons: dict[str, list[str]] = {}
    for fault in error.errors():
        reasons.setdefault(f"{key}.{fault['loc'][0]}={fault['input']}", []).append(fault["msg"])
    return UserError("\n".join(f"{setting}: {'; or: '.join(why)}." for setting, why in reasons.items()))


def _is_library(called: Any) -> bool:
    """The user has not written a library's code, so what it refuses must be their keys."""
    file = Path(getattr(inspect.getmodule(called), "__file__", None) or _LIBRARIES).resolve()
    is_installed = file.is_relative_to(_LIBRARIES) or "site-packages" in file.parts
    return is_installed and not file.is_relative_to(PACKAGE)


def _is_bad_call(error: Exception, called: Any, node: dict[str, Any]) -> bool:
    """A key that the target does not take, or an argument of it that no key gives."""
    if not isinstance(error, TypeError):
        return False
    if unexpected := _BAD_ARGUMENT.search(str(error)):
        return unexpected[1] in node
    return bool(re.match(rf"{re.escape(called.__qualname__)}(\.__init__)?\(\) missing \d+ required", str(error)))


def _wrong_type(called: Any, key: str, node: dict[str, Any]) -> UserError | None:
    for name, parameter in inspect.signature(called).parameters.items():
        if node.get(name) is not None and "_target_" not in repr(node[name]):
            with suppress(PydanticUserError):  # a type that pydantic cannot check, or none at all
                try:
                    TypeAdapter(parameter.annotation).validate_python(node[name])
                except ValidationError as error:
                    return UserError(f"{key}.{name}={node[name]}: {error.errors()[0]['msg']}.")
    return None
