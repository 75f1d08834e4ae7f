import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

import sinobench
from sinobench import Method
from sinobench.acquisition.noise import poisson, seed_from
from sinobench.acquisition.simulation import Simulation, acquire
from sinobench.acquisition.subject import Subject
from sinobench.api.request import Request
from sinobench.runs.runner import execute

STANDARD = {scenario.name: scenario for scenario in sinobench.STANDARD_SCENARIOS}
CLINICAL = STANDARD["gap60-clinical"]
VOXEL_MM = (3.0, 4.6875, 4.6875)


def disc(radius_mm, x_mm=0.0, y_mm=0.0):
    y, x = (np.indices((128, 128)) - 64) * 4.6875
    return np.clip((radius_mm - np.hypot(x - x_mm, y - y_mm)) / 4.6875 + 0.5, 0, 1, dtype="f")


def cylinder(levels=(1, 1, 1, 1), **fields):
    return sinobench.Volume(np.stack([disc(100) * level for level in levels]), VOXEL_MM, **fields)


def draws(volume, scenario, slices=None, study="a", **settings):
    return list(
        acquire(Subject.prepare(study, volume, scenario.geometry, slices), scenario, **settings)
    )


def test_the_standard_scenarios_are_frozen():
    assert {name: scenario.hash for name, scenario in STANDARD.items()} == {
        "gap60": "eabbbdee789ef635",
        "gap30": "7488a4a2fadcf83a",
        "gap90": "954b616a26d36e4f",
        "gap120": "64302a366a4d030e",
        "gap60-hires": "a3e4b0b9794c6144",
        "gap60-clinical": "05ef0fe6a16f8dc9",
        "gap60-lowdose": "16197af13fed5bdd",
        "walk-through": "e6f4607f89cb77ba",
        "partial-ring": "73a82295d2513fc9",
        "block-gaps": "30318f7d85eaa84c",
        "walk-through-tof": "f870ea7c7f6f4684",
        "walk-through-3d": "7f7256dbedea0e6d",
        "partial-ring-3d": "1f5755844aa6b85e",
    }


def test_without_physics_the_scan_is_the_projection_with_the_noise_of_1e10_counts():
    scan, truth = sinobench.simulate(cylinder(), "gap60")
    assert np.array_equal(truth, cylinder().activity)
    assert not scan.noisy and (scan.factors == 1).all() and not scan.background.any()
    exact = scan.projector(truth)
    quantum, seen = exact[0].sum() / 1e10, scan.mask & (exact > 1)
    deviation = ((scan.sinogram - exact) / (quantum * exact).sqrt())[seen]
    assert (deviation.mean(), deviation.std()) == pytest.approx((0, 1), abs=0.03)
    scan, _ = sinobench.simulate(cylinder(), replace(STANDARD["gap60"], counts=np.inf))
    assert not scan.noisy and torch.equal(scan.sinogram, exact * scan.mask)
    assert (scan.mask == scan.mask[0]).all()
    assert scan.mask[0, :, 0].sum() == 120
    assert scan.positions_mm.tolist() == [0, 3, 6, 9]


def test_a_water_cylinder_attenuates_as_its_chords_say():
    s = (np.arange(128) - 64) * 4.6875
    inner = abs(s) < 80
    survival = np.exp(-0.0096 * 2 * np.sqrt(100**2 - s[inner] ** 2))
    scenario = replace(CLINICAL, counts=None, background=0)
    water = cylinder(attenuation=cylinder().activity * 0.0096)
    factors = sinobench.simulate(water, scenario)[0].factors[0][:, inner]
    np.testing.assert_allclose(factors, np.tile(survival, (180, 1)), rtol=0.015)


def test_a_map_is_handed_over_and_the_stand_in_is_not():
    water = cylinder(attenuation=cylinder().activity * 0.0096)
    for name in ("gap60", "walk-through"):
        assert np.array_equal(sinobench.simulate(water, name)[0].attenuation, water.attenuation)
        assert sinobench.simulate(cylinder(), name)[0].attenuation is None


