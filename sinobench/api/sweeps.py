"""Running a sweep, for the command line and for Python."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sinobench.analysis.points import Point, find_point, sweep_points
from sinobench.analysis.sweep import Sweep, same_images
from sinobench.analysis.table import Row
from sinobench.api.request import Request
from sinobench.contract.dataset import Dataset
from sinobench.contract.metric import Metric
from sinobench.contract.volume import Volume
from sinobench.errors import InputError, MethodError
from sinobench.plugin.choice import Choice
from sinobench.report.sweep import Curves
from sinobench.runs.plan import Plan
from sinobench.runs.records import Sampling
from sinobench.runs.task import Failure
from sinobench.tomography.geometry import Geometry, Slab


def run_sweep(
    request: Request,
    vary: Mapping[str, Iterable[Any]],
    listed: Sequence[Mapping[str, Any]] = (),
    against: Mapping[str, Any] | None = None,
    metrics: Sequence[str] = (),
) -> tuple[Sweep, list[Failure]]:
    """Score a request at each point, as `sinobench.sweep` describes. Return all errors too."""
    plan = request.plan(metrics=metrics)
    if len(plan.scenarios) > 1:
        raise InputError("a sweep starts from one scenario")
    base, known, unset = plan.scenarios[0], plan.registry.scenarios.values(), cache(_unset_options)

    def options() -> list[str]:
        return list(dict.fromkeys(name for choice in plan.choices for name in unset(choice)))

    points = sweep_points(base, vary, known, listed, options)
    chosen = None if against is None else find_point(points, against)
    own_iterations = [
        choice
        for choice in (plan.choices if "iterations" in points[0].values else ())
        if "iterations" in unset(choice) and _ignores_iterations(choice, plan, request)
    ]

    def choice_at(choice: Choice, point: Point) -> Choice:
        own = {"iterations": str(point.values["iterations"])} if choice in own_iterations else {}
        given = (own | point.options).items()
        return choice.with_options({key: text for key, text in given if key in unset(choice)})

    cells = {c.spec: [(p.scenario, choice_at(c, p)) for p in points] for c in plan.choices}
    choices = {choice.spec: choice for column in cells.values() for _, choice in column}
    names = {spec: [(s.name, c.spec) for s, c in column] for spec, column in cells.items()}
    plan = replace(plan, choices=list(choices.values()), scenarios=[p.scenario for p in points])
    plan = replace(plan, data=_same_patients(plan))
    runs, errors = request.execute(plan, {pair for column in names.values() for pair in column})

    by_name = {(run.setup.scenario, run.setup.method): run for run in runs}
    by_method = {spec: [by_name[pair] for pair in column] for spec, column in names.items()}
    sweep = Sweep(base, points, by_method, chosen)
    for method, keys in sweep.unaffected_by.items():
        for key in keys:
            warning = "%s does not reach %s here: its images are the same at every value"
            logging.getLogger("sinobench").warning(warning, key, method)
    return sweep, errors


def plot_metrics(sweep: Sweep, metrics: Sequence[Metric], path: Path) -> None:
    """Plot one metric's paired differences, or a first metric against a second."""
    from sinobench.report.sweep_figure import plot_sweep, plot_trade_off

    curves = [Curves.of(sweep, metric) for metric in metrics]
    for each in curves:
        if not any(map(any, each.scores.values())):
            raise InputError(f"{each.metric.name} applies at no point of this sweep")
    if len(curves) == 1:
        plot_sweep(curves[0], path)
    else:
        plot_trade_off(curves[0], curves[1], path)


def _same_patients(plan: Plan) -> Dataset:
    """Return data whose patients are the same in all of a plan's scenarios.

    A generator makes a patient as long as the scanner, so scanners of different lengths would be
    scored on different anatomy. All get one that is a pixel longer than the longest scanner, so
    that each covers it in bed positions, with an even sensitivity, as it would a real study.
    """
    data, lengths_mm = plan.data, {scenario.length_mm or 0 for scenario in plan.scenarios}
    if not data.synthetic or len(lengths_mm) == 1:
        return data
    length_mm = max(lengths_mm) + max(scenario.geometry.pixel_mm for scenario in plan.scenarios)
    code = plan.identity(plan.choices[0], plan.scenarios[0])["data"]

    def fingerprint(study: str) -> str:
        return f"{data.fingerprint(study)}/{length_mm:g}mm/{code}"

    def load(study: str, bed: Geometry) -> Volume:
        assert isinstance(bed, Slab)
        return data.load(study, replace(bed, slices=round(length_mm / bed.slice_mm)))

    # If the generator's code has no hash, its own fingerprint makes the plan hash the voxels.
    name = f"{data.name}-{length_mm:g}mm"
    return replace(
        data, name=name, load=load, fingerprint=fingerprint if code else data.fingerprint
    )


def _unset_options(choice: Choice) -> list[str]:
    try:
        return [name for name in choice.option_names() if name not in choice.options]
    except MethodError:  # the run reports it
        return []


def _ignores_iterations(choice: Choice, plan: Plan, request: Request) -> bool:
    """Test on one slice whether a method ignores the scenario's number of MLEM iterations.

    Every other setting changes the scan itself. This one changes only `Scan.mlem`'s default.
    """
    scenarios = [replace(plan.scenarios[0], name=str(n), iterations=n) for n in (1, 2)]
    trial = replace(plan, choices=[choice], scenarios=scenarios, patients=1, sampling=Sampling(1))
    runs, _ = replace(request, out=None, workers=None).execute(trial)
    return not any(Row(run).unscored for run in runs) and same_images(*runs)
