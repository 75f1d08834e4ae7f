"""Entries: published runs, kept in a board's folder. docs/maintaining.md gives the format.

    DATA/SCENARIO/METHOD.json    what was run, on what, and the command that reproduces it
    DATA/SCENARIO/METHOD.csv     one row of scores for each study

A board keeps the protocol that it began with at its top, and each later one in `protocol-N/`.

Entries come from strangers: every field is checked on reading, and none is ever executed.
"""

import csv
import io
import json
import re
import shlex
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from sinobench.board.documents import read_document, read_text
from sinobench.contract.dataset import patient_of
from sinobench.errors import InputError, naming
from sinobench.files import hash_values, replacing
from sinobench.runs.records import Result, Run, Sampling, Setup
from sinobench.runs.store import slug
from sinobench.scanners.scenario import PROTOCOL_VERSION

FORMAT = 1
DIGITS = 5


@dataclass(frozen=True)
class Entry:
    """A complete run on the board. Its results have no scores for single slices.

    `sinobench.board.standing` says whether it was reproduced.

    Attributes:
        package: The package or the plugin file that holds the method, if it is not bundled.
        local_data: Whether the data were given as a path, and so cannot be selected by name.
        subfolder: "protocol-N/" if it is kept in its protocol's folder, and otherwise empty.
    """

    run: Run
    package: str = ""
    local_data: bool = False
    subfolder: str = ""

    @cached_property
    def name(self) -> str:
        """Its path in the board's folder, without a suffix. It is safe in a URL."""
        return f"{self.subfolder}{self.table}/{file_name(self.run.setup.method)}"

    @cached_property
    def table(self) -> str:
        """DATA/SCENARIO: the entries of one protocol that share it are ranked together."""
        return f"{file_name(self.run.setup.dataset)}/{file_name(self.run.setup.scenario)}"

    @property
    def protocol(self) -> int:
        return self.run.setup.identity["protocol"]

    @property
    def archived(self) -> bool:
        """Whether its protocol is an earlier one. It is then shown, but cannot be recomputed."""
        return 1 <= self.protocol < PROTOCOL_VERSION

    @property
    def claims_gain(self) -> bool:
        """Whether it has a gain to verify: it has scores, and is no baseline or reference."""
        return self.run.setup.role == "method" and not self.run.unsupported

    @property
    def patients(self) -> list[str]:
        return list(dict.fromkeys(map(patient_of, self.run.studies)))

    @property
    def command(self) -> str:
        """The command that reproduces it. A reference has no name to run, so it uses `all`."""
        setup = self.run.setup
        words = ["--method", "all" if setup.role == "reference" else setup.method]
        words += ["--scenario", setup.scenario]
        words += ["--data", f"path/to/{setup.dataset}" if self.local_data else setup.dataset]
        words += ["--split", self.run.split] * (self.run.split != "test")
        words += ["--patients", str(len(self.patients))] * (not self.run.whole_split)
        for name, value in setup.sampling.changed.items():
            words += [f"--{name}", str(value)]
        words += ["--lesion-response"] * setup.sampling.lesion_response
        words += ["--plugin", self.package] * self.package.endswith(".py")
        return shlex.join(["sinobench", "run", *words])

    @property
    def digest(self) -> str:
        """A hash of the content of its two files."""
        head, table = _texts(self)
        return hash_values(json.loads(head), table)


@dataclass(frozen=True)
class EntryFilter:
    """Selects runs by name. An empty field selects all, and a method may include its options."""

    methods: Collection[str] = ()
    scenarios: Collection[str] = ()
    datasets: Collection[str] = ()

    def selects(self, entry: Entry) -> bool:
        setup, methods = entry.run.setup, self.methods
        return (
            (not methods or setup.method in methods or setup.identity.get("name") in methods)
            and (not self.scenarios or setup.scenario in self.scenarios)
            and (not self.datasets or setup.dataset in self.datasets)
        )


class _About(BaseModel):
    version: str
    summary: str
    citation: str
    training_data: str
    data_summary: str
    data_citation: str


class _Identity(BaseModel):
    protocol: int
    name: str
    version: str
    options: dict[str, str]
    source: str
    weights: str
    scenario: dict[str, Any]
    metrics: dict[str, str]


class _Head(BaseModel):
    model_config = ConfigDict(extra="forbid")

    command: str
    package: str = Field(max_length=200)
    local_data: bool
    track: str | None = Field(pattern="^(completion|reconstruction)$")
    unsupported: str | None
    created: str = Field(pattern=r"^\d{4}-\d\d-\d\d")
    environments: list[dict[str, str]]
    setup: Setup


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, float]  # the metrics

    study: str
    fingerprint: str
    slices: PositiveInt
    seconds: NonNegativeFloat
    clipped_bins: NonNegativeInt
    environment: NonNegativeInt


