"""A user's scanner, from a TOML file whose keys are the fields of `Scenario` and its parts."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import MISSING, asdict, fields, replace
from math import inf
from pathlib import Path
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from sinobench.errors import InputError, naming, one_of
from sinobench.scanners.masks import measured_bins
from sinobench.scanners.scenario import STANDARD_SCENARIOS, Scenario
from sinobench.scanners.shapes import MaskFile, Missing, Wedge
from sinobench.tomography.geometry import MAX_SIDE, Geometry

MAX_BYTES = 1_000_000
MAX_PARTS = 100
PARTS = {part.kind: part for part in get_args(Missing)}
KEYS = ("base", *(field.name for field in fields(Scenario)))


def read_scenario(path: Path, known: Mapping[str, Scenario]) -> Scenario:
    """Read a scenario file. What it leaves out comes from its `base`, one of `known`.

    Without a base, that is the paper's noise-free setting, or the clinical one if the file sets
    `counts`: a real count level comes with attenuation, background and fewer iterations.
    """
    path = path.expanduser()
    with naming(path):
        table = _read_toml(path)
        _check_keys(table, KEYS)
        changes = {"name": path.stem, "summary": "", **table}
        changes.pop("base", None)
        scenario = amended(_base(table, known), changes, path.parent)
        _check_name(scenario, known)
    return scenario


def amended(base: Scenario, table: Mapping[str, Any], folder: Path = Path()) -> Scenario:
    """Change the settings that a TOML table names. Paths start at `folder`."""
    values = dict(table)
    geometry, missing = values.pop("geometry", {}), values.pop("missing", None)
    scenario = replace(
        base,
        **_typed(Scenario, values),
        geometry=_geometry(base.geometry, geometry),
        missing=base.missing if missing is None else _parts(base.missing, missing, folder),
    )
    with naming("missing"):
        _check_coverage(scenario)
    return scenario


def _read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"past the limit of {MAX_BYTES:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from error


def _base(table: Mapping[str, Any], known: Mapping[str, Scenario]) -> Scenario:
    if "base" in table:
        return known[one_of("base", table["base"], known)]
    if "missing" not in table:
        raise InputError("it needs a [missing] table, or a base to take one from")
    name = "gap60" if table.get("counts", inf) == inf else "gap60-clinical"
    return next(replace(each, missing=()) for each in STANDARD_SCENARIOS if each.name == name)


def _geometry(base: Geometry, table: Any) -> Geometry:
    """`pixels` or `pixel_mm` alone keeps the field of view, so that no patient is cropped."""
    with naming("geometry"):
        values = _typed(Geometry, table)
        width_mm = base.pixels * base.pixel_mm
        if values.get("pixels", 0) > 0:
            values.setdefault("pixel_mm", width_mm / values["pixels"])
        elif "pixels" not in values and 0 < values.get("pixel_mm", 0) < inf:
            pixels = width_mm / values["pixel_mm"]
            if not 1 <= pixels <= MAX_SIDE:
                raise InputError(f"pixel_mm = {values['pixel_mm']:g} takes {pixels:g} pixels")
            values["pixels"] = round(pixels)
        values.setdefault("bins", values.get("pixels", base.pixels) * base.bins // base.pixels)
        return replace(base, **values)


def _parts(base: tuple[Missing, ...], value: Any, folder: Path) -> tuple[Missing, ...]:
    """The file's parts replace the base's. One without a `kind` amends the base's at its place."""
    tables = value if isinstance(value, list) else [value]
    if len(tables) > MAX_PARTS:
        raise InputError(f"missing: past the limit of {MAX_PARTS} parts")
    parts = []
    for index, table in enumerate(tables):
        with naming(f"missing[{index + 1}]" if len(tables) > 1 else "missing"):
            parts.append(_part(base[index] if len(base) == len(tables) else None, table, folder))
    return tuple(parts)


def _part(base: Missing | None, table: Any, folder: Path) -> Missing:
    if not isinstance(table, dict):
        raise InputError('it must be a table, with a line such as kind = "panels"')
    if "kind" in table:
        kind, kept = PARTS[one_of("kind", table["kind"], PARTS)], {}
    elif base:
        kind, kept = type(base), asdict(base)
    else:
        raise InputError(f"it needs a kind: one of {', '.join(PARTS)}")
    values = _typed(kind, table)
    if kind is MaskFile and "path" in values:
        values["path"] = (folder / values["path"].expanduser()).absolute()
    for field in fields(kind):
        if field.default is MISSING and field.name not in kept | values:
            raise InputError(f"the kind '{kind.kind}' needs {field.name}")
    return kind(**kept | values)


def _typed(record: type, table: Any) -> dict[str, Any]:
    """Check each of a table's values against the type of the record's field of that name."""
    if not isinstance(table, dict):
        raise InputError("it must be a table of keys")
    types = get_type_hints(record)
    _check_keys(table, types)
    values = {}
    for key, value in table.items():
        text = json.dumps(value, default=str, ensure_ascii=False)
        try:
            values[key] = TypeAdapter(types[key]).validate_json(text, strict=True)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"{key} {problem}, not {text:.40}") from error
    return values


def _check_keys(table: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in table:
        if key in KEYS and key not in keys:
            raise InputError(f"{key} belongs at the top of the file, above the first [table]")
        one_of("key", key, keys)


def _check_coverage(scenario: Scenario) -> None:
    """Refuse a scanner that measures nothing, wherever a patient's gap may fall."""
    moving = [p for p in scenario.missing if isinstance(p, Wedge) and p.start_degrees is None]
    fixed = [part for part in scenario.missing if part not in moving]
    seen, views = measured_bins(fixed, scenario.geometry).any(1), scenario.geometry.views
    if moving:
        widest, column = max(moving, key=lambda p: p.gap_degrees), Geometry(1, views=views)
        for start in range(views):
            if not measured_bins([widest], column, start / views)[seen].any():
                raise InputError("gap_degrees can cover every bin that the scanner measures")


def _check_name(scenario: Scenario, known: Mapping[str, Scenario]) -> None:
    name = scenario.name.strip()
    if not (0 < len(name) <= 100 and name.isprintable()):
        raise InputError("name must be 1 to 100 printable characters")
    for other in known.values():
        if other.name.casefold() == name.casefold() and other.hash != scenario.hash:
            raise InputError(
                f"the name '{name}' belongs to a registered scenario with other settings. "
                'Add a line name = "..." at the top'
            )
