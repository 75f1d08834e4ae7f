from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
import uproot
from scipy import ndimage

import sinobench
from sinobench import Arcs, DeadBlocks, Geometry, InputError, Panels, Scenario, Wedge
from sinobench.acquisition.measured.load import Rebinning, load_acquisition
from sinobench.io.grid import Grid, regrid
from sinobench.io.images.image_files import read_image_file
from sinobench.io.images.nifti import write_nifti
from sinobench.io.raw import gate
from sinobench.tomography.binning import FWHM_PER_SIGMA, MM_PER_PS

SPELLINGS = ["globalPos{a}{p}", "PostPosition_{a}{p}", "PostPosition{p}_{a}"]
RING = DeadBlocks(400, 320)
PANELS = Panels(360, 240)
GRID = Geometry(48, 5, 60)


def scanner(*parts):
    return Scenario("scanner", parts, GRID, iterations=15)


def detect(points, panels=False, length=120, origins=False):
    """Where pairs from these points meet the ring or the panels, in GATE's coordinates."""
    direction = np.random.default_rng(1).normal(size=points.shape)
    if panels:
        steps = (np.array([-120, 120]) - points[:, 1:2]) / direction[:, 1:2]
    else:
        p, d = points[:, :2], direction[:, :2]
        a, b, c = (d * d).sum(1), (p * d).sum(1), (p * p).sum(1) - 200**2
        steps = (np.outer(np.sqrt(b * b - a * c), [-1, 1]) - b[:, None]) / a[:, None]
    hits = points[:, None] + steps[..., None] * direction[:, None]
    kept = (abs(hits) < [180 if panels else 999, 999, length / 2]).all((1, 2))
    return (hits[kept], points[kept]) if origins else hits[kept]


def point(count=20_000, **options):
    return detect(np.tile([40.0, 15.0, -20.0], (count, 1)), **options)


def cylinder(count):
    radius, turn, z = np.random.default_rng(0).random((3, count))
    xy = 60 * np.sqrt(radius) * np.exp(2j * np.pi * turn)
    return np.stack([xy.real, xy.imag, 400 * (z - 0.5)], axis=1)


def turned(hits, degrees):
    xy = (hits[..., 0] + 1j * hits[..., 1]) * np.exp(1j * np.radians(degrees))
    return np.stack([xy.real, xy.imag, hits[..., 2]], axis=-1)


def azimuths(hits):
    """Anticlockwise in the picture, where GATE's y points down."""
    return np.degrees(np.arctan2(-hits[..., 1], hits[..., 0])) % 360


@pytest.fixture
def write(tmp_path):
    def write(hits, spelling=SPELLINGS[0], trees=("Coincidences",), kind="mktree", **more):
        columns = {
            spelling.format(a=a, p=p + 1): hits[:, p, i].copy()
            for p in (0, 1)
            for i, a in enumerate("XYZ")
        } | more
        with uproot.recreate(tmp_path / "events.root", compression=None) as file:
            for name in trees:
                getattr(file, kind)(name, columns)
        return tmp_path / "events.root"

    return write


def load(path, *parts, **settings):
    return load_acquisition(path, scanner(*parts), Rebinning(**settings))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.slow
def test_a_point_comes_back_at_its_coordinates(write, spelling):
    result = sinobench.reconstruct(
        write(point(), spelling), "masked-mlem", scanner(RING), axial_mm=(-62.5, 62.5)
    )
    peak = np.unravel_index(result.image.argmax(), result.image.shape)
    assert result.affine @ [*peak, 1] == pytest.approx([40, 15, -20, 1])
    assert result.scan.noisy


