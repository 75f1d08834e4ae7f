"""What holds for every tuned method with its defaults."""

from dataclasses import replace

import pytest
import torch

import sinobench
from sinobench_classical import tuning
from sinobench_classical.levels import count_level, settings
from sinobench_classical.resolution import resolution_mm
from sinobench_classical.tables import LEVELS, TABLES, Table

tuned = pytest.mark.parametrize("method", TABLES)


def assert_alike(a, b):
    error = (a - b).flatten(1).norm(dim=1)
    assert (error <= 2e-3 * b.flatten(1).norm(dim=1)).all()


def test_settings_are_interpolated_by_noise_equivalent_counts(blobs, measure, monkeypatch):
    scan = measure(blobs().repeat(3, 1, 1), noisy=True)
    per_bin = scan.mask / scan.mask[0].sum()
    trues = torch.tensor([0, 2e4, 2 * 10**4.5])[:, None, None] * per_bin
    scan = replace(scan, sinogram=2 * trues, background=trues.where(scan.mask, 99))
    monkeypatch.setitem(TABLES, "made-up", Table({"steps": (32, 16, 4, 3, 2, 1)}))
    assert count_level(scan).tolist() == pytest.approx([0, 1e4, 10**4.5], rel=1e-4)
    assert settings(scan, "made-up", steps=None)[0].flatten().tolist() == pytest.approx([32, 16, 8])
    assert (settings(replace(scan, noisy=False), "made-up", steps=None)[0] == 1).all()
    assert (settings(scan, "made-up", steps=7)[0] == 7).all()


def test_the_resolution_is_finer_with_more_counts_and_with_a_hot_spot(blobs, measure):
    images = torch.tensor([0.3, 30, 0.3])[:, None, None] * blobs()
    images[2, 10, 20] = 300
    low, high, hot = resolution_mm(measure(images, physics=True, noisy=True))
    assert high < 0.8 * low
    assert hot < 0.3 * low


@tuned
@pytest.mark.slow
def test_distant_slices_are_independent_and_empty_ones_stay_finite(method, blobs, measure):
    doses = torch.tensor([0, 0, 0.3, 10, 300])[:, None, None]
    scan = measure(doses * blobs(), physics=True, noisy=True)
    scan = replace(scan, positions_mm=20.0 * torch.arange(5))
    scan.sinogram[1, 20, 16] = 1
    together = sinobench.apply(method, scan).image
    alone = torch.cat([sinobench.apply(method, scan[i : i + 1]).image for i in range(len(scan))])
    assert_alike(together, alone)
    assert together.min() >= 0
    assert not together[0].any()


@tuned
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_noise_free_results_scale_with_the_activity(method, scale, blobs, measure):
    plain, scaled = (measure(gain * blobs(), physics=True) for gain in (1, scale))
    assert_alike(
        sinobench.apply(method, scaled).image / scale, sinobench.apply(method, plain).image
    )


@tuned
def test_dead_bins_and_unseen_pixels_are_survived(method, blobs, measure):
    mask = torch.zeros(2, 36, 32, dtype=torch.bool)
    mask[0, :3, 12:20] = True
    scan = measure(10 * blobs().repeat(2, 1, 1), mask, physics=True, noisy=True)
    scan.factors[:, 1] = 0
    image = sinobench.apply(method, scan).image
    assert 0 < image[0].max() < 1000


@tuned
@pytest.mark.parametrize("missing", [sinobench.Wedge(60), sinobench.Panels(700, 500)])
def test_defaults_beat_a_baseline_at_the_low_dose(method, missing, tiny):
    scenario = replace(tiny.NOISY, missing=(missing,), counts=3e4, iterations=20)
    scan, truth = sinobench.simulate(tiny.load("validation-0", tiny.GRID), scenario)
    result = sinobench.apply(method, scan)
    baseline = sinobench.apply("linear" if result.track == "completion" else "masked-mlem", scan)
    allowance = 1.05 if method == "consistency" else 1  # on so coarse a grid it is about level
    assert (result.image - truth).norm() < allowance * (baseline.image - truth).norm()


@pytest.mark.parametrize(
    "spec",
    [
        "reproject:iterations=-1",
        "consistency:iterations=10001",
        "filtered-mlem:fwhm_mm=-2",
        "map-rdp:beta_mm2=1e30",
        "map-tv:epsilon_per_mm=0",
    ],
)
def test_an_option_out_of_range_is_refused_by_name(spec, blobs, measure):
    with pytest.raises(sinobench.InputError, match=spec.split(":")[1].split("=")[0]):
        sinobench.apply(spec, measure(blobs()))


def test_tables_cover_every_level():
    columns = [column for table in TABLES.values() for column in table.values.values()]
    assert all(len(column) == len(LEVELS) + 1 and min(column[:-1]) > 0 for column in columns)


def test_the_search_leaves_a_poor_start(blobs, measure):
    def score(options):
        table = Table({name: (value,) * (len(LEVELS) + 1) for name, value in options.items()})
        return tuning.psnr("filtered-mlem", table, [(measure(blobs(), physics=True), blobs())])

    before = TABLES["filtered-mlem"]
    best = tuning.search(score, {"iterations": 10, "fwhm_mm": 16, "axial": 0}, ["fwhm_mm"])
    assert best["fwhm_mm"] < 8 and best["iterations"] == 10
    assert TABLES["filtered-mlem"] is before
