from dataclasses import replace

import numpy as np
import pytest
import torch

import sinobench
from sinobench.acquisition.subject import Subject
from sinobench.plugin.registry import Registry
from sinobench.runs.plan import Plan
from sinobench.runs.records import Sampling
from sinobench.runs.runner import execute
from sinobench.runs.scoring import load_subject
from sinobench.runs.slice_view import find_study, typical_slice, view_slice

CPU = torch.device("cpu")
TIMED = sinobench.Scenario(
    "timed", sinobench.Panels(700, 500), sinobench.Geometry(32, 18.75, 48), 6, 3e5, tof_ps=400
)
BOTH = replace(TIMED, name="both", length_mm=150)
RING = replace(BOTH, name="ring", missing=sinobench.Arcs(800, 120), tof_ps=None)


def long_body(slices=20):
    """A cylinder that brightens towards the head, with a lesion in row 13 of slices 9 and 10."""
    z, y, x = np.indices((slices, 32, 32))
    lesion = (y == 13) & (abs(x - 12) < 2) & (abs(z - 9.5) < 1)
    activity = (np.hypot(x - 16, y - 16) < 8) * (1 + z / 10) + 9 * lesion
    return sinobench.Volume(activity.astype("f"), (18.75,) * 3, lesion)


@pytest.fixture(scope="module")
def registry(tiny_plugin):
    return Registry([tiny_plugin, tiny_plugin.with_name("odd_methods.py")])


@pytest.fixture(scope="module")
def subject(tiny):
    return load_subject(tiny.BLOBS, "test-0", tiny.TINY, None, CPU)


@pytest.mark.parametrize("name", ["tiny", "tiny-noisy"])
def test_a_view_is_what_the_run_scored(registry, name):
    scenario, data = registry.scenario(name), registry.dataset("blobs")
    choices = registry.methods_named(["linear", "seeded", "stack-mean"])
    plan = Plan(registry, choices, [scenario], data, patients=1, sampling=Sampling(2, 3, 7))
    results = [run.results["test-0"] for run in execute(plan, None, "cpu")[0]]
    subject = load_subject(data, "test-0", scenario, 2, CPU)
    for draw in (1, 3):
        for place, index in enumerate(results[0].scored):
            view = view_slice(subject, scenario, choices, index, 7, draw, 3)
            scored = [result.slice_psnr[draw - 1][place] for result in results]
            assert [answer.psnr for answer in view.answers] == pytest.approx(scored, abs=0.011)


@pytest.mark.parametrize("scenario", [TIMED, BOTH, RING], ids=lambda s: s.name)
@pytest.mark.slow
def test_so_it_is_with_timing_and_in_bed_positions(registry, scenario):
    data = sinobench.Dataset("long", lambda _: ["a"], lambda *_: long_body(), str)
    methods = ["masked-mlem", "map-rdp:iterations=3", "linear", "seeded", "stack-mean"]
    choices = registry.methods_named(methods)
    plan = Plan(registry, choices, [scenario], data, sampling=Sampling(None, 2, 7))
    results = [run.results["a"] for run in execute(plan, None, "cpu")[0]]
    subject = load_subject(data, "a", scenario, None, CPU)
    for index in (0, 9, 19):
        view = view_slice(subject, scenario, choices, int(subject.scored[index]), 7, 2, 2)
        scored = [result.slice_psnr[1][index] for result in results]
        assert [answer.psnr for answer in view.answers] == pytest.approx(scored, abs=0.011)


@pytest.mark.slow
def test_the_coronal_plane_cuts_the_lesion_and_needs_only_the_slices_beds(registry):
    beds = []

    def spy(scan):
        beds.append(round(float(scan.positions_mm[0]) / 18.75))
        return sinobench.Image(scan.mlem())

    choices = registry.methods_named(sinobench.Method("spy", spy, volumetric=True))
    subject = Subject.prepare("a", long_body(), BOTH.grid)
    view = view_slice(subject, BOTH, choices)
    plane, (answer,) = view.coronal, view.answers
    assert (view.index, plane.row, beds) == (13, 13, [8, 12])  # after half a bed of air
    assert plane.slices.tolist() == list(range(8, 20))
    assert plane.slices[plane.final].tolist() == [12, 13, 14, 15]
    np.testing.assert_array_equal(plane.truth, long_body().activity[4:16, 13])
    np.testing.assert_array_equal(answer.coronal[9 - 4], answer.image[13])
    outer = ~plane.final  # one bed alone gives these their whole activity
    np.testing.assert_allclose(answer.coronal[outer].sum(1), plane.truth[outer].sum(1), rtol=0.1)


@pytest.mark.parametrize("scenario", [TIMED, BOTH], ids=lambda s: s.name)
@pytest.mark.slow
def test_each_method_comes_with_the_data_that_it_was_given(registry, scenario):
    subject = Subject.prepare("a", long_body(8), scenario.grid)
    view = view_slice(
        subject, scenario, registry.methods_named(["masked-mlem", "sampler"]), spread=True
    )
    native, rebinned = view.answers
    assert (native.rebinned, rebinned.rebinned) == (False, True)
    assert len(native.sinogram) == len(native.given.expected) == scenario.binned()[0].views < 48
    assert len(rebinned.sinogram) == len(rebinned.given.expected) == 48
    assert native.given.measured.sum() == pytest.approx(rebinned.given.measured.sum(), rel=0.1)
    assert rebinned.image_spread.any()


def test_a_method_runs_once_and_on_one_slice_unless_it_has_context(registry, subject, tiny):
    sizes = []

    def counting(scan):
        sizes.append(len(scan))
        return sinobench.Sinogram(scan.sinogram, torch.stack([scan.sinogram] * 2))

    methods = [sinobench.Method("m", counting, context=context) for context in (False, True)]
    view = view_slice(subject, tiny.TINY, registry.methods_named(methods), spread=True)
    assert sizes == [1, 4]
    assert all(answer.image_spread is not None for answer in view.answers)


def test_the_spread_is_that_of_the_samples_images(registry, subject, tiny):
    view = view_slice(
        subject, tiny.TINY, registry.methods_named(["sampler", "linear"]), spread=True
    )
    sampled, plain = view.answers
    fills = torch.tensor(np.array([np.where(view.mask, view.measured, n) for n in (1, 2, 3)]))
    images = sinobench.mlem(fills, sinobench.Projector(tiny.GRID), tiny.TINY.iterations)
    np.testing.assert_allclose(sampled.image_spread, images.std(0), atol=1e-4)
    assert plain.image_spread is None


def test_samples_of_the_wrong_shape_are_the_methods_failure(registry, subject, tiny):
    view = view_slice(
        subject, tiny.TINY, registry.methods_named(["sampler:broken=true"]), spread=True
    )
    assert not view.answers
    assert "sampler:broken=true failed in tiny: its samples must" in str(view.failures[0])


def test_the_typical_slice_has_the_most_lesion(subject):
    lesions = subject.volume.lesions.copy()
    lesions[:3] = False
    assert typical_slice(replace(subject, volume=replace(subject.volume, lesions=lesions))) == 3
    assert typical_slice(replace(subject, volume=replace(subject.volume, lesions=None))) == 2


def test_a_patient_stands_for_their_first_study(tiny):
    data = replace(tiny.BLOBS, studies=lambda split: ["a/1", "b/1", "b/2"])
    assert [find_study(data, name) for name in (None, "b", "b/2")] == ["a/1", "b/1", "b/2"]