def read_board(folder: Path) -> list[Entry]:
    """Read every entry in a board's folder, in order of name."""
    paths = [*folder.glob("*/*/[!.]*.json"), *folder.glob("protocol-*/*/*/[!.]*.json")]
    entries: dict[tuple[int, str, str], Entry] = {}
    for entry in (_read_entry(path, folder) for path in sorted(paths)):
        first = entries.setdefault((entry.protocol, entry.table, entry.run.setup.method), entry)
        if first is not entry:
            raise InputError(f"{folder} holds one entry twice: {first.name} and {entry.name}")
    return list(entries.values())


def current_subfolder(board: Collection[Entry]) -> str:
    """Return the `Entry.subfolder` in which a board keeps the entries of today's protocol."""
    own = f"protocol-{PROTOCOL_VERSION}/"
    apart = any(entry.protocol != PROTOCOL_VERSION or entry.subfolder == own for entry in board)
    return own if apart else ""


def _read_entry(path: Path, folder: Path) -> Entry:
    head = read_document(path, _Head, FORMAT)
    results = _read_results(path.with_suffix(".csv"), head)
    studies = {result.study: result.fingerprint for result in results}
    run = Run(head.setup, "test", True, studies, [], {result.study: result for result in results})
    entry = Entry(run, head.package, head.local_data)
    with naming(path):
        _About.model_validate(head.setup.about)
        _Identity.model_validate(head.setup.identity, strict=True)
        if head.setup.role not in ("method", "baseline", "reference"):
            raise InputError("its role must be method, baseline or reference")
        place = path.relative_to(folder).with_suffix("")
        if len(place.parts) > 3:
            entry = replace(entry, subfolder=f"protocol-{entry.protocol}/")
        if place.as_posix() != entry.name:
            raise InputError(f"it belongs at {entry.name}.json")
        if head.command != entry.command:
            raise InputError("its command does not match its setup")
    return entry


def write_entry(entry: Entry, folder: Path) -> None:
    """Write an entry into a board's folder, in place of any earlier one of its name."""
    head, table = _texts(entry)
    paths = folder / f"{entry.name}.json", folder / f"{entry.name}.csv"
    # Neither file is replaced until both are written, so a full disk leaves the earlier entry.
    with naming(f"cannot write {paths[0]}"), replacing(paths[0]) as a, replacing(paths[1]) as b:
        a.write_text(head, encoding="utf-8", newline="")
        b.write_text(table, encoding="utf-8", newline="")


def _read_results(path: Path, head: _Head) -> list[Result]:
    with naming(path):
        rows = csv.DictReader(io.StringIO(read_text(path)))
        if not {*_Row.model_fields} <= {*(rows.fieldnames or ())}:
            raise InputError(f"its first line must name the columns {','.join(_Row.model_fields)}")
        numbered = [(rows.line_num, row) for row in rows if any(row.values())]
        if not numbered or len({row["study"] for _, row in numbered}) < len(numbered):
            raise InputError("it must have one row for each study")
    return [_result(f"{path}, line {line}", row, head) for line, row in numbered]


def _result(place: str, cells: dict[str, Any], head: _Head) -> Result:
    with naming(place):
        row = _Row.model_validate({column: cell for column, cell in cells.items() if cell != ""})
        if row.environment >= len(head.environments):
            raise InputError(f"the entry has no environment {row.environment}")
    return Result(
        **row.model_dump(include={"study", "fingerprint", "slices", "seconds", "clipped_bins"}),
        metrics=row.model_extra or {},
        track=head.track,
        unsupported=head.unsupported,
        scored=[],
        slice_psnr=[],
        environment=head.environments[row.environment],
        created=head.created,
    )


def _texts(entry: Entry) -> tuple[str, str]:
    """Return the texts of an entry's JSON and CSV files."""
    run = entry.run
    results = [run.results[study] for study in run.studies]
    environments = list({hash_values(r.environment): r.environment for r in results}.values())
    head = {
        "format": FORMAT,
        "command": entry.command,
        "package": entry.package,
        "local_data": entry.local_data,
        "track": run.track,
        "unsupported": run.unsupported,
        "created": max(result.created for result in results),
        "environments": environments,
        "setup": asdict(run.setup),
    }
    metrics = sorted({name for result in results for name in result.metrics})
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow([*_Row.model_fields, *metrics])
    for r in results:
        facts = r.study, r.fingerprint, r.slices, f"{r.seconds:.3g}", r.clipped_bins
        scores = (f"{r.metrics[name]:.{DIGITS}g}" if name in r.metrics else "" for name in metrics)
        writer.writerow([*facts, environments.index(r.environment), *scores])
    return json.dumps(head, indent=1, ensure_ascii=False) + "\n", table.getvalue()


def table_sampling(run: Run) -> Sampling:
    """Return the sampling that a table's runs share. Lesion response changes no other score."""
    return replace(run.setup.sampling, lesion_response=False)


def file_name(name: str) -> str:
    """Make a name safe for files and URLs. Different names stay different, even ignoring case."""
    safe = slug(name).lower().replace("=", "_")
    unchanged = safe == name and not re.search(r"-[0-9a-f]{6}$", name)
    return safe if unchanged else f"{safe}-{hash_values(name)[:6]}"
