"""Score classical methods on `gate`, and on the same phantoms simulated at the same trues.

    python scripts/gate_ranks.py

Each method that takes 3D data is also run on the rebinned sinograms.
"""

import json
from dataclasses import replace

import pandas as pd

import sinobench
from sinobench_datasets import gate
from sinobench_datasets.phantoms import PHANTOMS

IN_3D = ("masked-mlem", "filtered-mlem", "map-rdp", "map-tv")
METHODS = [*IN_3D, *(f"{name}:rebinned=true" for name in IN_3D), "linear"]


def same_trues(study: str, totals: dict[str, int]) -> sinobench.Scenario:
    """Return the analytic scenario with GATE's trues and its share of scatter."""
    scenario = gate.SCENARIO
    scan, _ = sinobench.simulate(PHANTOMS.load(study, scenario.grid), scenario, study=study)
    background = float((scan.background * scan.mask).sum())
    trues = totals["coincidences"] - totals["scattered"]
    gain = trues / (float(scan.sinogram.sum()) - background)
    odds = scenario.background / (1 - scenario.background) * totals["scattered"] / background / gain
    changes = {"counts": gain * scenario.counts, "background": odds / (1 + odds)}
    return replace(scenario, name="same-trues", **changes)


def scores(data: sinobench.Dataset, study: str, scenario: sinobench.Scenario) -> pd.DataFrame:
    rows = sinobench.run(METHODS, scenario, replace(data, studies=lambda _: [study]), out=None)
    return rows[["method", "scenario", "psnr", "nrmse", "suvmean_bias"]].assign(study=study)


def main() -> None:
    tables = []
    for study in gate.STUDIES:
        totals = json.loads((gate.FOLDER / study / "sinobench-gate.json").read_text())["totals"]
        tables.append(scores(gate.GATE, study, gate.SCENARIO))
        tables.append(scores(PHANTOMS, study, same_trues(study, totals)))
    scored = pd.concat(tables).drop(columns="study")
    print(scored.pivot_table(index="method", columns="scenario").round(2).to_string())


if __name__ == "__main__":
    main()
