"""Timed and 3D scenarios, from the volume to the score."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import sinobench
from sinobench import Arcs, DeadBlocks, Geometry, Method, Panels, Scenario, Volume, Wedge
from sinobench.acquisition.simulation import Simulation, acquire
from sinobench.acquisition.subject import Subject
from sinobench.api.request import Request
from sinobench.runs.runner import execute

GRID = Geometry(32, 18.75, 48)
FLAT = Scenario("flat", Panels(700, 500), GRID, 12, 3e5, True, 0.3, 2)
TIMED = replace(FLAT, name="timed", tof_ps=400)
BOTH = replace(TIMED, name="both", length_mm=225)
RING = replace(FLAT, name="ring", missing=Arcs(800, 120), length_mm=225)
KINDS = pytest.mark.parametrize("scenario", [TIMED, BOTH, RING], ids=lambda s: s.name)


def body(length_mm=225.0, slice_mm=18.75, spot=(-90, 60, 0.5)):
    """An elliptical cylinder of water with a hot spot at (x, y, share of the length)."""
    z, y, x = np.indices((round(length_mm / slice_mm), 32, 32), float)
    x, y, z = (x - 16) * 18.75, (16 - y) * 18.75, (z + 0.5) * slice_mm
    inside = np.hypot(x / 180, y / 130) < 1
    lesion = (np.hypot(x - spot[0], y - spot[1]) < 25) & (abs(z - spot[2] * length_mm) < 19)
    activity = (inside + 6 * lesion).astype("f")
    return Volume(activity, (slice_mm, 18.75, 18.75), lesion, inside * np.float32(0.0096))


def study(volume):
    return sinobench.Dataset("one", lambda split: ["a"], lambda *_: volume, lambda study: "a")


def measure(scenario, volume=None, **options):
    subject = Subject.prepare("a", volume or body(), scenario.grid)
    return next(acquire(subject, scenario, **options))


def trues(acquisition, where=1):
    return float(((acquisition.expected - acquisition.scan.background) * where).sum())


@KINDS
@pytest.mark.parametrize("rebinned", [False, True])
def test_the_model_that_methods_get_predicts_the_counts(scenario, rebinned):
    acquisition = measure(scenario, rebinned=rebinned)
    scan, truth = acquisition.scan, acquisition.subject.truth
    assert scan.sinogram.ndim == (3 if rebinned else 5)
    assert scan.sinogram.shape == scan.mask.shape == scan.factors.shape == scan.background.shape
    model = scan.expected(truth)
    assert (model * scan.mask).sum() == pytest.approx(float(scan.sinogram.sum()), rel=0.01)
    assert (model - acquisition.expected).norm() < 0.1 * model.norm()
    assert not torch.equal(model, acquisition.expected)  # the simulation is finer
    assert scan.background.sum() / acquisition.expected.sum() == pytest.approx(0.3, abs=0.04)


@KINDS
def test_rebinning_and_timing_keep_the_counts(scenario):
    native, flat = measure(scenario), measure(scenario, rebinned=True)
    assert flat.scan.sinogram.shape[1:] == GRID.sinogram_shape
    assert trues(flat, flat.scan.mask) == pytest.approx(trues(native, native.scan.mask), rel=0.03)


def test_rebinning_smears_an_off_centre_source_along_the_axis_as_ssrb_does():
    def spread_mm(x):
        point = np.zeros((12, 32, 32), "f")
        point[5:7, 16, 16 + x] = 1
        exact = replace(RING, counts=np.inf, background=0, attenuation=False)
        profile = measure(exact, Volume(point, (18.75,) * 3), rebinned=True).counts.sum((1, 2))
        return float(np.cov(np.arange(12) * 18.75, aweights=profile, bias=True)) ** 0.5

    assert spread_mm(12) > 1.5 * spread_mm(0)


def test_counts_are_what_the_standard_cylinder_records_and_other_scanners_gain_or_lose():
    cylinder = body(900, spot=(0, 0, -1))

    def recorded(missing, length_mm):
        acquisition = measure(replace(RING, missing=missing, length_mm=length_mm), cylinder)
        return trues(acquisition, acquisition.scan.mask)

    standard = recorded(Arcs(800, 180), 225)
    assert 2 * standard == pytest.approx(48 * 3e5, rel=0.03)  # each slice lies in two beds
    alone = measure(replace(RING, missing=Arcs(800, 180)), body(spot=(0, 0, -1)))
    assert trues(alone) == pytest.approx(48 * 3e5, rel=0.03)
    assert recorded(Arcs(800, 180), 450) == pytest.approx(3.7 * standard, rel=0.08)
    assert recorded(Panels(700, 400), 225) > recorded(Panels(700, 500), 225)
    assert recorded(Panels(900, 500), 225) > recorded(Panels(700, 500), 225)


def test_bins_that_the_closed_scanner_lacks_are_no_gap():
    scan = measure(BOTH).scan
    assert (scan.factors == 0).any() and (~scan.mask).any()
    assert (scan.factors[~scan.mask] > 0).all()
    assert not scan.sinogram[scan.factors == 0].any()


def test_the_reference_closes_dead_crystals_that_timed_bins_hold_only_a_part_of():
    dead = replace(BOTH, missing=DeadBlocks(656, 504, 5), geometry=replace(GRID, views=180))
    whole = measure(replace(dead, missing=DeadBlocks(656, 504))).scan
    closed = measure(dead).closed()
    assert measure(dead).scan.sinogram.sum() < 0.7 * whole.sinogram.sum()
    assert closed.sinogram.sum() == pytest.approx(float(whole.sinogram.sum()), rel=0.002)
    torch.testing.assert_close(closed.factors, whole.factors)


@KINDS
def test_background_and_factors_tell_nothing_of_where_the_activity_is(scenario):
    left, right = (measure(scenario, body(spot=(x, 0, 0.5))).scan for x in (-90, 90))
    for name in ("background", "factors"):
        torch.testing.assert_close(getattr(left, name), getattr(right, name), rtol=2e-3, atol=0)


@pytest.mark.parametrize(("length_mm", "slice_mm"), [(100, 5), (600, 3), (700, 35)])
@pytest.mark.slow
def test_a_study_of_any_length_and_slice_thickness_comes_back_from_its_beds(length_mm, slice_mm):
    volume = body(length_mm, slice_mm)
    subject = Subject.prepare("a", volume, BOTH.grid)
    assert subject.activity.sum() * 18.75 == pytest.approx(
        volume.activity.sum() * slice_mm, rel=0.07
    )
    assert len(subject.lesions) == 1
    parts = Simulation(subject, BOTH).parts()
    assert len(parts) == (1 if length_mm < 225 else np.ceil(length_mm / 112.5) + 1)
    joined = sum(part.image(subject.slices(part.slices)) for part in parts)
    torch.testing.assert_close(joined, subject.truth)
    assert sinobench.run("masked-mlem", BOTH, study(volume), out=None).nrmse.item() < 0.25


@pytest.mark.slow
def test_only_the_beds_of_the_scored_slices_are_computed_and_their_scores_stay():
    seen = []

    def spy(scan):
        seen.append(float(scan.positions_mm[0]))
        return sinobench.Image(scan.mlem(3))

    def slice_psnr(slices):
        method = Method("spy", spy, volumetric=True)
        plan = Request(method, BOTH, study(body(787.5)), slices=slices).plan()
        return execute(plan, None)[0][0].results["a"].slice_psnr[0]

    assert slice_psnr(1) == slice_psnr(None)[21:22]
    assert seen == [337.5, 450, *(112.5 * bed for bed in range(8))]


@KINDS
@pytest.mark.slow
def test_every_classical_method_runs_and_a_2d_one_says_that_it_is_rebinned(scenario):
    methods = ["osem:subsets=4", "filtered-mlem", "map-rdp", "map-tv", "reproject", "linear"]
    request = Request(methods, scenario, study(body()), True, lesion_response=scenario is TIMED)
    runs, errors = execute(request.plan(), None)
    assert not errors
    psnr = {run.setup.label: run.results["a"].metrics["psnr"] for run in runs}
    assert [label for label in psnr if "rebinned" in label] == ["linear (rebinned)"]
    assert psnr["osem:subsets=4"] == pytest.approx(psnr["masked-mlem"], abs=0.5)
    assert psnr["la-mlem"] < psnr["masked-mlem"] < psnr["map-rdp"] < psnr["full-angle map-rdp"]
    assert psnr["masked-mlem"] < psnr["full-angle MLEM"]


def test_better_timing_makes_up_for_missing_angles():
    scenarios = [replace(FLAT, name=f"{ps}", tof_ps=ps) for ps in (np.inf, 800, 200)]
    psnr = sinobench.run("masked-mlem", scenarios, study(body(75)), out=None).psnr
    assert psnr[0] + 0.5 < psnr[1] < psnr[2] - 0.5


@pytest.mark.parametrize(
    "part", [Wedge(60), Panels(600, 520, 30), Arcs(700, 80, 3), DeadBlocks(656, 72, 4)]
)
@pytest.mark.parametrize("counts", [1e6, None, np.inf])
@pytest.mark.slow
def test_timing_length_and_blur_work_for_every_shape_and_count_level(part, counts):
    scenario = Scenario("a", part, GRID, counts=counts, tof_ps=300, length_mm=150, blur_mm=10)
    scores = sinobench.run("masked-mlem", scenario, study(body(150)), out=None)
    assert scores.nrmse.item() < 0.2
    assert ("psnr_full" in scores) == (counts != 1e6)


def test_a_2d_method_gets_the_rebinned_form_of_a_simulated_scan():
    scan, _ = sinobench.simulate(body(), BOTH)
    flat, _ = sinobench.simulate(body(), BOTH, rebinned=True)
    assert torch.equal(sinobench.apply("linear", scan).image, sinobench.apply("linear", flat).image)
    assert sinobench.apply("masked-mlem", scan).sinogram.shape == scan.sinogram.shape
    with pytest.raises(sinobench.InputError, match="rebinned=True"):
        sinobench.apply("linear", scan[:])
    scan.sinogram[3] = 0
    with pytest.raises(sinobench.InputError, match="rebinned=True"):
        sinobench.apply("linear", scan)
    rows = sinobench.run(["linear", "osem"], TIMED, study(body(75)), out=None)
    assert rows.rebinned.notna().tolist() == [True, False]


@KINDS
@pytest.mark.parametrize("rebinned", [False, True])
def test_training_batches_match_their_truth(scenario, rebinned):
    batches = sinobench.training_batches(
        study(body(400)), scenario, 5, device="cpu", rebinned=rebinned
    )
    scan, truth = next(batches)
    assert len(scan) == len(truth) == (12 if scenario.length_mm and not rebinned else 5)
    assert scan.attenuation.shape == truth.shape
    assert len(set(scan.seeds)) == len(scan)
    assert (scan.expected(truth) * scan.mask).sum() == pytest.approx(
        float(scan.sinogram.sum()), rel=0.2 if rebinned else 0.02
    )
    assert torch.equal(batches[0][0].sinogram, scan.sinogram)


def test_rebinned_3d_batches_come_in_slabs_of_adjacent_slices():
    options = {"device": "cpu", "rebinned": True, "adjacent": 3}
    scan, truth = next(sinobench.training_batches(study(body()), RING, 18, **options))
    assert len(truth) == 18
    assert (scan.positions_mm.view(6, 3).diff() == 18.75).all()


@pytest.mark.parametrize(
    "method", ["masked-mlem", "map-tv:iterations=5", "reproject:iterations=5", "linear"]
)
@pytest.mark.slow
def test_plugin_check_passes(method):
    findings = sinobench.check_method(method, [TIMED, BOTH])
    assert [finding for finding in findings if finding.status == "failed"] == []
    assert sum(finding.status == "passed" for finding in findings) >= 11


def test_a_scanner_with_too_many_bins_is_refused_at_once():
    with pytest.raises(sinobench.InputError, match="past the limit"):
        Scenario("a", Panels(700, 500), Geometry(400, 1.5), tof_ps=300, length_mm=2000)


@pytest.mark.parametrize(("subsets", "degrees"), [(1, 80), (4, 60)])
def test_pixels_that_only_the_timing_kernels_tails_reach_do_not_blow_up(subsets, degrees):
    arcs = replace(FLAT, missing=Arcs(800, degrees), tof_ps=1200, geometry=Geometry(64, 9.375, 90))
    scan, truth = sinobench.simulate(body(37.5), arcs)
    assert scan.mlem(20 // subsets, subsets=subsets).max() < 1.5 * truth.max()


def test_a_longer_scanner_scores_better_on_a_long_study_however_its_beds_fall():
    lengths_mm = (112.5, 225, 337.5, 412.5)
    scenarios = [replace(RING, name=f"{mm}", length_mm=mm, counts=2e3) for mm in lengths_mm]
    psnr = sinobench.run("masked-mlem", scenarios, study(body(450)), out=None).psnr
    assert (psnr.diff()[1:] > 0.05).all()


def test_the_closed_scanner_does_not_gain_from_narrow_panels():
    narrow, wide = (trues(measure(replace(RING, missing=Panels(mm, 500)))) for mm in (200, 700))
    assert narrow == pytest.approx(wide, rel=0.1)


def test_psnr_full_of_a_rebinned_method_does_not_depend_on_how_the_study_is_split():
    def mlem(scan):
        return sinobench.Image(scan.mlem())

    methods = [Method("alone", mlem), Method("context", mlem, context=True)]
    scenario = Scenario("a", Wedge(60), GRID, 5, tof_ps=300)
    alone, context = sinobench.run(methods, scenario, study(body(75)), slices=2, out=None).psnr_full
    assert alone == pytest.approx(context, abs=1e-3)


def test_parts_on_different_surfaces_and_fractions_are_refused_and_lists_work():
    with pytest.raises(sinobench.InputError, match="one ring or one pair"):
        replace(BOTH, missing=(Panels(700, 500), DeadBlocks(900, 72)))
    with pytest.raises(sinobench.InputError, match="iterations must be a whole"):
        replace(BOTH, iterations=2.5)
    blocks = [DeadBlocks(800, 72, dead=dead) for dead in ([1, 2], np.array([1, 2]), (1, 2))]
    assert len({replace(RING, missing=[Arcs(800, 120), part]) for part in blocks}) == 1


@pytest.mark.parametrize("length_mm", [None, 150])
def test_osem_spreads_sparse_views_over_all_its_subsets(length_mm):
    scenario = Scenario("a", sinobench.SparseViews(4), GRID, 20, length_mm=length_mm)
    scores = sinobench.run(["masked-mlem", "osem:subsets=4"], scenario, study(body(150)), out=None)
    assert scores.psnr[1] == pytest.approx(scores.psnr[0], abs=0.7)


@KINDS
@pytest.mark.parametrize("rebinned", [False, True])
@pytest.mark.parametrize("ct", [False, True])
@pytest.mark.slow
def test_a_scan_does_not_depend_on_the_one_simulated_before(scenario, rebinned, ct, monkeypatch):
    monkeypatch.setattr("sinobench.acquisition.beds.TIMED_SLICES", 6)
    volume = body(450, spot=(-90, 60, 0.3))
    taper = np.linspace(0.5, 1, len(volume.activity))[:, None, None]
    volume = replace(volume, attenuation=volume.attenuation * taper if ct else None)
    subject = Subject.prepare("a", volume, scenario.grid)
    used, fresh = Simulation(subject, scenario), Simulation(subject, scenario)
    first, second, *_ = used.parts()
    used.acquire(first, rebinned=rebinned)
    found, expected = (each.acquire(second, rebinned=rebinned) for each in (used, fresh))
    assert torch.equal(found.counts, expected.counts)
    for name in "factors", "background", "positions_mm":
        assert torch.equal(getattr(found.scan, name), getattr(expected.scan, name))
