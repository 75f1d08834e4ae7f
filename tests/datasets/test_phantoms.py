import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import sinobench
from sinobench.tomography.geometry import Slab
from sinobench_datasets.phantoms import PHANTOMS, VERSION
from sinobench_datasets.phantoms.generate import whole_body
from sinobench_datasets.phantoms.ids import Study
from sinobench_datasets.phantoms.raster import _paint
from sinobench_datasets.phantoms.shapes import SEGMENT, segments, shape
from sinobench_datasets.phantoms.tissues import Region, Tissue

GRID = sinobench.Geometry()

# The sum, maximum and roughness of the activity, the summed attenuation and the lesion voxels.
CHECKSUMS = {
    3: {
        "test-00": (38639.96, 29.72599, 18014.04, 197.6098, 174),
        "test-01": (5864.148, 19.49465, 5402.847, 54.61269, 138),
        "test-12": (21328.06, 18.81053, 9369.62, 118.1568, 1460),
        "validation-05": (23497.47, 46.07696, 71033.49, 149.4546, 1069),
        "train-7": (7572.609, 25.39805, 11762.42, 61.45742, 242),
        "fresh-3-2": (17078.25, 13.21056, 5585.821, 158.6161, 1115),
    }
}


@pytest.fixture(scope="module")
def slabs():
    return [PHANTOMS.load(study, GRID) for study in PHANTOMS.studies("test")]


@pytest.mark.parametrize("study", CHECKSUMS[VERSION])
def test_voxels_change_only_with_the_version(study):
    volume = PHANTOMS.load(study, GRID)
    activity = volume.activity.astype(float)
    *sums, lesion_voxels = CHECKSUMS[VERSION][study]
    roughness = np.square(np.diff(activity)).sum()
    found = activity.sum(), activity.max(), roughness, volume.attenuation.sum(dtype=float)
    assert found == pytest.approx(sums, rel=2e-4)
    assert volume.lesions.sum() == pytest.approx(lesion_voxels, abs=1)
    assert f"v{VERSION}" in PHANTOMS.fingerprint(study)


@pytest.mark.slow
def test_a_study_does_not_depend_on_what_was_loaded_before(slabs):
    np.testing.assert_array_equal(PHANTOMS.load("test-03", GRID).activity, slabs[3].activity)


@pytest.mark.slow
def test_slabs_are_valid_volumes(slabs):
    outside = ~sinobench.Projector(GRID).field_of_view.numpy()
    assert len(slabs) == len(PHANTOMS.studies("validation")) == 24
    for slab in slabs:
        assert slab.activity.shape == (8, 128, 128)
        assert slab.activity.dtype == slab.attenuation.dtype == np.float32
        assert slab.lesions.dtype == bool
        assert (slab.voxel_mm, slab.units) == ((3, 4.6875, 4.6875), "SUV")
        assert 0 <= slab.activity.min() < slab.activity.max() < 200
        assert not slab.activity[:, outside].any()
        assert 0.009 < np.percentile(slab.attenuation[slab.attenuation > 0], 75) < 0.015


def test_most_slabs_cut_lesions_that_stand_out(slabs):
    contrasts = [
        slab.activity[slab.lesions].mean() / np.median(slab.activity[slab.attenuation > 0.005])
        for slab in slabs
        if slab.lesions.any()
    ]
    assert 12 <= len(contrasts) < 24
    assert min(contrasts) > 1.5


def test_slabs_reach_from_the_brain_to_the_thighs(slabs):
    def large_parts(mask):
        return np.sum(np.bincount(ndimage.label(mask)[0].ravel())[1:] > 300)

    brain = [large_parts((s.activity[4] > 4) & ~s.lesions[4]) for s in slabs]
    lung = [large_parts(abs(s.attenuation[4] - 0.003) < 0.0005) for s in slabs]
    thighs = [large_parts(s.attenuation[4] > 0.0095) == 2 for s in slabs]
    assert any(brain) and any(lung) and any(thighs)


def test_no_two_streams_share_a_patient():
    ids = ["test-01", "validation-01", "train-01", "fresh-0-1", "fresh-1-0", "fresh-1-1"]
    assert len({np.random.default_rng(Study.parse(s).entropy).random() for s in ids}) == len(ids)
    assert len(set(map(PHANTOMS.fingerprint, ids))) == len(ids)


def test_the_training_split_is_lazy():
    train = PHANTOMS.studies("train")
    assert (len(train), train[-1]) == (10**9, "train-999999999")
    assert "train-123456789" in train
    assert "test-00" not in train


@pytest.mark.parametrize("study", ["test-24", "test", "fresh-1", "test-1-2", "train--1", "x" * 999])
def test_an_unknown_study_is_named(study):
    with pytest.raises(sinobench.InputError, match="phantoms has no study") as error:
        PHANTOMS.load(study, GRID)
    assert len(str(error.value)) < 200


def test_an_unknown_split_is_named():
    with pytest.raises(sinobench.InputError, match="unknown split 'dev'"):
        PHANTOMS.studies("dev")