@pytest.mark.parametrize(
    ("part", "fits"),
    [
        (sinobench.Panels(700, 50), False),
        (sinobench.Panels(700, 230), True),
        (sinobench.Panels(700, 230, 90), False),
        (sinobench.Arcs(300, 120), False),
        (sinobench.DeadBlocks(400, 100, 9), True),
    ],
)
def test_detectors_that_would_cut_the_patient_are_refused(part, fits):
    wide = sinobench.Volume(np.stack([disc(100, -70) + disc(100, 70)]), VOXEL_MM)
    scenario = replace(CLINICAL, missing=part)
    if fits:
        assert sinobench.simulate(wide, scenario)[0].sinogram.any()
    else:
        with pytest.raises(
            sinobench.InputError, match=r"cut p7, who needs .* clearance of -\d+ mm"
        ):
            sinobench.simulate(wide, scenario, study="p7")


def test_the_count_level_is_that_of_the_average_slice():
    (acquisition,) = draws(cylinder([1, 1, 2, 4]), CLINICAL)
    background = acquisition.scan.background.sum((1, 2))
    trues = acquisition.expected.sum((1, 2)) - background
    assert trues.mean() == pytest.approx(300_000, rel=1e-4)
    assert trues[3] > 3 * trues[0]
    assert background.sum() / acquisition.expected.sum() == pytest.approx(0.3, rel=1e-4)


@pytest.mark.parametrize("mean", [0.05, 3.0, 150.0, 250.0, 1e5])
def test_counts_are_poisson(mean):
    counts = poisson(torch.full((1, 400, 500), mean), [1]).double().numpy().ravel()
    assert counts.mean() == pytest.approx(mean, abs=4 * (mean / counts.size) ** 0.5)
    assert counts.var() == pytest.approx(mean, rel=0.04)
    exact = stats.poisson.ppf(np.random.default_rng(1).random(2000), np.float32(mean))
    assert (counts[:2000] == exact).mean() > 0.99


def test_rounding_in_the_means_moves_next_to_no_counts():
    means = 60 * torch.rand(1, 180, 128, generator=torch.Generator().manual_seed(0))
    change = poisson(means * (1 + 1e-5), [1]) - poisson(means, [1])
    assert change.abs().max() <= 1
    assert change.abs().mean() < 1e-3


def test_the_slice_selection_changes_no_data():
    volume = cylinder([1, 2, 3, 4, 5, 6])
    (whole,), (some,) = draws(volume, CLINICAL), draws(volume, CLINICAL, slices=2)
    assert some.subject.scored.tolist() == [1, 4]
    assert torch.equal(some.scan.sinogram, whole.scan.sinogram[[1, 4]])
    assert some.scan.seeds == whole.scan.seeds[1::3]
    assert some.subject.peak == whole.subject.peak == 6


def test_draws_space_the_gap_evenly_with_fresh_noise():
    found = draws(cylinder([1]), CLINICAL, draws=6)
    for number, acquisition in enumerate(found[1:], 1):
        assert torch.equal(acquisition.scan.mask, found[0].scan.mask.roll(30 * number, 1))
        assert not torch.equal(acquisition.counts, found[0].counts)


def test_seed_and_study_move_the_gap_and_scenarios_stay_paired():
    def mask(scenario="gap60", **settings):
        return draws(cylinder([1]), STANDARD[scenario], **settings)[0].scan.mask

    assert not torch.equal(mask(), mask(seed=1))
    assert not torch.equal(mask(), mask(study="b"))
    assert torch.equal(mask(), mask("gap60-lowdose"))
    assert (mask() <= mask("gap30")).all()


def test_neither_neighbours_nor_background_give_the_gap_away():
    """Two patients differ only in where a lesion is; what is in the gap does not show it."""
    water = np.stack([disc(100)] * 4) * 0.0096
    first, second = (
        draws(
            sinobench.Volume(np.stack([disc(100) + 5 * disc(15, x)] * 4), VOXEL_MM, None, water),
            CLINICAL,
        )[0]
        for x in (-50, 50)
    )
    assert (first.expected - second.expected).abs().max() > 0.2 * first.expected.max()
    torch.testing.assert_close(first.scan.background, second.scan.background, rtol=1e-3, atol=0)

    def borrow(scan):
        neighbours = scan.sinogram.roll(1, 0) + scan.sinogram.roll(-1, 0)
        return sinobench.Sinogram(neighbours / 2)

    borrowed = sinobench.apply(sinobench.Method("borrow", borrow, context=True), first.scan)
    assert torch.equal(borrowed.sinogram, first.scan.sinogram)


