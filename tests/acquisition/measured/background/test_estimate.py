from dataclasses import replace

import numpy as np
import pytest
import torch
import uproot

import sinobench
from sinobench import Arcs, DeadBlocks, Geometry, Panels, Scenario
from sinobench.acquisition.measured.background.estimate import with_background
from sinobench.acquisition.measured.load import Rebinning, load_acquisition
from sinobench.acquisition.measured.stacks import block_sums
from sinobench.io.grid import Grid, axial_grid, regrid
from sinobench.io.images.image_files import read_image_file
from sinobench.io.images.nifti import write_nifti

pytestmark = pytest.mark.slow

GRID, DECAYS, ENDS = Geometry(40, 10, 36), 2_000_000, (-80, 80)
RING = Scenario("ring", DeadBlocks(500, 360), GRID, iterations=10)
PANELS = Scenario("panels", Panels(480, 340), GRID, iterations=10, tof_ps=300)
WIDE = replace(RING, energy_window_kev=(350, 650), energy_resolution=0.2)


@pytest.fixture
def write(tmp_path):
    def write(**trees):
        with uproot.recreate(tmp_path / "events.root", compression=None) as file:
            for name, (hits, times) in trees.items():
                columns = {f"GlobalTime{p + 1}": times[:, p].copy() for p in (0, 1)}
                for p, (i, axis) in ((p, each) for p in (0, 1) for each in enumerate("XYZ")):
                    columns[f"PostPosition{p + 1}_{axis}"] = hits[:, p, i].copy()
                file.mktree(name, columns)
        return tmp_path / "events.root"

    return write


@pytest.fixture
def water_map(tmp_path, transport):
    def water_map(water=None):
        water = water or transport.Water()
        slices = round(water.length_mm / 10)
        grid = axial_grid(GRID, slices, 10, 5 - water.length_mm / 2)
        write_nifti(tmp_path / "mu.nii", water.images(grid.shape, grid.affine)[1], grid.affine)
        return tmp_path / "mu.nii"

    return water_map


@pytest.fixture
def events(transport):
    def events(scenario, water=None):
        low_kev, resolution = scenario.energy_window_kev[0], scenario.energy_resolution
        panels = isinstance(scenario.detector, Panels)
        return transport.coincidences(
            DECAYS, water or transport.Water(), panels, low_kev, resolution
        )

    return events


def load(path, scenario, **options):
    return load_acquisition(path, scenario, Rebinning(axial_mm=ENDS), volumetric=True, **options)


def randoms(hits, count):
    """Pair photons of different events across the ring or the panels, in a window of 4 ns."""
    rng = np.random.default_rng(count)
    photons = hits.reshape(-1, 3)
    pairs = photons[rng.integers(len(photons), size=(3 * count, 2))]
    pairs = pairs[(pairs[:, 0, 1] != pairs[:, 1, 1])][:count]
    return pairs, np.c_[np.zeros(count), rng.uniform(-4, 4, count)]


