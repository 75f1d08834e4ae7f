"""The command with GATE itself. CI leaves these out: GATE and its data are 5 GB."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import uproot
from scipy import ndimage

import sinobench
from sinobench.gate import study


def has_gate():
    """Look without importing it, which would download Geant4's data."""
    core = find_spec("opengate_core")
    return bool(core and Path(core.origin).with_name("geant4_data").is_dir())


pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not has_gate(), reason="GATE (the extra 'gate') or its data are absent"),
]
SCANNERS = {
    "panels": 'kind = "panels", width_mm = 400, separation_mm = 300, rotation_degrees = 30',
    "arcs": 'kind = "arcs", diameter_mm = 400, arc_degrees = 110, rotation_degrees = -25',
    "blocks": 'kind = "blocks", diameter_mm = 400, positions = 24, dead = [1, 2, 9]',
}


@pytest.mark.parametrize("name", SCANNERS)
def test_a_file_in_ras_order_comes_back_in_its_place(cli, small, tmp_path, monkeypatch, name):
    monkeypatch.setattr(study, "PILOT_DECAYS", 250_000)
    small.write_patient(tmp_path / "scans" / "anna", ras=True)
    (tmp_path / "own.toml").write_text(f"{small.settings}missing = {{ {SCANNERS[name]} }}")
    command = ["gate", "simulate", "--data", "scans", "-s", "own.toml", "--out", "out"]
    done = cli(*command, "--coincidences", 15_000, *["--workers", 1] * (name == "arcs"))
    assert done.code == 0, done.err
    totals = json.loads(Path("out/anna/sinobench-gate.json").read_text())["totals"]
    assert 0.15 < totals["scattered"] / totals["coincidences"] < 0.35

    with uproot.open("out/anna/events.root") as file:
        events = file["Coincidences"].arrays(library="np")
    x1, y1, x2, y2 = (events[f"PostPosition{n}_{axis}"] for n in "12" for axis in "XY")
    beside_body = abs(x1 * y2 - x2 * y1) / np.hypot(x2 - x1, y2 - y1) > 112
    assert beside_body.sum() > 20 and events["Scattered"][beside_body].mean() > 0.95

    data = sinobench.open_dataset("out")
    scan, truth = sinobench.simulate(data.load("anna", data.scenario.grid), data.scenario)
    assert scan.sinogram.sum() > 0.9 * totals["coincidences"]  # so the gaps are in their place
    estimated = float((scan.background * scan.mask).sum() / scan.sinogram.sum())
    assert estimated == pytest.approx(totals["scattered"] / totals["coincidences"], abs=0.03)
    image = scan.mlem().numpy()
    hot = ndimage.gaussian_filter(image, 1)[2:-2]
    centre = np.add(ndimage.center_of_mass(hot > hot.max() / 2), [2 - 5.5, -16, -16])
    assert 10 * centre[::-1] == pytest.approx(small.hot_mm, abs=5)
    assert image[2:-2].sum() == pytest.approx(float(truth[2:-2].sum()), rel=0.1)
