"""`sinobench list`."""

import json
from typing import Annotated, Any, Literal

from rich.table import Table
from typer import Argument

from sinobench.cli import options
from sinobench.plugin.registry import KINDS, Registry
from sinobench.report.terminal import output, plain

FIELDS = {
    "methods": ("version", "citation", "training_data", "context", "volumetric", "baseline"),
    "scenarios": ("version", "hash", "settings"),
    "datasets": ("citation", "synthetic"),
    "metrics": ("version", "unit", "best"),
}


def listing(
    kind: Annotated[
        Literal["methods", "scenarios", "datasets", "metrics"] | None,
        Argument(help="One kind; all four by default."),
    ] = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """List the methods, scenarios, data sets and metrics."""
    registry = Registry(plugin)
    records = {each: getattr(registry, each).values() for each in ([kind] if kind else KINDS)}
    if as_json:
        rows = {each: [_row(each, record) for record in records[each]] for each in records}
        print(json.dumps(rows[kind] if kind else rows, indent=2))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for each in records:
        if table.rows:
            table.add_row()
        table.add_row(plain(each, "bold"))
        for record in records[each]:
            table.add_row(plain(f"  {record.name}", "cyan"), plain(record.summary))
    output.print(table)


def _row(kind: str, record: object) -> dict[str, Any]:
    return {name: getattr(record, name) for name in ("name", "summary", *FIELDS[kind])}