def test_a_method_cannot_reach_the_missing_counts_through_its_tensors():
    (acquisition,) = draws(cylinder(), CLINICAL)
    given = acquisition.scan[:]
    for name in ("sinogram", "factors", "background"):
        assert getattr(given, name)._base is None
    assert given.sinogram[~given.mask].sum() == 0
    assert not set(given.seeds) & {seed_from(seed_from(0, "a", 0, z), "noise") for z in range(4)}


@pytest.mark.parametrize("noise", [0, 1])
def test_added_activity_adds_only_its_own_counts(noise):
    simulation = Simulation(Subject.prepare("a", cylinder(), CLINICAL.geometry), CLINICAL)
    (part,) = simulation.parts()
    lesion = torch.from_numpy(np.stack([3 * disc(8, 40)] * 4))
    absent, present = (simulation.acquire(part, noise=noise, added=a) for a in (None, lesion))
    added, expected = present.counts - absent.counts, present.expected - absent.expected
    assert added.min() == 0
    assert added[expected == 0].sum() == 0
    assert abs(added.sum() - expected.sum()) < 4 * expected.sum().sqrt()
    assert torch.equal(present.scan.factors, absent.scan.factors)
    assert torch.equal(absent.counts, simulation.acquire(part).counts) == (noise == 0)


def test_a_method_with_context_gets_its_true_neighbours_whichever_slices_are_scored(tiny):
    def smoothed(scan):
        assert scan.positions_mm.diff().tolist() == [3, 3, 3]
        image = scan.mlem()
        return sinobench.Image((image + image.roll(1, 0)) / 2)

    def slice_psnr(slices):
        plan = Request(
            Method("m", smoothed, context=True), tiny.NOISY, tiny.BLOBS, slices=slices
        ).plan()
        return execute(plan, None)[0][0].results["test-0"].slice_psnr[0]

    assert slice_psnr(2) == slice_psnr(None)[1::2]


def test_a_method_with_a_reach_gets_only_so_many_neighbours(tiny):
    def record(scan):
        seen.extend(scan.positions_mm.tolist())
        return sinobench.Image(scan.mlem())

    seen, method = [], Method("m", record, context=True, reach=1)
    execute(Request(method, tiny.NOISY, tiny.BLOBS, patients=1, slices=1).plan(), None)
    assert seen == [3, 6, 9]


def test_a_method_must_keep_to_one_track_in_every_draw(tiny):
    calls = itertools.count()

    def fickle(scan):
        return (
            sinobench.Image(scan.mlem()) if next(calls) % 2 else sinobench.Sinogram(scan.sinogram)
        )

    with pytest.raises(sinobench.MethodError, match=r"fickle .* a Sinogram for some scans"):
        sinobench.run(Method("fickle", fickle), tiny.TINY, tiny.BLOBS, draws=2, out=None)


def test_arrays_and_double_precision_work_or_are_refused_by_name(tiny):
    with pytest.raises(sinobench.InputError, match="Volume"):
        sinobench.simulate(cylinder().activity)
    volume = tiny.load("a", tiny.GRID)
    scan, _ = sinobench.simulate(volume, tiny.NOISY)
    flipped = Method("m", lambda scan: sinobench.Image(scan.mlem().numpy()[:, ::-1]))
    assert torch.equal(sinobench.apply(flipped, scan).image, scan.mlem().flip(1))
    methods = ["osem", "linear", "consistency", "map-rdp", "reproject", "unrolled:mirrors=1"]
    scores = partial(sinobench.run, methods, tiny.NOISY, tiny.BLOBS, patients=1, out=None)
    single = scores().psnr
    torch.set_default_dtype(torch.float64)
    try:
        double = scores().psnr
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(double, single, atol=0.01)


def test_numpys_integers_are_integers(tiny):
    def scores(number):
        scenario = replace(tiny.TINY, missing=sinobench.Wedge(number(30)), iterations=number(2))
        settings = {"seed": number(1), "slices": number(1), "patients": number(1), "out": None}
        return sinobench.run("linear", scenario, tiny.BLOBS, **settings).psnr.item()

    assert scores(np.int64) == scores(int)