def test_order_of_photons_chunks_and_container_change_nothing(write, monkeypatch):
    hits = point().round(0)
    counts = load(write(hits), RING).scan.sinogram.numpy()
    assert counts.sum() == len(hits)
    assert np.array_equal(load(write(hits[:, ::-1]), RING).scan.sinogram.numpy(), counts)
    assert np.array_equal(load(write(hits, kind="mkrntuple"), RING).scan.sinogram.numpy(), counts)
    whole = gate.Coincidences.chunks

    def in_sevenths(self):
        events, _ = next(whole(self))
        return [(events[part], 1) for part in np.array_split(np.arange(len(events)), 7)]

    monkeypatch.setattr(gate.Coincidences, "chunks", in_sevenths)
    assert np.array_equal(load(write(hits), RING).scan.sinogram.numpy(), counts)


def test_a_file_is_read_in_bounded_chunks(write, monkeypatch):
    hits = point()
    monkeypatch.setattr(gate, "CHUNK", 800)
    with gate.open_gate(write(hits)) as file:
        chunks, sample = [events.hits for events, _ in file.chunks], file.sample
    assert max(map(len, [*chunks, sample])) == 800
    assert np.array_equal(np.concatenate(chunks), hits)


def trues_over_model(data, decays):
    """Counts and their expectation for the long cylinder, in the lines well within it."""
    s = (np.arange(GRID.bins) - GRID.bins // 2) * GRID.pixel_mm
    per_voxel = decays * np.prod(data.grid.voxel_mm) / (np.pi * 60**2 * 400)
    integrals = 2 * np.sqrt((60**2 - s**2).clip(0)) / GRID.pixel_mm * per_voxel
    used = data.scan.mask.numpy() & (abs(s) < 50)
    return data.scan.sinogram.numpy() * used, data.scan.factors.numpy() * integrals * used


@pytest.mark.parametrize("case", ["ring", "panels", "turned panels", "dead", "arcs", "shallow"])
@pytest.mark.slow
def test_the_sensitivity_predicts_the_counts_of_a_uniform_cylinder(write, case):
    hits, parts, settings = detect(cylinder(1_000_000), "panels" in case), [RING], {}
    if case == "panels":
        parts = [Panels(360, 220)]  # the faces, 10 mm before the hits
    elif case == "turned panels":
        hits, parts = turned(hits, -30), [replace(PANELS, rotation_degrees=30)]
    elif case == "dead":
        hits = hits[(azimuths(hits) // 4.5 % 5 != 4).all(1)]
        parts = [DeadBlocks(400, 80, dead_every=5)]
    elif case == "arcs":
        hits = hits[(abs((azimuths(hits) - 20) % 180 - 90) < 60).all(1)]
        parts = [Arcs(400, 120, rotation_degrees=20)]
    elif case == "shallow":
        settings = {"max_dz_mm": 60}
    data = load(write(hits), *parts, slice_mm=20, **settings)
    counts, model = trues_over_model(data, 1_000_000)

    assert (data.scan.factors.numpy() > 0).all()
    assert counts.sum() == pytest.approx(model.sum(), rel=0.03)
    for axes in [(1, 2), (0, 2), (0, 1)]:
        seen, expected = counts.sum(axes), model.sum(axes)
        assert (abs(seen - expected) <= 4 * np.sqrt(expected) + 0.02 * expected).all()


@pytest.mark.slow
def test_crystal_centres_do_not_alias_against_the_bins(write):
    hits = detect(cylinder(1_500_000), panels=True)
    hits[..., ::2] = (hits[..., ::2] // 6 + 0.5) * 6
    data = load(write(hits), PANELS)
    assert "z = -60 to 60 mm, with a crystal pitch of 6 x 6 mm" in data.notes[1]
    counts, model = trues_over_model(data, 1_500_000)
    for axes in [0, (1, 2)]:
        seen, expected = counts.sum(axes), model.sum(axes)
        assert np.mean((seen - expected)[expected > 0] ** 2 / expected[expected > 0]) < 1.7


def test_empty_bins_stay_measured_and_a_wedge_drops_its_events(write):
    hits = point()
    data = load(write(hits), RING, Wedge(60, start_degrees=30))
    assert data.scan.mask.numpy()[0].all(1).tolist() == [not 10 <= view < 30 for view in range(60)]
    assert not data.scan.sinogram.numpy()[:, 10:30].any()
    assert data.scan.sinogram.numpy().sum() == pytest.approx(len(hits) * 2 / 3, rel=0.05)


def test_a_flat_simulation_is_one_slice(write):
    data = load(write(point() * [1, 1, 0]), RING)
    assert data.grid.shape == (1, 48, 48)
    assert data.grid.affine[2, 3] == 0
    assert data.scan.factors.numpy() == pytest.approx(1 / 60)


@pytest.mark.parametrize(
    ("panels", "parts", "cause"),
    [
        (False, [Wedge(60, 0)], "does not describe its scanner"),
        (False, [RING, Wedge(60)], "start_degrees"),
        (False, [DeadBlocks(800, 320)], "a ring of 800 mm"),
        (False, [PANELS], "panels 240 mm apart"),
        (True, [RING], "a ring of 400 mm"),
        (True, [Panels(500, 240)], "span only 36"),
        (True, [replace(PANELS, rotation_degrees=90)], "lie elsewhere"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(write, panels, parts, cause):
    with pytest.raises(InputError, match=cause):
        load(write(point(panels=panels)), *parts)


@pytest.mark.parametrize("part", [RING, Arcs(400, 160), Arcs(400, 120, rotation_degrees=40)])
def test_absent_detectors_are_not_taken_for_empty_bins(write, part):
    hits = point()
    with pytest.raises(InputError, match="do not fill the scenario's ring or arcs"):
        load(write(hits[(abs(azimuths(hits) % 180 - 90) < 60).all(1)]), part)


def test_the_tree_is_found_by_its_branches(write):
    hits = point(2000)
    for trees in [("tree",), ("delay", "Coincidences")]:
        assert load(write(hits, trees=trees), RING).scan.sinogram.numpy().sum() == len(hits)
    with pytest.raises(InputError, match="are in a, b; choose one with --tree"):
        load(write(hits, trees="ab"), RING)
    assert load(write(hits, trees="ab"), RING, tree="b").scan.sinogram.numpy().sum() == len(hits)


def test_bad_files_are_refused_by_name(write, monkeypatch):
    hits = point(2000)

    def refused(path, cause, **settings):
        with pytest.raises(InputError, match=rf"events\.root: .*{cause}"):
            load(path, RING, **settings)

    refused(write(hits, "position{a}{p}"), "coincidence sorter")
    refused(write(hits[:0]), "no coincidences")
    refused(write(hits * [1, 1, np.nan]), "NaN")
    refused(write(hits), "outside the limits", slice_mm=0.01)
    refused(write(hits), "low to high", axial_mm=(5, -5))
    refused(write(hits), "no measured bin holds a count", axial_mm=(500, 600))
    path = write(hits)
    path.write_bytes(path.read_bytes()[:-5000])
    refused(path, "cut short")
    path.write_text("x1,y1,z1")
    refused(path, "not a ROOT file")
    monkeypatch.setattr(gate, "MAX_EVENTS", 100)
    refused(write(hits), "past the limit of 100")


def timed(points, panels=True, tof_ps=200, length=120):
    """Detect pairs, and return their hits with each photon's blurred time of flight in ps."""
    hits, origins = detect(points, panels, length, origins=True)
    blur = np.random.default_rng(2).normal(0, tof_ps / FWHM_PER_SIGMA / 2**0.5, (2, len(hits)))
    return hits, np.linalg.norm(hits - origins[:, None], axis=2).T / (2 * MM_PER_PS) + blur


def gate_10_times(times_ps):
    return {f"GlobalTime{photon}": 5e9 + each / 1e3 for photon, each in enumerate(times_ps, 1)}


def two_points(count=100_000):
    return np.tile([[40.0, 60, -20], [-30, -45, 30]], (count // 2, 1))


def hottest(result, near_x):
    columns = abs(result.affine[0, 2] * np.arange(48) + result.affine[0, 3] - near_x) < 20
    image = result.image * columns
    return (result.affine @ [*np.unravel_index(image.argmax(), image.shape), 1])[:3]


@pytest.mark.parametrize("clock", [None, "GlobalTime", "time"])
@pytest.mark.slow
def test_points_between_panels_come_back_along_every_axis(write, clock):
    hits, times_ps = timed(two_points())
    times = {
        None: {},
        "GlobalTime": gate_10_times(times_ps),
        "time": {f"time{photon}": 5 + each / 1e12 for photon, each in enumerate(times_ps, 1)},
    }[clock]
    scenario = replace(scanner(PANELS), tof_ps=200)
    result = sinobench.reconstruct(write(hits, **times), "masked-mlem", scenario)
    for source in two_points(2):
        assert hottest(result, source[0]) == pytest.approx(source, abs=3)
    assert result.image.sum() == pytest.approx(100_000, rel=0.04)
    assert result.sinogram.shape == result.scan.sinogram.shape == (24, 60, 48)
    assert ("time bins at 200 ps" in result.notes[-3]) == bool(clock)
    assert any("no usable times" in note for note in result.notes) == (not clock)


@pytest.mark.parametrize("tof_ps", [None, 300])
@pytest.mark.parametrize("case", ["ring", "panels", "wedge", "shallow"])
@pytest.mark.slow
def test_the_model_predicts_the_counts_in_every_tilt_and_time_bin(write, case, tof_ps):
    hits, times_ps = timed(cylinder(1_000_000), case == "panels", 300)
    parts = {"panels": [PANELS], "wedge": [RING, Wedge(50, 20)]}.get(case, [RING])
    data = load_acquisition(
        write(hits, **gate_10_times(times_ps)),
        replace(scanner(*parts), tof_ps=tof_ps),
        Rebinning(max_dz_mm=70 if case == "shallow" else None),
        volumetric=True,
    )
    inside = np.hypot(*np.indices((480, 480)) / 2 - 122.25) < 60
    per_voxel = 1_000_000 * np.prod(data.grid.voxel_mm) / (np.pi * 60**2 * 400)
    image = torch.tensor(inside.reshape(48, 10, 48, 10).mean((1, 3)) * per_voxel).float()
    scan = data.volumetric
    model = scan.expected(image.expand(len(scan), -1, -1)) * scan.mask
    assert float(scan.sinogram.sum()) == pytest.approx(float(model.sum()), rel=0.025)
    for axis in range(4):
        others = [each for each in range(5) if each != axis]
        seen, expected = scan.sinogram.sum(others), model.sum(others)
        assert (abs(seen - expected) <= 4 * expected.sqrt() + 0.025 * expected.max()).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda times: times[::-1], "reversed"),
        (lambda times: 0 * times, "zero or nearly so"),
        (lambda times: times / 1e9, "zero or nearly so"),
        (lambda times: times * 1e3, "beyond the detectors"),
        (lambda times: times + np.random.default_rng(3).normal(0, 160, times.shape), "fit 400 ps"),
    ],
    ids=["reversed", "absent", "seconds", "picoseconds", "blurrier"],
)
@pytest.mark.slow
def test_times_that_contradict_the_scenario_are_refused(write, change, cause):
    hits, times_ps = timed(two_points())
    path = write(hits, **gate_10_times(change(times_ps)))
    with pytest.raises(InputError, match=f"contradict a timing resolution of 200 ps: .*{cause}"):
        sinobench.reconstruct(path, "masked-mlem", replace(scanner(PANELS), tof_ps=200))


@pytest.mark.slow
def test_randoms_are_no_contradiction(write):
    hits, times_ps = timed(cylinder(300_000))
    rng = np.random.default_rng(4)
    randoms = np.stack([rng.permutation(hits[:, 0]), hits[:, 1]], axis=1)
    times_ps = np.hstack([times_ps, rng.uniform(0, 3000, times_ps.shape)])
    path = write(np.vstack([hits, randoms]), **gate_10_times(times_ps))
    data = load_acquisition(
        path, replace(scanner(PANELS), tof_ps=200), Rebinning(), volumetric=True
    )
    assert data.volumetric.projector.binning.tof_ps == 200


@pytest.mark.slow
def test_a_2d_method_gets_rebinned_data_and_all_axes_can_be_kept(write, tmp_path):
    hits, times_ps = timed(two_points(20_000))
    path, scenario = write(hits, **gate_10_times(times_ps)), replace(scanner(PANELS), tof_ps=200)
    flat = sinobench.Method("flat", lambda scan: sinobench.Image(scan.mlem()))
    rebinned = sinobench.reconstruct(path, flat, scenario)
    assert "given 2D sinograms" in rebinned.notes[-3]
    forced = sinobench.reconstruct(path, "masked-mlem", scenario, rebin=True)
    assert np.array_equal(forced.image, rebinned.image)
    with pytest.raises(InputError, match="--all-axes needs"):
        sinobench.reconstruct(path, flat, scenario, all_axes=True)

    saved = tmp_path / "full.npz"
    full = sinobench.reconstruct(path, "masked-mlem", scenario, sinogram=saved, all_axes=True)
    assert full.sinogram.shape == full.scan.sinogram.shape == (24, 7, 21, 32, 48)
    assert np.load(saved)["format"] == 2
    again = sinobench.reconstruct(saved, "masked-mlem", iterations=15)
    assert again.scan.noisy
    assert np.allclose(again.image, full.image, atol=1e-4 * full.image.max())
    assert np.array_equal(again.affine, full.affine)
    assert sinobench.reconstruct(saved, flat).image.sum() == pytest.approx(20_000, rel=0.2)


@pytest.mark.parametrize("tof_ps", [None, 300])
@pytest.mark.slow
def test_corrections_for_2d_sinograms_apply_to_oblique_lines(write, tmp_path, tof_ps):
    hits, times_ps = timed(cylinder(100_000), tof_ps=300)
    path, scenario = write(hits, **gate_10_times(times_ps)), replace(scanner(PANELS), tof_ps=tof_ps)
    norm = np.full((60, 48), 4.0)
    norm[3:13] = 1e20
    files = {}
    for role, values in {"normalisation": norm, "background": np.full((24, 60, 48), 0.5)}.items():
        np.save(files.setdefault(role, tmp_path / f"{role}.npy"), values)
    plain = load_acquisition(path, scenario, Rebinning(), volumetric=True)
    data = load_acquisition(path, scenario, Rebinning(), volumetric=True, **files)
    before, after = plain.volumetric, data.volumetric
    views = before.mask.shape[3]
    assert not after.mask[..., views // 10 : views // 6, :].any()
    assert not after.sinogram[~after.mask].any()
    kept = after.mask & before.mask  # no bin keeps counts of dead lines
    assert np.allclose(after.factors[kept], before.factors[kept] / 4, rtol=1e-3)
    last = np.s_[..., -views // 4 :, :]
    assert np.allclose(after.factors[last], before.factors[last] / 4, rtol=1e-3)
    added = (after.background * after.mask)[last].sum()
    assert float(added) == pytest.approx(0.5 * int(data.scan.mask[:, -15:].sum()), rel=0.12)


@pytest.mark.parametrize("tof_ps", [None, 300])
@pytest.mark.slow
def test_an_attenuation_image_is_projected_along_the_oblique_lines(write, tmp_path, tof_ps):
    hits, times_ps = timed(cylinder(100_000), tof_ps=300)
    path, scenario = write(hits, **gate_10_times(times_ps)), replace(scanner(PANELS), tof_ps=tof_ps)
    plain = load_acquisition(path, scenario, Rebinning(), volumetric=True)
    water = np.zeros(plain.grid.shape, np.float32)
    water[:, 14:34, 4:44] = 0.096  # 100 mm from front to back
    write_nifti(tmp_path / "mu.nii", water, plain.grid.affine)
    scan = load_acquisition(
        path, scenario, Rebinning(), volumetric=True, attenuation=tmp_path / "mu.nii"
    ).volumetric
    assert np.allclose(scan.attenuation, water / 10)
    binning = scan.projector.binning
    line = np.s_[12, 1:-1, binning.time_bins // 2, 0, 24]
    depths = -(scan.factors[line] / plain.volumetric.factors[line]).log()
    assert depths.numpy() == pytest.approx(0.96 * np.hypot(1, binning.slopes()[1:-1]), rel=0.01)


def test_a_shorter_scenario_is_cut_from_the_middle(write):
    path = write(detect(cylinder(100_000)))
    grid = load_acquisition(path, replace(scanner(RING), length_mm=50), Rebinning()).grid
    assert grid.shape[0] == 10
    assert grid.affine[2, 3] == pytest.approx(-22.5, abs=0.1)


def test_too_many_bins_are_refused_before_the_events_are_read(write):
    scenario = Scenario("fine", (RING,), Geometry(400, 1), tof_ps=50)
    with pytest.raises(InputError, match=r"past the limit of .* or --rebin"):
        sinobench.reconstruct(write(point(2000)), "masked-mlem", scenario, axial_mm=(-100, 100))


@pytest.mark.slow
def test_timing_and_oblique_lines_improve_a_chest(real_data):
    folder = real_data / "gate" / "chest"
    scenario = Scenario("chest", (Panels(700, 500),), tof_ps=300)
    errors = []
    for rebin in (False, True):
        result = sinobench.reconstruct(
            folder / "events.root", "masked-mlem", scenario,
            attenuation=folder / "attenuation.nii.gz", iterations=10, rebin=rebin, estimate=False,
        )  # fmt: skip
        truth = regrid(
            read_image_file(folder / "activity.nii.gz", "pet"),
            Grid(result.image.shape, result.affine),
        )[6:-6]
        body = result.scan.attenuation.numpy()[6:-6] > 0.001
        image = ndimage.gaussian_filter(result.image, 1.5)[6:-6][body]
        difference = image * truth[body].sum() / image.sum() - truth[body]
        errors.append(np.linalg.norm(difference) / np.linalg.norm(truth[body]))
    assert errors[0] < 0.35 < errors[1]


SOURCES = np.array([(100, 30, -40), (-60, 110, 10), (-130, -50, 50), (20, -90, -10)])


def simulated(real_data, name):
    part = DeadBlocks(800, 624) if name.startswith("ring") else Panels(700, 500)
    return real_data / "gate" / f"{name}.root", Scenario("gate", (part,), iterations=20)


@pytest.mark.parametrize(("shape", "tof_ps"), [("ring", None), ("panels", None), ("panels", 300)])
@pytest.mark.slow
def test_gate_10s_four_sources_come_back(real_data, tmp_path, shape, tof_ps):
    (path, scenario), out = simulated(real_data, f"{shape}_actor"), tmp_path / "image.nii"
    result = sinobench.reconstruct(path, "masked-mlem", replace(scenario, tof_ps=tof_ps), out=out)
    other = load_acquisition(*simulated(real_data, f"{shape}_python"), Rebinning())
    assert np.array_equal(other.scan.sinogram.numpy(), result.scan.sinogram)

    image = nibabel.load(out)
    values = image.get_fdata()
    ras = nibabel.affines.apply_affine(image.affine, np.argwhere(values > 0))
    places, values, totals = ras * [-1, -1, 1], values[values > 0], []
    for source in SOURCES:
        near = np.hypot(*(places - source)[:, :2].T) < 25
        assert np.average(places[near], 0, values[near]) == pytest.approx(source, abs=4.6)
        assert places[near][values[near].argmax()] == pytest.approx(source, abs=4.6)
        totals.append(values[near].sum())
    assert 10 * np.array(totals) / sum(totals) == pytest.approx([4, 3, 2, 1], rel=0.06)