@pytest.mark.parametrize("scenario", [RING, PANELS, WIDE], ids=["ring", "panels", "wide window"])
def test_the_estimate_has_the_size_and_shape_of_the_scattered_events(
    write, water_map, events, scenario
):
    hits, times, scattered = events(scenario)
    data = load(write(Coincidences=(hits, times)), scenario, attenuation=water_map())
    only = load(write(Coincidences=(hits[scattered], times[scattered])), scenario)
    assert data.fractions == pytest.approx((scattered.mean(), 0), abs=0.02)
    for scan, truth in [(data.volumetric, only.volumetric), (data.scan, only.scan)]:
        assert scan.background[~scan.mask].sum() > 0 or scan.mask.all()
        sizes = [max(1, size // 4) for size in scan.sinogram.shape]
        found, counts = (
            block_sums(each.numpy(), sizes)
            for each in (scan.background * scan.mask, truth.sinogram)
        )
        assert np.mean((found - counts)[found > 5] ** 2 / found[found > 5]) < 2


@pytest.mark.parametrize("rebin", [False, True])
def test_the_image_holds_the_true_decays_unless_the_estimate_is_off(
    write, water_map, events, rebin
):
    path = write(Coincidences=events(PANELS)[:2])
    options = {"attenuation": water_map(), "axial_mm": ENDS, "rebin": rebin}
    on, off = (
        sinobench.reconstruct(path, "masked-mlem", PANELS, estimate=estimate, **options)
        for estimate in (True, False)
    )
    recorded = DECAYS * 0.7**2 * 12 / 16
    assert on.image[2:-2].sum() == pytest.approx(recorded, rel=0.06)
    assert off.image[2:-2].sum() > 1.25 * recorded
    assert (off.scatter_fraction, off.randoms_fraction) == (None, None)
    assert not off.scan.background.any()


def test_a_patient_who_is_longer_than_the_scanner_adds_scatter(write, water_map, events, transport):
    long = transport.Water(length_mm=400)
    hits, times, scattered = events(RING, long)
    path = write(Coincidences=(hits, times))
    whole, cut = (load(path, RING, attenuation=water_map(w)).fractions[0] for w in (long, None))
    assert whole == pytest.approx(scattered.mean(), abs=0.02)
    assert cut < whole - 0.02


@pytest.mark.parametrize("scenario", [RING, PANELS], ids=["ring", "panels"])
def test_trues_alone_are_left_alone(write, water_map, events, scenario):
    hits, times, scattered = events(scenario)
    path = write(Coincidences=(hits[~scattered], times[~scattered]))
    data = load(path, scenario, attenuation=water_map())
    assert data.fractions == (0, 0)
    assert not data.volumetric.background.any()
    assert any(note.startswith("Scatter: none") for note in data.notes)


def test_a_source_in_air_beside_the_map_is_not_taken_for_background(
    write, water_map, events, transport
):
    air = transport.Water(radius_mm=0, source_radius_mm=20, source_centre_mm=(100, 0, 0))
    path = write(Coincidences=events(PANELS, air)[:2])
    cup = transport.Water(radius_mm=30, centre_mm=(-100, 0, 0))
    assert sum(load(path, PANELS, attenuation=water_map(cup)).fractions) < 0.005


@pytest.mark.parametrize("scenario", [RING, PANELS], ids=["ring", "panels"])
def test_delayed_events_give_the_randoms_even_without_a_map(write, water_map, events, scenario):
    hits, times, scattered = events(scenario)
    chance, (late, late_times) = randoms(hits, 30_000), randoms(hits, 30_001)
    only = load(write(Coincidences=(chance[0], chance[1] / 1e3)), replace(scenario, tof_ps=None))
    prompts = np.r_[hits, chance[0]], np.r_[times, chance[1]]
    path = write(prompts=prompts, Delays=(late, np.add(late_times, [0, 500])))
    data = load(path, scenario)
    assert any(note.endswith("uncorrected for scatter") for note in data.notes)
    for scan in (data.scan, data.volumetric):
        others = scan.sinogram.sum() - (scan.background * scan.mask).sum()
        assert float(others) == pytest.approx(len(hits), rel=0.03)
    found, counts = (
        block_sums(each.numpy(), (8, 9, 8))
        for each in (data.scan.background * data.scan.mask, only.scan.sinogram)
    )
    assert np.corrcoef(found.ravel(), counts.ravel())[0, 1] > 0.95

    mapped = load(path, scenario, attenuation=water_map())
    share = scattered.sum() / float(mapped.volumetric.sinogram.sum())
    assert mapped.fractions == pytest.approx((share, data.fractions.randoms), abs=0.02)
    assert not load(path, scenario, estimate=False).scan.background.any()


def test_without_delayed_events_the_randoms_are_fitted(write, water_map, events):
    hits, times, scattered = events(RING)
    chance = randoms(hits, 40_000)
    path = write(Coincidences=(np.r_[hits, chance[0]], np.r_[times, chance[1]]))
    data = load(path, RING, attenuation=water_map())
    prompts = float(data.volumetric.sinogram.sum())
    expected = scattered.sum() / prompts, 1 - len(hits) / prompts
    assert data.fractions == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    "part", [Arcs(500, 110, rotation_degrees=30), DeadBlocks(500, 48, 6)], ids=["arcs", "blocks"]
)
def test_a_ring_with_gaps_gets_scatter_in_its_missing_bins_too(write, water_map, events, part):
    hits, times, scattered = events(RING)
    scenario, path = replace(RING, missing=part, tof_ps=300), write(Coincidences=(hits, times))
    scan = load(path, scenario, attenuation=water_map()).scan
    only = load(write(Coincidences=(hits[scattered], times[scattered])), RING).scan.sinogram
    measured = load(write(Coincidences=(hits[scattered], times[scattered])), scenario).scan
    assert float(scan.background[scan.mask].sum()) == pytest.approx(
        float(measured.sinogram.sum()), rel=0.06
    )
    assert float(scan.background[~scan.mask].sum()) == pytest.approx(
        float(only[~scan.mask].sum()), rel=0.1
    )


@pytest.mark.parametrize("count", [1, 30, 1000])
def test_a_handful_of_events_gets_a_finite_estimate(write, water_map, events, count):
    hits, times, _ = events(RING)
    data = load(write(Coincidences=(hits[:count], times[:count])), RING, attenuation=water_map())
    assert data.volumetric.background.isfinite().all()
    assert 0 <= sum(data.fractions) < 0.7


@pytest.mark.parametrize("scale", [0.55, 1, 2.5])
def test_many_counts_move_a_wrong_level_and_keep_a_right_one(
    write, water_map, events, transport, scale
):
    data = load(write(Coincidences=events(PANELS)[:2]), PANELS, attenuation=water_map())
    scan, activity = data.volumetric, transport.Water().images(data.grid.shape, data.grid.affine)[0]
    trues, scatter = scan.factors * scan.projector(activity * DECAYS * 0.7**2), scan.background
    counts = torch.poisson(300 * (trues + scale * scatter) * scan.mask, torch.manual_seed(0))
    [found] = with_background([replace(scan, sinogram=counts, background=0 * scatter)], PANELS, 10)
    assert np.sign(found.scale - 1) == np.sign(scale - 1)
    assert found.scale > 0.4


def test_saved_sinograms_get_the_estimate_of_their_events(write, water_map, events, tmp_path):
    hits, times, scattered = events(PANELS)
    path, saved = write(Coincidences=(hits, times)), tmp_path / "saved.npz"
    scenario = replace(PANELS, length_mm=160)
    for all_axes in (True, False):
        options = {"iterations": 1, "sinogram": saved, "all_axes": all_axes}
        sinobench.reconstruct(path, "masked-mlem", scenario, axial_mm=ENDS, **options)
        data = load_acquisition(
            saved, scenario, Rebinning(), volumetric=True, attenuation=water_map()
        )
        assert data.fractions.scatter == pytest.approx(scattered.mean(), abs=0.025)


@pytest.mark.parametrize("slices", [1, 16])
@pytest.mark.parametrize("counts", [None, 1e4])
def test_2d_sinograms_without_scatter_keep_their_image(transport, tmp_path, slices, counts):
    grid, project = axial_grid(GRID, slices, 10), sinobench.Projector(GRID)
    activity, per_cm = transport.Water(length_mm=999).images(grid.shape, grid.affine)
    values = project(activity) * (-project(per_cm)).exp()
    if counts:
        values = torch.poisson(values * counts * slices / values.sum(), torch.manual_seed(0))
    np.save(tmp_path / "scan.npy", values)
    write_nifti(tmp_path / "mu.nii", per_cm, grid.affine)
    arguments = tmp_path / "scan.npy", "masked-mlem", replace(PANELS, tof_ps=None)
    on, off = (
        sinobench.reconstruct(*arguments, attenuation=tmp_path / "mu.nii", estimate=estimate)
        for estimate in (True, False)
    )
    assert (on.scatter_fraction, on.randoms_fraction) == (0, 0)
    assert np.array_equal(on.image, off.image)


def test_exact_sinograms_that_show_scatter_are_corrected(write, water_map, events, transport):
    data = load(write(Coincidences=events(PANELS)[:2]), PANELS, attenuation=water_map())
    scan, activity = data.volumetric, transport.Water().images(data.grid.shape, data.grid.affine)[0]
    values = scan.expected(torch.from_numpy(activity) * DECAYS * 0.7**2) * scan.mask / 1000
    exact = replace(scan, sinogram=values, background=0 * values, noisy=False)
    [found] = with_background([exact], PANELS, 10)
    assert found.scatter_fraction == pytest.approx(data.fractions.scatter, abs=0.03)


def test_the_command_says_what_it_corrected(cli, write, water_map, events, tmp_path):
    path = write(Coincidences=events(RING)[:2])
    (tmp_path / "ring.toml").write_text(
        "geometry = { pixels = 40, pixel_mm = 10, views = 36 }\n"
        'missing = { kind = "blocks", diameter_mm = 500, positions = 360 }'
    )
    np.save(tmp_path / "zero.npy", np.zeros((36, 40)))
    command = "reconstruct", path, "-m", "linear", "-s", "ring.toml", "--out", "image.nii"
    mapped = "--attenuation", water_map()
    for options, words in [
        ((), "With no attenuation image, the image is uncorrected for scatter and randoms"),
        (mapped, "% of the counts, simulated for 425 to 650 keV"),
        ((*mapped, "--no-estimate"), "uncorrected for scatter and randoms, as asked"),
        ((*mapped, "--background", "zero.npy"), "The given scatter and randoms are 0.0%"),
    ]:
        said = cli(*command, "--iterations", 3, *options).err
        assert words in said
        assert "with a deviance of" in said


def test_a_chest_from_gate_is_corrected(real_data):
    folder = real_data / "gate" / "chest"
    result = sinobench.reconstruct(
        folder / "events.root", "filtered-mlem", "walk-through-3d",
        attenuation=folder / "attenuation.nii.gz",
    )  # fmt: skip
    with uproot.open(folder / "events.root") as file:
        flagged = file["Coincidences"]["Scattered"].array(library="np").mean()
    assert result.scatter_fraction == pytest.approx(flagged, abs=0.03)
    assert result.agreement.deviance == pytest.approx(1, abs=0.2)  # the filter raises it

    grid = Grid(result.image.shape, result.affine)
    body = result.scan.attenuation.numpy()[6:-6] > 0.001
    truth = regrid(read_image_file(folder / "activity.nii.gz", "pet"), grid)[6:-6][body]
    image = result.image[6:-6][body]
    assert np.linalg.norm(image * truth.sum() / image.sum() - truth) < 0.296 * np.linalg.norm(truth)
