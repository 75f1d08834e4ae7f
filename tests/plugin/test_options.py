from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pytest

from sinobench.errors import InputError
from sinobench.plugin.options import bind_options, parse_spec

if TYPE_CHECKING:
    from decimal import Decimal


def method(
    steps: int | None = None,
    gain=1.0,
    flag=False,
    name="a",
    anything=None,
    folder=Path(),
    mode: Literal[1, 2] = 1,
    sizes: "list[int]" = (),  # noqa: UP037
    unresolved: "Decimal" = 1.0,  # noqa: UP037
    deferred: Decimal = 1.0,
    partly_unresolved: list[Decimal] | None = 1.0,
    error: InputError = None,
):
    return locals()


def value(option):
    _, options = parse_spec(f"m:{option}")
    return bind_options(method, options, "m")()[next(iter(options))]


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("m", {}),
        (" m : a = 1 , b = x y ", {"a": "1", "b": "x y"}),
        ("m:sizes=[1,2],path=C:\\a,b", {"sizes": "[1,2]", "path": "C:\\a,b"}),
    ],
)
def test_specs(spec, options):
    assert parse_spec(spec) == ("m", options)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("steps=3", 3),
        ("steps=null", None),
        ("gain=2", 2.0),
        ("gain=1e-3", 0.001),
        ("flag=True", True),
        ("name=007", "007"),
        ("anything=3", 3),
        ("anything=three", "three"),
        ("folder=~/a", Path.home() / "a"),
        ("mode=2", 2),
        ("sizes=[1,2]", [1, 2]),
        ("unresolved=0.5", 0.5),
        ("deferred=0.5", 0.5),
        ("partly_unresolved=0.5", 0.5),
    ],
)
def test_values_take_their_parameters_type(option, expected):
    assert (value(option), type(value(option))) == (expected, type(expected))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("steps=2.5", "bad option steps=2.5"),
        ("gain=0,5", "bad option gain=0,5"),
        ("gain=nan", "finite"),
        ("mode=3", "1 or 2"),
        ("error=x", "cannot be set from text"),
        ("step=1", "no option 'step'; its options are steps, gain"),
        ("steps=", "not of the form key=value"),
        ("steps=1,steps=2", "sets steps twice"),
    ],
)
def test_bad_options_name_their_cause(option, cause):
    with pytest.raises(InputError, match=cause):
        value(option)
