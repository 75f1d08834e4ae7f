"""A method's options, from the text `NAME:key=value,...` to typed keyword arguments."""

import inspect
import os
import re
import sys
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from sinobench.errors import InputError

WORD = re.compile(r"[\w-]+")


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split a spec into name and options."""
    name, _, text = spec.partition(":")
    return name.strip(), parse_options(text, spec)


def parse_options(text: str, spec: str) -> dict[str, str]:
    """Read `key=value,...`, a part of `spec`. A comma ends a value only where `key=` follows."""
    options: dict[str, str] = {}
    for item in re.split(r",(?=\s*\w[\w.\[\]]*\s*=)", text) if text else []:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (equals and key and value):
            raise InputError(f"'{item}' in '{spec}' is not of the form key=value")
        if key in options:
            raise InputError(f"'{spec}' sets {key} twice")
        options[key] = value
    return options


def parameters(function: Callable[..., Any], given: int = 0) -> dict[str, inspect.Parameter]:
    """The parameters that can be set by name, after the first `given`."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    rest = list(signature.parameters.values())[given:]
    return {p.name: p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def check_names(options: Mapping[str, str], known: Mapping[str, Any], owner: str) -> None:
    for key in options:
        if key not in known:
            offer = f"its options are {', '.join(known)}" if known else "it takes none"
            raise InputError(f"{owner} has no option '{key}'; {offer}")


def bind_options(
    function: Callable[..., Any], options: Mapping[str, str], owner: str, given: int = 0
) -> Callable[..., Any]:
    """Return `function` with `options` converted from text to its parameters' types and bound.

    Errors name `owner`. The first `given` parameters are not options.
    """
    known = parameters(function, given)
    check_names(options, known, owner)
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"{owner} needs the option {name}=VALUE")
    values = {key: _convert(text, known[key], function, owner) for key, text in options.items()}
    return partial(function, **values)


def path_options(function: Callable[..., Any], given: int) -> dict[str, tuple[list[str], bool]]:
    """Find the options of type `Path` or plain text. A number or a `Literal` never holds a path.

    Each comes with the paths in its default, and whether it is a keyword: text whose default is a
    plain word, such as `mode="fast"`.
    """
    found = {}
    for name, parameter in parameters(function, given).items():
        default, types = parameter.default, list(_leaves(_type(parameter, function)))
        is_path = any(hasattr(kind, "__fspath__") for kind in types)
        if is_path or str in types or Any in types or isinstance(default, list | tuple):
            values = default if isinstance(default, list | tuple) else [default]
            texts = [v for v in values if isinstance(v, str) and v.strip("./\\~")]
            paths = [os.fspath(v) for v in values if isinstance(v, os.PathLike)]
            found[name] = texts + paths, not is_path and any(map(WORD.fullmatch, texts))
    return found


def _leaves(annotation: Any) -> Iterator[Any]:
    """Yield the plain types in an annotation: `Path` and `NoneType` for `list[Path] | None`."""
    if get_origin(annotation) is not Literal:
        yield get_origin(annotation) or annotation
        for argument in get_args(annotation):
            yield from _leaves(argument)


def _convert(text: str, parameter: inspect.Parameter, function: Any, owner: str) -> Any:
    from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

    try:
        adapter = TypeAdapter(_type(parameter, function), config=ConfigDict(allow_inf_nan=False))
    except PydanticUserError as error:
        raise InputError(f"{owner}: the option {parameter.name} cannot be set from text") from error
    problem = ""
    for read in (adapter.validate_json, adapter.validate_python):  # 3 before "3", where both fit
        try:
            value = read(text)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
        else:
            return value.expanduser() if isinstance(value, Path) else value
    raise InputError(f"{owner}: bad option {parameter.name}={text}. {problem}")


def _type(parameter: inspect.Parameter, function: Any) -> Any:
    """Return the annotation if it resolves at run time, otherwise the default's type."""
    if isinstance(parameter.annotation, str):
        function = inspect.unwrap(getattr(function, "func", function))
        with suppress(NameError, AttributeError, KeyError, SyntaxError, TypeError):
            names = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
            return eval(parameter.annotation, names)
    elif parameter.annotation is not parameter.empty and not any(
        isinstance(leaf, ForwardRef) for leaf in _leaves(parameter.annotation)
    ):
        return parameter.annotation
    kinds = (kind for kind in (bool, int, float, str, Path) if isinstance(parameter.default, kind))
    return next(kinds, int | float | bool | str)
