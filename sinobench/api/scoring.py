"""The Python forms of `sinobench run`, `compare` and `sweep`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from sinobench.analysis.summary import flatten, summarise
from sinobench.api.request import Request, raise_first, with_keywords
from sinobench.api.running import Paths, run_request
from sinobench.api.sweeps import plot_metrics, run_sweep
from sinobench.contract.dataset import Dataset
from sinobench.contract.method import Method
from sinobench.errors import InputError
from sinobench.plugin.registry import Methods, Scenarios
from sinobench.report.outputs import FIGURES, output_file
from sinobench.scanners.scenario import Scenario


@with_keywords()
def run(
    method: Methods,
    scenario: Scenarios | None = None,
    data: str | Path | Dataset = "phantoms",
    *,
    baselines: bool = False,
    export: Paths = None,
    metric: str | Sequence[str] = (),
    save: str | Path | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Return a row for each method and scenario.

    Each metric has the columns NAME, NAME_low and NAME_high, and NAME_n for the number of patients
    to whom it applies. If anything fails, the rest is finished and stored before the error is
    raised.

    Args:
        method: "NAME:key=value,...", "all", a `Method` (never stored) or a list of these.
        scenario: A name, "all", a TOML file, a `Scenario` or a list of these. By default gap60,
            or the one in which the data were recorded.
        data: A name, a path or a `Dataset`.
        baselines: Add the two baselines and the references: full-angle MLEM, the gap as expected
            and, under noise, full-angle map-rdp.
        export: One or more .csv, .tex or .md files for the ranked table, with its baselines.
        metric: The metrics in a .tex or .md table, or "all".
        save: A folder for each reconstruction as NIfTI, and a table of the lesions' errors.
        split: "test" or "validation".
        patients: Only the first N.
        slices: Only N evenly spaced slices a study.
        draws: Average N acquisitions, with new gaps and noise.
        seed: For gaps, noise and methods.
        lesion_response: Also insert lesions and rerun.
        device: "auto", "cpu" or "cuda".
        plugin: Plugin files to load.
        out: The folder of results. None stores nothing.
        workers: Share the work among N local processes.
        scheduler: Or send it to the Dask cluster at this address.
    """
    request = Request(method, scenario, data, baselines, **keywords)
    runs, _, errors = run_request(request, metric, export, save)
    raise_first(errors)
    return pd.DataFrame(map(flatten, summarise(runs)))


@with_keywords()
def compare(
    a: str | Method,
    b: str | Method,
    scenario: Scenarios | None = None,
    data: str | Path | Dataset = "phantoms",
    *,
    metric: str = "psnr",
    **keywords: Any,
) -> pd.DataFrame:
    """Compare two methods in `metric`, patient by patient. Other arguments are as in `run`.

    Each scenario has a row with the fields of `sinobench compare --json`. A minus B is
    `difference`, `difference_low` and `difference_high`, in the metric's unit.
    """
    comparisons, errors = Request([a, b], scenario, data, **keywords).compare(metric)
    raise_first(errors)
    rows = list(map(asdict, comparisons))
    for row in rows:
        mean, low, high = (row["difference"][key] for key in ("mean", "low", "high"))
        row |= {"difference": mean, "difference_low": low, "difference_high": high}
    return pd.DataFrame(rows)


@with_keywords()
def sweep(
    method: Methods,
    vary: Mapping[str, Iterable[float | str]] | None = None,
    scenario: str | Path | Scenario | None = None,
    data: str | Path | Dataset = "phantoms",
    *,
    points: Sequence[Mapping[str, float | str]] = (),
    against: Mapping[str, float | str] | None = None,
    plot: str | Path | None = None,
    metric: str = "psnr",
    versus: str | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """`run` at several values of a scenario's settings or of methods' options.

    The rows are those of `run`, led by a column for each key. Each metric also has its paired
    difference from one point: NAME_difference, with its own _low, _high and _n.
    If anything fails, the error's attribute `rows` has the rest. Other arguments are as in `run`.

    Args:
        vary: One or two keys, tried in every combination: `{"gap_degrees": [30, 60]}`. A key may
            start with "scenario." or "method." to say whose it is.
        points: Particular points: `[{"width_mm": 700, "tof_ps": 200}, ...]`.
        against: The point to subtract. By default the one equal to `scenario`, or else the first.
        plot: A .png, .pdf or .svg file for the paired differences in `metric`.
        versus: Plot `metric` against this other metric instead.
    """
    request = Request(method, scenario, data, **keywords)
    file = None if plot is None else output_file(plot, FIGURES)
    names = [metric] if versus is None else [metric, versus]
    found, errors = run_sweep(request, {} if vary is None else vary, points, against, names)
    if file:
        try:
            plot_metrics(found, [request.registry.metrics[name] for name in names], file)
        except InputError as error:
            errors.append(error)
    rows = pd.DataFrame(found.flat_rows())
    if errors:
        vars(errors[0])["rows"] = rows
    raise_first(errors)
    return rows
