"""`sinobench data fetch` and `sinobench data info`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from rich.table import Table
from typer import Argument, Option, Typer

from sinobench.cli import options
from sinobench.contract.dataset import SPLITS, Dataset, patient_of
from sinobench.errors import InputError
from sinobench.plugin.registry import Registry
from sinobench.report.terminal import output, plain, progress_bar, say
from sinobench.runs.plan import of_first_patients
from sinobench.tomography.geometry import Geometry

app = Typer(no_args_is_help=True, help="Download a cohort, or look at a data set.")


@app.command()
def fetch(
    name: Annotated[str, Argument(help="A cohort; `sinobench list datasets` names them.")],
    patients: options.Patients = None,
    plugin: options.Plugins = None,
) -> None:
    """Download a cohort into the cache, test patients first. The same command again resumes."""
    datasets = Registry(plugin).datasets
    fetchers = {each.name: each.fetch for each in datasets.values() if each.fetch}
    if name not in fetchers:
        raise InputError(f"'{name}' is not a cohort to fetch. Choose from {', '.join(fetchers)}.")
    fetchers[name](patients)


@app.command()
def info(
    data: Annotated[str, Argument(metavar="NAME|PATH", help="A data set, a scan or a folder.")],
    split: Annotated[
        Literal["test", "validation", "train"],
        Option(metavar="test|validation|train", help="Which split's patients to show."),
    ] = "test",
    patients: Annotated[int, Option(min=1, max=200, metavar="N", help="How many to show.")] = 12,
    out: Annotated[
        Path | None, Option(metavar="FILE.png", help="The picture; results/NAME.png by default.")
    ] = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Count a data set's patients, describe the first few, and draw a contact sheet of them."""
    from sinobench.report.contact_sheet import draw_contact_sheet, thumbnail_of

    dataset = Registry(plugin).dataset(data)
    out = out or Path("results", f"{dataset.name.replace('/', '_')}.png")
    if out.suffix.lower() != ".png":
        raise InputError(f"{out}: the contact sheet's name must end in .png")
    studies = dataset.studies(split)  # a generator's may be endless
    studies = studies[:patients] if dataset.synthetic else of_first_patients(studies, patients)
    thumbnails, errors = [], []
    with progress_bar("Reading", len(studies)) as bar:
        for done, study in enumerate(studies, start=1):
            try:
                thumbnails.append(thumbnail_of(study, dataset.load(study, Geometry())))
            except InputError as error:
                errors.append(error)
                if dataset.fetch:  # cohorts are fetched in order, so the rest would say the same
                    break
            bar.update(done)
    report = {
        "name": dataset.name,
        "summary": dataset.summary,
        "citation": dataset.citation,
        "splits": {each: _count(dataset, each) for each in SPLITS},
        "studies": [each.facts for each in thumbnails],
    }
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)
    if dataset.training_studies:
        say("No split is declared: `run` scores all these patients, and `train` uses them all.")
    if thumbnails:
        draw_contact_sheet(thumbnails, dataset.name, dataset.citation, out)
        say(f"Contact sheet: {out}")
    options.exit_on(errors)


def _count(dataset: Dataset, split: str) -> dict[str, int] | None:
    """Count a split's patients and studies. A generator's endless training split gives None."""
    if dataset.synthetic and split == "train" and dataset.studies(split)[:1]:
        return None
    studies = dataset.studies(split)
    return {"patients": len(set(map(patient_of, studies))), "studies": len(studies)}


def _print(report: dict[str, Any]) -> None:
    output.print(plain(f"{report['name']}: {report['summary']}", "bold"))
    if report["citation"]:
        output.print(plain(report["citation"]))
    counts = [
        f"{split} {count['patients'] if count else 'generated'}"
        for split, count in report["splits"].items()
    ]
    output.print(f"Patients: {', '.join(counts)}")
    table = Table(box=None, pad_edge=False)
    for title in ("Study", "Voxels", "Voxel, mm", "Maximum", "Lesions", "Mu map"):
        table.add_column(title, overflow="fold", no_wrap=title != "Study")
    for facts in report["studies"]:
        table.add_row(
            plain(facts["study"], "cyan"),
            "x".join(map(str, facts["shape"])),
            "x".join(f"{size:.3g}" for size in facts["voxel_mm"]),
            plain(f"{facts['maximum']:.4g} {facts['units'] or ''}"),
            "no mask" if facts["lesion_ml"] is None else f"{facts['lesion_ml']:.1f} ml",
            "yes" if facts["attenuation"] else "no",
        )
    if table.rows:
        output.print(table)
