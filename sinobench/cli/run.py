"""`sinobench run`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sinobench.analysis.summary import summarise
from sinobench.analysis.table import tables_of
from sinobench.api.request import Request, with_keywords
from sinobench.api.running import run_request
from sinobench.cli import options
from sinobench.report.table import print_table
from sinobench.report.terminal import say

Metrics = Annotated[
    list[str] | None, Option(metavar="NAME", help="A metric to show, or all. Repeatable.")
]
Exports = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Write the table as .csv, .tex or .md. Repeatable."),
]
Save = Annotated[
    Path | None, Option(metavar="DIR", help="Write the images as NIfTI, and a row for each lesion.")
]


@with_keywords(options.REQUEST)
def run(
    method: options.Methods,
    scenario: options.Scenarios = None,
    metric: Metrics = None,
    export: Exports = None,
    save: Save = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Score methods, in gap60 unless told otherwise. Stored results are reused."""
    request = Request(method, scenario or None, baselines=not as_json, **keywords)
    with options.scoring():
        runs, written, errors = run_request(request, metric or (), export, save)
    if as_json:
        print(json.dumps(summarise(runs), indent=2))
    else:
        for table in tables_of(runs):
            print_table(table, request.registry.metrics, metric or ())
    for path in written:
        say(f"Wrote {path}")
    options.exit_on(errors)
