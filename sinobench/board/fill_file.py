"""`fill.toml`: the tables that a board should have. docs/maintaining.md gives the format."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from sinobench.board.add import AddOptions
from sinobench.board.documents import read_text
from sinobench.board.entry import EntryFilter
from sinobench.errors import InputError, naming, one_of
from sinobench.plugin.options import parse_spec
from sinobench.plugin.registry import Registry
from sinobench.runs.records import Sampling

NAME = "fill.toml"


@dataclass(frozen=True)
class WantedTable:
    """A table's methods, without the baselines and references, and how they are scored.

    `about` has the description and the credit, for data that are given by path.
    """

    data: str
    scenario: str
    methods: list[str]
    sampling: Sampling
    about: AddOptions

    @property
    def name(self) -> str:
        return f"{self.data}/{self.scenario}"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Data(_Strict):
    description: str = Field(min_length=1)
    credit: str = Field(min_length=1)


class _Tables(_Strict):
    data: str
    scenarios: list[str]
    without: list[str] = []
    slices: int | None = None
    draws: int = 1
    lesion_response: bool = False


class _File(_Strict):
    format: Literal[1] = 1
    methods: list[str]
    data: dict[str, _Data] = {}
    tables: list[_Tables]


def read_wanted(folder: Path, registry: Registry) -> list[WantedTable]:
    """Read a board's `fill.toml`, and check its names. The most important table comes first."""
    with naming(path := folder / NAME):
        file = _File.model_validate(tomllib.loads(read_text(path)))
        for spec in file.methods:
            registry.method(spec)
        about = {name: AddOptions(d.summary, d.citation) for name, d in registry.datasets.items()}
        about |= {name: AddOptions(d.description, d.credit) for name, d in file.data.items()}
        wanted: dict[str, WantedTable] = {}
        for group in file.tables:
            left_out = [one_of("method", spec, file.methods) for spec in group.without]
            methods = [spec for spec in file.methods if spec not in left_out]
            sampling = Sampling(group.slices, group.draws, lesion_response=group.lesion_response)
            data = one_of("data set or [data.NAME] section", group.data, about)
            for name in group.scenarios:
                scenario = one_of("scenario", name, registry.scenarios)
                table = WantedTable(data, scenario, methods, sampling, about[data])
                if wanted.setdefault(table.name, table) is not table:
                    raise InputError(f"it lists {table.name} twice")
        return list(wanted.values())


def select_tables(tables: list[WantedTable], only: EntryFilter) -> list[WantedTable]:
    """Keep the tables and methods that a filter names. A method's name selects all its options."""
    specs = dict.fromkeys(spec for table in tables for spec in table.methods)
    for name in only.methods:
        one_of("method", name, specs | dict.fromkeys(parse_spec(spec)[0] for spec in specs))
    chosen = [s for s in specs if not only.methods or {s, parse_spec(s)[0]} & {*only.methods}]
    selected = [
        replace(table, methods=[spec for spec in table.methods if spec in chosen])
        for table in tables
        if (not only.datasets or table.data in only.datasets)
        and (not only.scenarios or table.scenario in only.scenarios)
    ]
    if unknown := {*only.scenarios} - {table.scenario for table in selected}:
        raise InputError(f"{NAME} lists no such table in {min(unknown)}")
    return selected
