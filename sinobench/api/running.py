"""A run with its exported tables and saved images, for the command line and for Python."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinobench.analysis.table import tables_of
from sinobench.api.request import Request
from sinobench.errors import InputError
from sinobench.report.columns import ALL
from sinobench.report.export import SUFFIXES, csv_text, export_text
from sinobench.report.outputs import check_writable, output_file, write_text
from sinobench.runs.image_folder import LESION_HEADER, ImageFolder
from sinobench.runs.plan import with_baselines_and_references
from sinobench.runs.records import Run
from sinobench.runs.task import Failure

Paths = str | Path | Sequence[str | Path] | None


def run_request(
    request: Request,
    metric: str | Sequence[str] = (),
    export: Paths = None,
    save: str | Path | None = None,
) -> tuple[list[Run], list[Path], list[Failure]]:
    """Score a request, as `sinobench.run` describes. Return runs, paths written and errors.

    Exported tables always have the baselines and references. The runs are those asked for.
    """
    metrics = _listed(metric)
    files = [output_file(file, SUFFIXES, request.data_path) for file in _listed(export)]
    images = None if save is None else _image_folder(save, request.data_path, files)
    plan = request.plan(metrics=[name for name in metrics if name != ALL])
    asked = dict.fromkeys((s.name, c.spec) for s in plan.scenarios for c in plan.choices)
    if files and not request.baselines:
        plan = replace(plan, choices=with_baselines_and_references(plan.choices, plan.registry))
    runs, errors = request.execute(plan, images=images)

    tables, written = [table for table in tables_of(runs) if table.ranking], []
    if images:
        rows = list(images.lesion_rows())
        write_text(images.table, csv_text(rows) if rows else LESION_HEADER + "\r\n")
        written.append(images.table.parent)
    for file in files if tables else ():  # never replace an export with an empty one
        try:
            write_text(file, export_text(tables, file.suffix, plan.registry.metrics, metrics))
            written.append(file)
        except InputError as error:
            errors.append(error)
    by_name = {(run.setup.scenario, run.setup.method): run for run in runs}
    return [by_name[name] for name in asked if name in by_name], written, errors


def _image_folder(save: object, data: Path | None, exports: Sequence[Path]) -> ImageFolder:
    if not isinstance(save, str | Path) or save == "":
        raise InputError(f"save must be a folder, not {save!r:.40}")
    images = ImageFolder(Path(save).expanduser())
    check_writable(images.table)
    if images.table.resolve() in map(Path.resolve, exports):
        raise InputError(f"{images.table} is for the lesions; export the table under another name")
    if data and images.folder.resolve().is_relative_to(data):
        raise InputError(f"{save} is inside {data}, so its images would be read as studies")
    return images


def _listed(given: object) -> list:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
