"""The errors that reach users as one short message."""

import difflib
import importlib
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import inf
from types import ModuleType


class InputError(ValueError):
    """A file, name or option that cannot be used. The command line exits with 2."""


class MethodError(RuntimeError):
    """A method raised or broke its contract. The command line exits with 1."""


class Unsupported(Exception):
    """A method raises this, with the reason, to decline a scan. It does not count as a failure."""


def describe(error: BaseException) -> str:
    """Return an error's cause in one line, with its type unless the message is sinobench's own."""
    if isinstance(error, InputError | MethodError | Unsupported):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Re-raise any error as an `InputError` that starts with the file or key that caused it."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{place}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    from pydantic import ValidationError

    match error:
        case InputError():
            return str(error)
        case ValidationError():
            first = error.errors()[0]
            return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        case UnicodeDecodeError():
            return "it is not UTF-8 text; save it as UTF-8"
        case json.JSONDecodeError():
            return f"it is not valid JSON: {error}"
        case EOFError():
            return "the file is cut short"
        case OSError(strerror=str(text)):
            return text
    return f"it cannot be read: {describe(error)}"


def one_of(noun: str, name: object, names: Collection[str]) -> str:
    """Return the name if it is among `names`. Otherwise refuse it, and suggest the closest."""
    if isinstance(name, str) and name in names:
        return name
    close = difflib.get_close_matches(f"{name!s:.100}".lower(), names, n=1, cutoff=0.7)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from {', '.join(names)}."
    raise InputError(f"unknown {noun} {name!r:.60}. {hint}")


def check_range(record: object, name: str, low: float, high: float = inf) -> None:
    """Refuse a record whose field `name` is not a finite number from `low` to `high`."""
    value = getattr(record, name)
    if not (low <= value <= high and value < inf):
        bounds = f"at least {low:g}" if high == inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {bounds}, not {value!r}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or fail with the command that installs its `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{module} is not installed. In sinobench's folder, run `uv sync --extra {extra}` "
            f"or `pip install '.[{extra}]'`."
        ) from error