@pytest.mark.parametrize("grid", [sinobench.Geometry(75, 8), sinobench.Geometry(200, 3, bins=50)])
def test_another_grid_shows_the_same_patient(slabs, grid):
    def moments(volume):
        plane, mm = volume.activity.sum(0), volume.voxel_mm[1]
        centre_mm = (np.array(ndimage.center_of_mass(plane)) - len(plane) // 2) * mm
        return plane.sum() * mm**2, centre_mm

    (total, centre), (standard_total, standard_centre) = map(
        moments, (PHANTOMS.load("test-00", grid), slabs[0])
    )
    assert total == pytest.approx(standard_total, rel=0.05)
    assert centre == pytest.approx(standard_centre, abs=1)


@pytest.mark.slow
def test_a_whole_body_is_feet_first_in_lps():
    body = whole_body(3, sinobench.Geometry(64, 9))
    healthy = np.where(body.lesions, 0, ndimage.uniform_filter(body.activity, 3))
    lungs = ndimage.binary_erosion(abs(body.attenuation - 0.003) < 0.0005)
    chest, _, middle = ndimage.center_of_mass(lungs)
    brain, _, _ = ndimage.center_of_mass(healthy * (healthy > 5) * (body.attenuation > 0.0098))
    liver = ndimage.binary_erosion((healthy > 1.5) & (healthy < 3.5), iterations=3)
    below, _, side = ndimage.center_of_mass(liver)
    assert below < chest < brain
    assert side < middle - 3  # the patient's right
    assert 1.5 < np.median(body.activity[liver]) < 3.3

    section = body.attenuation[int(chest)]
    spine_row = np.median(np.nonzero(section[:, int(middle) - 1 : int(middle) + 2] > 0.0103)[0])
    assert spine_row > ndimage.center_of_mass(section)[0]


def scanner(slices, pixels=64, pixel_mm=9.0, slice_mm=9.0):
    return Slab(pixels, pixel_mm, slices=slices, slice_mm=slice_mm)


@pytest.mark.parametrize("study", ["test-00", "test-02", "fresh-3-2"])
@pytest.mark.slow
def test_a_shorter_scanner_sees_the_middle_of_the_same_patient(study):
    longest = PHANTOMS.load(study, scanner(60))
    for slices in (1, 12, 25):
        volume, first = PHANTOMS.load(study, scanner(slices)), 30 - slices // 2
        assert (len(volume.activity), volume.voxel_mm) == (slices, (9, 9, 9))
        for name, tolerance in [("activity", 1e-3), ("attenuation", 1e-7), ("lesions", 0)]:
            middle = getattr(longest, name)[first : first + slices]
            np.testing.assert_allclose(getattr(volume, name), middle, rtol=1e-4, atol=tolerance)


def test_a_3d_scanner_is_centred_on_the_slab(slabs):
    healthy, ill = (PHANTOMS.load(s, scanner(8, 128, 4.6875, 3)) for s in ("test-03", "test-00"))
    np.testing.assert_array_equal(healthy.activity, slabs[3].activity)
    assert ill.lesions[slabs[0].lesions].all()


@pytest.mark.slow
def test_a_two_metre_scanner_has_air_beyond_the_head():
    volume = PHANTOMS.load("test-01", scanner(222))
    for stack in (volume.activity, volume.attenuation):
        assert stack.shape == (222, 64, 64)
        assert stack[:112].any(axis=(1, 2)).all() and not stack[-50:].any()


@pytest.mark.slow
def test_lesions_are_spread_through_the_length():
    masks = [PHANTOMS.load(s, scanner(50)).lesions for s in PHANTOMS.studies("test")[:12]]
    assert not any(mask.any() for mask in masks[3::4])
    cut = np.array([mask.any(axis=(1, 2)) for mask in masks]).reshape(12, 5, 10)
    assert cut.any(axis=2).sum(axis=0).min() >= 2


@pytest.mark.parametrize("split", ["test", "validation"])
@pytest.mark.slow
def test_whole_patients_fit_between_the_panels_and_inside_the_smallest_ring(split):
    wide = scanner(100, pixels=56, pixel_mm=12.5, slice_mm=40)
    y_mm, x_mm = 12.5 * (np.indices(wide.image_shape) - 28)
    for study in PHANTOMS.studies(split):
        body = (PHANTOMS.load(study, wide).attenuation > 0.0048).any(0)
        assert abs(y_mm[body]).max() < 225
        assert np.hypot(x_mm, y_mm)[body].max() < 328


def test_a_capsule_is_painted_with_its_volume():
    tissue = Tissue((1, 1), mottle=0, within=Region.ANYWHERE)
    capsule = shape("lesion", (-20, -10, -15, 14), (20, 10, 25, 14))  # its axis is 60 mm long
    rows, boxes = np.array(segments(capsule, tissue, 3), SEGMENT), np.repeat([[-99.0, 99]], 3, 1)
    x, y = np.meshgrid(*[2.0 * np.arange(-25, 25)] * 2)
    flat = np.zeros(x.shape, np.float32)
    total = sum(
        _paint(rows, boxes, z, x, y, flat, flat, (2.0, 2.0, 6.0))[0].sum()
        for z in np.r_[-40:50:2.0]
    )
    assert 8 * total == pytest.approx(3 * np.pi * 14**2 * (60 + 4 / 3 * 14), rel=0.02)


def test_listing_imports_nothing_heavy():
    script = """
import sys, sinobench_datasets as plugin
plugin.sinobench_metrics()
for data in plugin.sinobench_datasets():
    if data.synthetic:
        data.fingerprint(data.studies("test")[0]), len(data.studies("train"))
print(*{"numpy", "numba", "scipy", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
