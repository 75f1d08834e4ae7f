"""A run with its exported tables, for the command line and for Python."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinobench.analysis.table import tables_of
from sinobench.api.request import Request
from sinobench.errors import InputError
from sinobench.report.columns import ALL
from sinobench.report.export import SUFFIXES, export_text
from sinobench.report.outputs import output_file, write_text
from sinobench.runs.plan import with_baselines_and_references
from sinobench.runs.records import Run
from sinobench.runs.task import Failure

Paths = str | Path | Sequence[str | Path] | None


def run_request(
    request: Request, metric: str | Sequence[str] = (), export: Paths = None
) -> tuple[list[Run], list[Path], list[Failure]]:
    """Score a request, as `sinobench.run` describes. Return the runs, the files and the errors.

    Exported tables always have the baselines and references. The runs are those asked for.
    """
    metrics = _listed(metric)
    files = [output_file(file, SUFFIXES, request.data) for file in _listed(export)]
    plan = request.plan(metrics=[name for name in metrics if name != ALL])
    asked = dict.fromkeys((s.name, c.spec) for s in plan.scenarios for c in plan.choices)
    if files and not request.baselines:
        plan = replace(plan, choices=with_baselines_and_references(plan.choices, plan.registry))
    runs, errors = request.execute(plan)

    tables, written = [table for table in tables_of(runs) if table.ranking], []
    for file in files if tables else ():  # an earlier table is worth more than an empty one
        try:
            write_text(file, export_text(tables, file.suffix, plan.registry.metrics, metrics))
            written.append(file)
        except InputError as error:
            errors.append(error)
    by_name = {(run.setup.scenario, run.setup.method): run for run in runs}
    return [by_name[name] for name in asked if name in by_name], written, errors


def _listed(given: object) -> list:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
