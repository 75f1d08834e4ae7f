"""Finds the methods' tables on validation phantoms: `python -m sinobench_classical.tuning`.

For each count level, and then for timing and for 3D, one option at a time moves up or down from
its tabled value for as long as the mean PSNR rises. The tables in `tables.py` come out unchanged.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import fmean
from unittest.mock import patch

import torch

import sinobench
from sinobench_classical import bowsher, consistency, filtered, rdp, tv
from sinobench_classical.levels import count_level
from sinobench_classical.tables import LEVELS, MOST_ITERATIONS, TABLES, Table
from sinobench_datasets.phantoms import PHANTOMS

METHODS: dict[str, Callable[[sinobench.Scan], sinobench.Image | sinobench.Sinogram]] = {
    "consistency": consistency.restore,
    "reproject": filtered.reproject,
    "filtered-mlem": filtered.filtered,
    "map-rdp": rdp.reconstruct,
    "map-tv": tv.reconstruct,
    "bowsher": bowsher.reconstruct,
}
NOISY = ("gap60-clinical", "walk-through", "partial-ring", "block-gaps")
NOISE_FREE = ("gap60", "gap120")
LEAST_GAIN_DB = 0.03
STRIDES = {"iterations": 1.4, "fwhm_mm": 1.2, "axial": 1.5}  # any other option doubles or halves
PENALISED = ("map-rdp", "map-tv", "bowsher")  # their iterations only bound the run time
STANDARD = {scenario.name: scenario for scenario in sinobench.STANDARD_SCENARIOS}

Options = Mapping[str, float]
Example = tuple[sinobench.Scan, torch.Tensor]


def simulated(scenario: sinobench.Scenario, patient: int) -> Example:
    study = f"validation-{patient % 24:02d}"
    volume = PHANTOMS.load(study, scenario.grid)
    return sinobench.simulate(volume, scenario, study=study)


def at_level(scenario: sinobench.Scenario, patient: int, level: float) -> Example:
    """Simulate a patient at the dose that gives their mean slice this count level."""
    scan, _ = simulated(scenario, patient)
    gain = level / float(count_level(scan).mean())
    return simulated(replace(scenario, counts=round(gain * (scenario.counts or 0), -1)), patient)


def stacked(examples: Iterable[Example]) -> list[Example]:
    """Join slabs into one scan, which is faster, with a metre between them."""
    scans, truths = zip(*examples, strict=True)
    apart = [replace(s, positions_mm=s.positions_mm + 1000 * i) for i, s in enumerate(scans)]
    return [(sinobench.Scan.concatenate(apart), torch.cat(truths))]


@cache
def examples(group: int | str) -> list[Example]:
    """Simulate the slabs for a column of the tables, or for "with_timing" or "in_3d"."""
    if group == "with_timing":
        return stacked(simulated(STANDARD["walk-through-tof"], patient) for patient in range(4))
    if isinstance(group, str):  # half the length saves time, and twice the dose makes up for it
        scenarios = STANDARD["partial-ring-3d"], STANDARD["walk-through-3d"]
        short = (replace(scenario, length_mm=112.5, counts=6e5) for scenario in scenarios)
        return list(map(simulated, short, (0, 7), strict=True))
    if group == len(LEVELS):
        return stacked(map(simulated, (STANDARD[name] for name in NOISE_FREE), (0, 4), strict=True))
    names = NOISY if 0 < group < len(LEVELS) - 1 else NOISY[:2]  # the outer levels are rarely met
    return stacked(
        at_level(STANDARD[name], 5 * group + turn, LEVELS[group]) for turn, name in enumerate(names)
    )


def psnr(method: str, table: Table, group: Sequence[Example]) -> float:
    """Return a method's mean PSNR with a table, in dB for a peak of 1."""

    def image(scan: sinobench.Scan) -> torch.Tensor:
        made = METHODS[method](scan)
        return (
            made.values if isinstance(made, sinobench.Image) else scan.completed(made.values).mlem()
        )

    with patch.dict(TABLES, {method: table}):
        errors = [image(scan) - truth for scan, truth in group]
    return fmean(-10 * float(error.square().mean((1, 2)).log10().mean()) for error in errors)


def search(score: Callable[[Options], float], start: Options, names: Iterable[str]) -> Options:
    """Return the best options near `start`. Only those in `names` move."""

    @cache
    def scored(*values: float) -> float:
        return score(dict(zip(start, values, strict=True)))

    best, before, names = dict(start), None, list(names)
    while best != before:
        before = best
        for name in names:
            for direction in (1, -1):
                moves = 0
                while True:
                    trial = best | {name: _moved(name, best[name], direction)}
                    if scored(*trial.values()) < scored(*best.values()) + LEAST_GAIN_DB:
                        break
                    best, moves = trial, moves + 1
                if moves:  # the other direction leads back
                    break
    return best


def _moved(name: str, value: float, direction: int) -> float:
    moved = float(f"{value * STRIDES.get(name, 2.0) ** direction:.2g}")
    return min(moved, max(value, MOST_ITERATIONS)) if name == "iterations" else moved


def tune(method: str) -> Table:
    table = TABLES[method]
    names = [name for name in table.values if name != "iterations" or method not in PENALISED]

    def score_column(group: int, options: Options) -> float:
        everywhere = {name: (value,) * (len(LEVELS) + 1) for name, value in options.items()}
        return psnr(method, Table(everywhere), examples(group))

    def score_factors(field: str, factors: Options) -> float:
        return psnr(method, replace(table, **{field: factors}), examples(field))  # type: ignore[arg-type]

    columns = [
        search(partial(score_column, group), dict(zip(table.values, start, strict=True)), names)
        for group, start in enumerate(zip(*table.values.values(), strict=True))
    ]
    table = replace(table, values={name: tuple(c[name] for c in columns) for name in table.values})
    for field in ("with_timing", "in_3d"):
        start = getattr(table, field)
        factors = search(partial(score_factors, field), start, (n for n in names if n in start))
        table = replace(table, **{field: factors})  # type: ignore[arg-type]
    return table


if __name__ == "__main__":
    for name in sys.argv[1:] or list(METHODS):
        print(f'"{name}": {tune(name)},', flush=True)
