"""Methods are given the generated attenuation maps, which must tell no more than a real CT."""

import numpy as np
import pytest
from scipy import ndimage

import sinobench
from sinobench_datasets.nema import NEMA
from sinobench_datasets.phantoms import PHANTOMS, ct
from sinobench_datasets.phantoms.body import draw_body
from sinobench_datasets.phantoms.raster import Posture, rasterise
from sinobench_datasets.phantoms.tissues import LUNG, SOFT, WATER
from sinobench_datasets.phantoms.uptake import Uptake, draw_lesions, draw_uptake

GRID = sinobench.Geometry()


@pytest.fixture(scope="module")
def patient():
    rng = np.random.default_rng(1)
    return draw_uptake(rng, draw_body(rng)), Posture.draw(rng)


def ct_of(uptake, posture, lesions=(), heights=(380.0,), seed=0):
    rng = np.random.default_rng(seed)
    return ct.scan_ct(rng, uptake, list(lesions), posture, np.array(heights), 0, GRID, 3)


def centre_mm(plane):
    return np.array(ndimage.center_of_mass(plane)) * GRID.pixel_mm


def test_the_map_owes_nothing_to_uptake(patient):
    uptake, posture = patient
    rows = uptake.healthy.copy()
    rows["suv"] = np.random.default_rng(0).uniform(0, 50, len(rows))
    heights = np.arange(0.0, 800, 100)
    other = ct_of(Uptake(rows, uptake.tissues, 1), posture, heights=heights)
    np.testing.assert_array_equal(other, ct_of(uptake, posture, heights=heights))


@pytest.mark.parametrize("finding", ["bowel focus", "brown fat", "injection", "ureter"])
def test_what_is_drawn_only_when_hot_leaves_no_trace(patient, finding):
    uptake, posture = patient
    extra = uptake.healthy[uptake.tissues == "myocardium"]
    extra["attenuation"] = 0
    rows, names = (
        np.append(uptake.healthy, extra),
        np.append(uptake.tissues, [finding] * len(extra)),
    )
    np.testing.assert_array_equal(ct_of(Uptake(rows, names, 1), posture), ct_of(uptake, posture))


@pytest.mark.slow
def test_most_lesions_leave_no_trace_even_in_lung(patient):
    uptake, posture = patient
    lungs = Uptake(uptake.healthy[uptake.tissues == "lung"], np.array(["lung"] * 6), 10)
    lesions = draw_lesions(np.random.default_rng(0), lungs, [380] * 60)
    traces = [
        abs(ct_of(uptake, posture, [lesion], seed=seed) - ct_of(uptake, posture, seed=seed)).max()
        for seed, lesion in enumerate(lesions)
    ]
    assert 0.7 < np.mean(np.equal(traces, 0)) < 0.95
    assert max(traces) > (SOFT - LUNG) / 2


@pytest.mark.parametrize("seed", range(4))
def test_the_map_is_shifted_and_blurred(patient, seed):
    uptake, posture = patient
    thighs = np.array([-200.0])
    true, found = (
        rasterise(uptake.healthy, posture, thighs, GRID, 3)[1][0],
        ct_of(*patient, (), thighs, seed)[0],
    )
    assert 1.5 < np.linalg.norm(centre_mm(found) - centre_mm(true)) < 6
    assert abs(np.diff(found)).max() < 0.8 * abs(np.diff(true)).max()
    assert found.sum() == pytest.approx(true.sum(), rel=0.06)


@pytest.mark.parametrize(("data", "study"), [(PHANTOMS, "test-00"), (NEMA, "turn-000")])
def test_no_value_labels_a_tissue(data, study):
    attenuation = data.load(study, GRID).attenuation
    _, repeats = np.unique(attenuation[attenuation > 0.001], return_counts=True)
    assert repeats.max() < 10


def test_soft_organs_share_one_density_that_varies_between_patients(patient):
    uptake, _ = patient
    shown = uptake.tissues[~np.isin(uptake.tissues, ct.ONLY_ON_PET)]
    organs = np.isin(shown, ["muscle", "tense muscle", "liver", "myocardium", "grey matter"])
    drawn = [ct._anatomy_on_ct(np.random.default_rng(seed), uptake) for seed in range(8)]
    densities = np.array([rows["attenuation"][organs] for rows in drawn])
    assert not np.ptp(densities, axis=1).any()
    assert 0.005 < densities.std() / WATER < 0.04


@pytest.mark.parametrize("study", NEMA.studies("test"))
def test_the_nema_map_is_shifted_and_shows_no_sphere(study):
    volume = NEMA.load(study, GRID)
    in_spheres = volume.attenuation[volume.lesions]
    assert in_spheres.mean() == pytest.approx(WATER, rel=0.003)
    assert in_spheres.std() == pytest.approx(0.015 * WATER, rel=0.2)
    shift = centre_mm(volume.attenuation[0]) - centre_mm(volume.activity[0])
    assert 1.5 < np.linalg.norm(shift) < 5.5
