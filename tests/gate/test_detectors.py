from dataclasses import replace

import numpy as np
import pytest

from sinobench import Arcs, DeadBlocks, Geometry, InputError, Panels, Scenario, Wedge
from sinobench.gate.detectors import detectors_of
from sinobench.gate.patient import MATERIALS, Patient
from sinobench.io.grid import bed_grid
from sinobench.scanners.acceptance import stopping_gain
from sinobench.scanners.masks import bin_offsets_mm, measured_bins
from sinobench.scanners.recorded import in_3d

GRID = Geometry(32, 10, 37)
SCANNERS = {
    "turned panels": (Panels(400, 340, 25),),
    "turned arcs": (Arcs(500, 100, 2, 20),),
    "three arcs": (Arcs(500, 70, 3, -100),),
    "dead blocks": (DeadBlocks(500, 23, 5, (0, 1, 22)),),
    "arcs with dead blocks": (Arcs(500, 95, 2, 10), DeadBlocks(500, 30, dead=(6, 20))),
    "closed ring": (Arcs(500, 180),),
}


def scenario_of(parts):
    return Scenario("test", parts, GRID, length_mm=100)


def inside(solid, points):
    """Whether points lie in a solid's scintillator, by Geant4's definitions."""
    if "parts" in solid:
        return np.any([inside(part, points) for part in solid["parts"]], axis=0)
    if solid["kind"] == "Box":
        local = (points - solid["translation"]) @ np.array(solid["rotation"])
        return (abs(local) < np.array(solid["size"]) / 2).all(-1)
    x, y, z = np.moveaxis(points, -1, 0)
    radius, turn = np.hypot(x, y), (np.arctan2(y, x) - solid["sphi"]) % (2 * np.pi)
    within = (solid["rmin"] < radius) & (radius < solid["rmax"])
    return within & (abs(z) < solid["dz"]) & (turn < solid["dphi"])


def lines():
    """Each bin's point nearest the axis and its direction, with y towards the back."""
    theta = np.arange(GRID.views)[:, None] * np.pi / GRID.views + 0 * bin_offsets_mm(GRID)
    s, zero = bin_offsets_mm(GRID), 0 * theta
    points = np.stack([s * np.cos(theta), -s * np.sin(theta), zero], -1)
    return points.reshape(-1, 3), np.stack([np.sin(theta), np.cos(theta), zero], -1).reshape(-1, 3)


@pytest.mark.parametrize("name", SCANNERS)
def test_the_scintillator_meets_the_lines_that_the_scenario_measures(name):
    detectors = detectors_of(scenario_of(SCANNERS[name]))
    starts, directions = lines()
    met, aimed = [], []
    for sign in (1, -1):
        path = starts[:, None] + sign * np.arange(0, 400, 0.5)[:, None] * directions[:, None]
        first = path[range(len(path)), (detectors.reach_mm(path) > detectors.face_mm).argmax(1)]
        met.append(np.any([inside(solid, first) for solid in detectors.solids()], axis=0))
        aimed.append(detectors.miss_degrees(starts, sign * directions) < 0.01)
    measured = measured_bins(SCANNERS[name], GRID).ravel()
    assert measured.mean() > 0.1
    assert (np.all(met, axis=0) != measured).mean() < 0.01
    assert (np.all(aimed, axis=0) != measured).mean() < 0.01


@pytest.mark.parametrize("name", SCANNERS)
def test_a_hit_goes_to_a_crystal_beside_it(name):
    detectors = detectors_of(scenario_of(SCANNERS[name]))
    points = np.random.default_rng(0).uniform([-300, -300, -50], [300, 300, 50], (40_000, 3))
    hits = points[np.any([inside(solid, points) for solid in detectors.solids()], axis=0)]
    centres = detectors.crystal_centres(hits)
    assert np.any([inside(solid, centres) for solid in detectors.solids()], axis=0).all()
    assert 9 < np.linalg.norm(centres - hits, axis=1).max() < 10.6
    assert np.unique(centres[:, 2]) == pytest.approx(np.arange(-48, 50, 4))


def test_a_ray_past_the_end_misses_by_its_angle():
    detectors = detectors_of(scenario_of((Panels(400, 300),)))
    miss = detectors.miss_degrees(np.zeros((1, 3)), np.array([[0, 0.5**0.5, 0.5**0.5]]))
    assert miss == pytest.approx(45 - np.degrees(np.arctan(50 / 150)))


def test_a_scenario_needs_detectors_and_gets_a_length():
    flat = replace(scenario_of((Arcs(500, 90),)), length_mm=None)
    assert (in_3d(flat).name, in_3d(flat).length_mm) == ("test-225mm", 225)
    with pytest.raises(InputError, match="has no detectors"):
        in_3d(scenario_of((Wedge(60, 0),)))
    with pytest.raises(InputError, match="needs a start_degrees"):
        in_3d(scenario_of((Arcs(500, 90), Wedge(60))))
    with pytest.raises(InputError, match="5,000 live sectors"):
        detectors_of(scenario_of((DeadBlocks(500, 10_000, 2),)))


@pytest.mark.slow
def test_the_boxes_fill_the_tissues_once_and_keep_clear_of_the_detectors():
    scenario, rng = scenario_of((Panels(400, 200, 30),)), np.random.default_rng(0)
    detectors, grid = detectors_of(scenario), bed_grid(scenario.bed)
    per_mm = rng.choice([0, 0.003, 0.009, 0.02], (5, 8, 8)).repeat(2, 0).repeat(4, 1).repeat(4, 2)
    patient = Patient.between(detectors, np.ones(grid.shape), per_mm, grid.affine)
    centres = patient.points_mm(np.moveaxis(np.indices(grid.shape), 0, -1))
    filled, boxes = np.zeros(grid.shape), 0
    for solid in patient.solids():
        for middle in solid["translation"]:
            half = np.array(solid["size"]) / 2
            filled += MATERIALS[solid["material"]] * (abs(centres - middle) < half).all(-1)
            corners = middle + half * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
            assert detectors.reach_mm(corners).max() < 100
            boxes += 1
    assert np.allclose(filled, patient.attenuation)
    clear = detectors.reach_mm(centres) < 90
    assert (abs(patient.attenuation - per_mm.clip(max=0.01325))[clear] < 0.001).all()
    assert boxes < np.count_nonzero(filled) / 10


def test_decays_fill_their_voxels_in_proportion():
    grid = bed_grid(scenario_of((Panels(400, 300),)).bed)
    activity = np.zeros(grid.shape)
    activity[0, 16, 20], activity[9, 10, 16] = 1, 3
    decays = Patient(activity, activity, grid.affine).decays_mm(8000, np.random.default_rng(0))
    low = decays[decays[:, 2] < 0]
    assert len(low) == pytest.approx(2000, rel=0.07)
    assert [*low.min(0), *low.max(0)] == pytest.approx([35, -5, -50, 45, 5, -40], abs=0.1)
    assert decays[decays[:, 2] > 0].mean(0) == pytest.approx([0, -60, 45], abs=0.2)


def test_oblique_pairs_are_stopped_more_often():
    panels = stopping_gain(Panels(700, 500, 30), Geometry(32, 10, 36))
    assert panels[6] == pytest.approx(1)
    assert panels[16, 0] == pytest.approx(1.3, abs=0.02)  # at 50 degrees; GATE gives 1.34
    ring = stopping_gain(Arcs(300, 180), GRID)
    assert ring[:, 16] == pytest.approx(1)
    assert (np.diff(ring[0, 16:31]) > 0).all() and np.isfinite(ring).all()
