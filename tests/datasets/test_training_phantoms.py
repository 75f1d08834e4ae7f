import numpy as np
import pytest
from scipy import ndimage

import sinobench
from sinobench.acquisition.subject import Subject
from sinobench.tomography.geometry import Slab
from sinobench_datasets.phantoms import PHANTOMS, training
from sinobench_datasets.phantoms.body import draw_body
from sinobench_datasets.phantoms.uptake import draw_uptake

GRID = sinobench.Geometry(64, 9)
VARIATIONS = ("SOURCES_IN_AIR", "PSMA", "LONE_LEG", "CHILD", "OFF_CENTRE", "CROPPED", "INJECTION")


@pytest.fixture
def study(monkeypatch):
    """Generates a study with the named variations, and no other."""

    def generate(seed, *wanted, grid=GRID):
        for name in VARIATIONS:
            monkeypatch.setattr(training, name, float(name in wanted))
        return training.training_study(np.random.default_rng(seed), grid)

    return generate


@pytest.mark.slow
def test_studies_are_adjacent_slices_of_varied_thickness_and_mostly_cut_lesions():
    volumes = [PHANTOMS.load(each, GRID) for each in PHANTOMS.studies("train")[-20:]]
    spacings = [volume.voxel_mm[0] for volume in volumes]
    assert {len(volume.activity) for volume in volumes} == {16}
    assert 2 <= min(spacings) < 2.7 and 5 < max(spacings) <= 6.5
    assert np.mean([volume.lesions.any() for volume in volumes]) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "grid",
    [sinobench.Geometry(48, 2), sinobench.Geometry(33, 0.3), Slab(48, 6, slices=5, slice_mm=6)],
)
@pytest.mark.parametrize("variation", VARIATIONS)
def test_every_variation_can_be_scanned_on_a_small_grid(study, variation, grid):
    for seed in range(3):
        volume = study(seed, variation, grid=grid)
        assert volume.activity.shape == (getattr(grid, "slices", 16), *grid.image_shape)
        assert Subject.prepare("train", volume, grid).active.size


def test_sources_in_air_have_no_body(study):
    volume = study(0, "SOURCES_IN_AIR")
    assert not volume.attenuation.any()
    assert 0 < np.mean(volume.activity > 0.01 * volume.activity.max()) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_an_injection_site_is_a_few_hot_voxels_that_the_ct_lacks(study, seed):
    plain, injected = study(seed), study(seed, "INJECTION")
    spot = injected.activity - plain.activity
    assert 100 <= spot.max() <= 5000
    assert np.sum(spot > spot.max() / 2) < 20
    assert injected.attenuation.flat[spot.argmax()] > 0
    np.testing.assert_array_equal(injected.attenuation, plain.attenuation)


@pytest.mark.parametrize("seed", range(3))
def test_a_crop_cuts_the_ct_with_the_activity(study, seed):
    volume = study(seed, "CROPPED")
    kept = volume.activity.any(axis=0)
    (box,) = ndimage.find_objects(kept.astype(int))
    assert kept[box].all() and kept.mean() < 0.35
    assert volume.attenuation.any() and not volume.attenuation[:, ~kept].any()


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_leg_lies_on_the_axis(study, seed):
    leg = study(seed, "LONE_LEG").attenuation[8] > 0.005
    assert ndimage.label(leg)[1] == 1 and leg[32, 32]


def test_psma_spares_the_brain_and_lights_the_salivary_glands():
    rng = np.random.default_rng(0)
    uptake = draw_uptake(rng, draw_body(rng), psma=True)
    suv = uptake.healthy["suv"]
    assert suv[uptake.tissues == "grey matter"].max() < 0.2
    assert suv[uptake.tissues == "salivary gland"].min() > 5
