from dataclasses import replace

import numpy as np
import pytest

from sinobench import Panels, Scenario
from sinobench.gate.detectors import detectors_of
from sinobench.gate.readout import Singles, read_out, sort_coincidences
from sinobench.gate.transport import Hits

SCENARIO = Scenario("test", (Panels(400, 300),), length_mm=100)
DETECTORS = detectors_of(SCENARIO)


def read(hits, scenario=SCENARIO):
    """Read out photons that left the origin along y."""
    along = np.tile([0, 1, 0], (hits.photons.max() + 1, 1))
    return read_out(hits, 0 * along, along, scenario, DETECTORS, np.random.default_rng(0))


def test_a_photons_hits_become_one_single_within_the_window():
    points = np.array([[0, 152, 0], [12, 165, 8], [0, 155, 0], [30, 155, 1], [0, 170, 0.0]])
    energies = np.array([111, 400, 300, 450, 0.0])
    singles = read(Hits(np.array([0, 0, 2, 3, 5]), points, np.arange(5.0), energies))
    assert singles.decays.tolist() == [0, 3]
    assert singles.crystals_mm == pytest.approx(np.array([[10, 160, 8], [30, 160, 0]]))
    assert singles.times_ns.tolist() == [0, 3]
    assert singles.scattered.tolist() == [False, True]


def test_the_resolutions_are_the_scenarios():
    count = 40_000
    points = np.tile([0, 155.0, 0], (count, 1))
    hits = Hits(np.arange(count), points, np.zeros(count), np.full(count, 511.0))
    blurred = {"tof_ps": 300, "blur_mm": 20, "energy_resolution": 0.2}
    singles = read(hits, replace(SCENARIO, **blurred, energy_window_kev=(511 * 0.9, 800)))
    half = len(singles.decays) // 2
    first, second = singles[np.arange(half)], singles[half + np.arange(half)]
    assert 2 * half / count == pytest.approx(0.88, abs=0.01)  # above the lower half maximum
    assert 2.355 * np.std(first.times_ns - second.times_ns) == pytest.approx(0.3, rel=0.02)
    middles_mm = (first.crystals_mm + second.crystals_mm)[:, 0] / 2
    assert 2.355 * middles_mm.std() == pytest.approx(20, rel=0.03)


def test_singles_pair_across_the_scanner_within_the_window():
    sides = np.array([1, -1, 1, 1, -1, -1])
    singles = Singles(
        decays=np.array([0, 0, 1, 2, 3, 4]),
        crystals_mm=np.outer(sides, [0, 160, 0]),
        times_ns=np.array([1.0, 0, 100, 101, 103, 502]),
        scattered=np.array([True, False, True, False, False, False]),
    )
    prompts = sort_coincidences(singles, DETECTORS, 4)
    assert prompts["GlobalTime2"].tolist() == [1, 3, 2]
    assert prompts["PostPosition1_Y"].tolist() == [-160, 160, 160]
    assert (prompts["Scattered"].tolist(), prompts["Random"].tolist()) == ([1, 0, 0], [0, 1, 1])
    assert sort_coincidences(singles, DETECTORS, 4, 500)["GlobalTime2"].tolist() == [1]
