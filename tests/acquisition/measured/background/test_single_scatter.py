import numpy as np
import pytest

from sinobench import DeadBlocks, Geometry, Panels
from sinobench.acquisition.measured.background.compton import compton_table
from sinobench.acquisition.measured.background.detector_grid import DetectorGrid
from sinobench.acquisition.measured.background.single_scatter import Patient, simulate_scatter
from sinobench.tomography.binning import Binning

COMPTON = compton_table((425, 650), 0)
GEOMETRY = Geometry(21, 10, 12)


@pytest.mark.slow
def test_a_speck_of_water_gives_the_closed_form():
    activity, per_mm = np.zeros((2, 1, 21, 21), np.float32)
    activity[0, 10, 4], per_mm[0, 10, 10] = 1, 0.001  # 60 mm to the left of the speck
    grid = DetectorGrid.on(DeadBlocks(600, 360), 0.01, np.inf)
    table = simulate_scatter(Patient(activity, per_mm, 10, 10), grid, COMPTON).table
    # The unscattered photon meets place 24, on the left. The other turns 22.5 degrees, to place 3.
    angle = np.radians(22.5)
    kept = 1 / (2 - np.cos(angle))
    per_steradian = kept**2 * (kept + 1 / kept - np.sin(angle) ** 2) / 2 / 3.609
    counted, survival = per_steradian * kept**-0.7, np.exp(-0.01)
    expected = 600**2 / 300**4 * (0.001 * 10**3) * counted * survival * 10
    assert table[24, 0, 3, 0, 0] == pytest.approx(expected, rel=0.01)
    assert table[3, 0, 24, 0, 0] == table[24, 0, 3, 0, 0]
    assert table[24, 0, 5, 0, 0] == 0  # 37.5 degrees leave only 423 keV


def patient():
    activity, per_mm = np.zeros((2, 8, 21, 21), np.float32)
    activity[:4, 6:10, 11:15], per_mm[:, 4:15, 5:18] = 1, 0.0096
    return activity, per_mm


def on_bins(activity, per_mm, surface, binning):
    grid = DetectorGrid.on(surface, 80, np.inf)
    scatter = simulate_scatter(Patient(activity, per_mm, 10, 10), grid, COMPTON, binning)
    return scatter.on_bins(GEOMETRY, binning, 8)


@pytest.mark.slow
def test_turning_the_panels_with_the_patient_shifts_the_views():
    upright = on_bins(*patient(), Panels(400, 300), None)
    turned = on_bins(
        *(np.rot90(each, axes=(1, 2)) for each in patient()), Panels(400, 300, 90), None
    )
    assert turned[:, 6:] == pytest.approx(upright[:, :6], abs=float(0.02 * upright.max()))


@pytest.mark.slow
def test_time_bins_add_up_to_the_untimed_scatter_and_centre_on_the_source():
    ring, binning = DeadBlocks(400, 360), Binning(10, tof_ps=300, time_bins=31, time_bin_mm=15)
    timed, untimed = (on_bins(*patient(), ring, each) for each in (binning, binning.untimed()))
    assert timed.sum(2) == pytest.approx(untimed[:, :, 0], abs=float(0.02 * untimed.max()))
    front, left = (np.average(binning.depths_mm, 0, timed[:, 0, :, v].sum((0, 2))) for v in (0, 6))
    assert (-left, front) == pytest.approx((25, 25), abs=1)
