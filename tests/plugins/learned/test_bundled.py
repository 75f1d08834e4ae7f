"""The bundled weights, on validation phantoms and on scans unlike those they were trained on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine

import sinobench
from sinobench import Geometry, Scenario, SparseViews, Wedge
from sinobench_datasets.phantoms import PHANTOMS
from sinobench_learned import WEIGHTS

NETWORKS = ["sd-control", "unrolled"]
STANDARD = {scenario.name: scenario for scenario in sinobench.STANDARD_SCENARIOS}


def gain(method, scan, truth):
    """In dB over masked MLEM."""
    ours, theirs = (x - truth for x in (sinobench.apply(method, scan).image, scan.mlem()))
    return 20 * (theirs.norm() / ours.norm()).log10().item()


def patient(scenario, slices=1):
    volume = PHANTOMS.load(PHANTOMS.studies("validation")[10], scenario.geometry)
    return sinobench.simulate(volume, scenario, slices=slices)


@pytest.mark.parametrize("method", NETWORKS)
def test_the_weights_are_small_and_from_phantoms_alone(method):
    assert sum(file.stat().st_size for file in WEIGHTS.glob("*/*")) < 22e6
    card = sinobench.Card.read(WEIGHTS / method)
    assert (card.method, card.all_data, card.studies) == (method, "phantoms", {})


@pytest.mark.parametrize("method", [*NETWORKS, "unrolled:output=sinogram,mirrors=1"])
@pytest.mark.parametrize(
    "scenario",
    [
        STANDARD["gap60"],
        STANDARD["walk-through"],
        STANDARD["gap60-hires"],
        replace(STANDARD["gap60"], name="odd", geometry=Geometry(111, 5.4, 150, 120)),
    ],
    ids=lambda scenario: scenario.name,
)
@pytest.mark.slow
def test_it_beats_masked_mlem(method, scenario):
    assert gain(method, *patient(scenario)) > 1


@pytest.mark.slow
def test_sd_control_beats_its_own_hint_also_in_fifty_steps():
    scan, truth = patient(STANDARD["gap60"])
    hint = sinobench.Method("hint", lambda scan: sinobench.Sinogram(scan.expected(scan.mlem())))
    assert gain("sd-control", scan, truth) > gain(hint, scan, truth) + 1.5
    assert gain("sd-control:steps=50,samples=2", scan, truth) > gain(hint, scan, truth) + 1


@pytest.mark.parametrize(
    ("focus", "geometry"),
    [(300, Geometry()), (5, Geometry(bins=48)), (5, Geometry(views=12))],
    ids=["hot focus", "truncated", "few views"],
)
@pytest.mark.slow
def test_unrolled_holds_on_scans_unlike_its_training(focus, geometry):
    y, x = np.indices((128, 128)) - 64
    activity = np.float32([(np.hypot(x / 36, y / 24) < 1) + focus * (np.hypot(x - 9, y) < 1.5)])
    volume = sinobench.Volume(activity, (3, 4.6875, 4.6875))
    assert gain("unrolled", *sinobench.simulate(volume, Scenario("s", Wedge(60), geometry))) > -0.5


@pytest.mark.slow
def test_a_slice_is_sampled_alike_in_any_stack():
    scan, _ = patient(STANDARD["gap60"], slices=3)
    whole, alone = (sinobench.apply("sd-control", part).sinogram for part in (scan, scan[2]))
    torch.testing.assert_close(alone[0], whole[2], rtol=1e-3, atol=1e-3)


def slab(scenario, change=lambda activity: None):
    """Three adjacent slices of a validation phantom, without its CT."""
    volume = PHANTOMS.load(PHANTOMS.studies("validation")[10], scenario.grid)
    change(activity := np.array(volume.activity[2:5]))
    return sinobench.simulate(sinobench.Volume(activity, volume.voxel_mm), scenario)


@pytest.mark.slow
def test_unrolled_improves_with_counts_and_needs_no_fallback():
    errors = []
    for counts in (1e3, 1e5, 3e6, 1e7, 3e7, 1e9):
        scan, truth = slab(replace(STANDARD["walk-through"], counts=counts))
        made = sinobench.apply("unrolled:mirrors=1", scan)
        assert not made.fallback.any()
        errors.append(float((made.image - truth).norm()))
        assert errors[-1] < (scan.mlem() - truth).norm()
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("method", ["sd-control", "unrolled:mirrors=1"])
@pytest.mark.parametrize(
    ("missing", "injected_suv"),
    [(Wedge(60), 500), (Wedge(60), 2000), (SparseViews(15), 0)],
    ids=str,
)
@pytest.mark.slow
def test_an_injection_site_or_sparse_views_leave_it_above_masked_mlem(
    method, missing, injected_suv
):
    def inject(activity):
        activity[:, 60:63, 20:23] += injected_suv

    assert gain(method, *slab(replace(STANDARD["gap60"], missing=missing), inject)) > 0


@pytest.mark.parametrize(("method", "least_db"), [("unrolled:mirrors=1", 3), ("sd-control", 0.5)])
@pytest.mark.parametrize("name", ["walk-through-tof", "walk-through-3d", "partial-ring-3d"])
@pytest.mark.slow
def test_it_beats_masked_mlem_with_timing_and_in_3d(method, least_db, name):
    scenario = STANDARD[name]
    scenario = replace(scenario, length_mm=scenario.length_mm and 47)
    volume = PHANTOMS.load(PHANTOMS.studies("validation")[10], scenario.grid)
    assert gain(method, *sinobench.simulate(volume, scenario)) > least_db


@pytest.mark.parametrize("rebin", [False, True])
@pytest.mark.slow
def test_unrolled_puts_no_activity_far_from_sources_in_air(real_data, tmp_path, rebin):
    (scanner := tmp_path / "panels.toml").write_text(
        'missing = { kind = "panels", width_mm = 700, separation_mm = 500 }'
    )
    events = real_data / "gate" / "panels_actor.root"
    made = sinobench.reconstruct(events, "unrolled:mirrors=1", scanner, max_dz_mm=30, rebin=rebin)
    sources_mm = np.array([[100, 30, -40], [-60, 110, 10], [-130, -50, 50], [20, -90, -10]])
    places_mm = apply_affine(made.affine, np.indices(made.image.shape).T)[..., None, :]
    far = np.linalg.norm(places_mm - sources_mm, axis=-1).min(-1).T > 30
    assert made.image[far].sum() < 0.02 * made.image.sum()
    assert made.agreement.predicted == pytest.approx(made.agreement.measured, rel=0.05)
