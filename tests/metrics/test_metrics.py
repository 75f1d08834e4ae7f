from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import sinobench
from sinobench.acquisition.simulation import acquire
from sinobench.acquisition.subject import Subject
from sinobench.metrics import clinical, fidelity
from sinobench.tomography.geometry import Slab

SCENARIO = sinobench.Scenario(
    "test", (sinobench.Wedge(60),), sinobench.Geometry(64, 4.0, 60), counts=np.inf
)


def acquisition_of(activity, lesions=None, scenario=SCENARIO):
    volume = sinobench.Volume(activity.astype("f"), (3.0, 4.0, 4.0), lesions)
    return next(acquire(Subject.prepare("a", volume, scenario.geometry), scenario))


@pytest.fixture(scope="module")
def patient():
    y, x = np.indices((64, 64)) - 32
    lesions = np.stack([np.hypot(x - 8, y) < 2.5] * 3)
    texture = np.random.default_rng(0).uniform(0.9, 1.1, lesions.shape)
    return acquisition_of((np.hypot(x, y) < 32) * texture + 5 * lesions, lesions)


def outcome(acquisition, change=lambda image: image):
    truth = acquisition.subject.truth
    image = change(truth.clone())

    def rerun(added, noise):
        return change(truth + added)

    return sinobench.Outcome(image, acquisition.scan.expected(image), acquisition, rerun)


def blur(image):
    return torch.from_numpy(ndimage.gaussian_filter(image, (0, 2, 2)))


def paint(image):
    image[0, 20:23, 20:23] = 6
    image[1, 40, 20] = 6  # too small to count
    return image


def test_the_truth_scores_perfectly(patient):
    perfect = {"psnr": 120, "ssim": 1, "lesion_response": 1}
    for metric in sinobench.metrics.STANDARD_METRICS:
        if metric.name not in (
            "psnr_full",
            "detectability",
            "image_bias",
            "image_spread",
            "fallbacks",
        ):
            values = sinobench.contract.method.resolve(metric.function)(outcome(patient))
            assert values.mean() == pytest.approx(perfect.get(metric.name, 0), abs=1e-5), metric


def test_psnr_and_ssim_agree_with_scikit_image(patient):
    blurred, subject = outcome(patient, blur), patient.subject
    for i, (image, truth) in enumerate(
        zip(blurred.image.numpy(), subject.truth.numpy(), strict=True)
    ):
        psnr = peak_signal_noise_ratio(truth, image, data_range=subject.peak)
        _, ssim = structural_similarity(
            truth.astype(float), image.astype(float), data_range=truth.max(), full=True
        )
        assert fidelity.psnr(blurred)[i] == pytest.approx(psnr, abs=1e-4)
        assert fidelity.ssim(blurred)[i] == pytest.approx(ssim[subject.body[i]].mean(), abs=1e-6)


def test_the_peak_is_never_guessed_from_the_sign_of_the_data():
    activity = np.zeros((1, 64, 64))
    activity[0, 30:34, 30:34] = np.linspace(0, 0.9, 16).reshape(4, 4)
    for first in (0, -1e-6):
        activity[0, 30, 30] = first
        found = fidelity.psnr(outcome(acquisition_of(activity), lambda image: image + 0.01))
        assert found.item() == pytest.approx(20 * np.log10(0.9 / 0.01), abs=1e-3)


def test_psnr_full_is_against_full_angle_mlem_and_only_without_noise(patient):
    full = sinobench.mlem(patient.expected, patient.scan.projector, 50)
    assert fidelity.psnr_full(outcome(patient, lambda _: full)).min() == 120
    noisy = acquisition_of(patient.subject.volume.activity, None, replace(SCENARIO, counts=1e5))
    assert fidelity.psnr_full(outcome(noisy)) is None


def test_relative_errors(patient):
    scaled = outcome(patient, lambda image: 0.9 * image)
    assert fidelity.nrmse(scaled).tolist() == pytest.approx([0.1] * 3, rel=1e-4)
    assert fidelity.gap_nrmse(scaled).tolist() == pytest.approx([0.1] * 3, rel=1e-4)
    assert clinical.suvmax_bias(scaled).tolist() == pytest.approx([-10], rel=1e-4)
    assert clinical.suvmean_error(scaled).tolist() == pytest.approx([10], rel=1e-4)


def test_a_blur_loses_lesions_but_invents_none(patient):
    blurred = outcome(patient, blur)
    assert clinical.suvmax_bias(blurred) < -25
    assert clinical.suvmean_bias(blurred) < -35
    assert clinical.lesion_response(blurred).max() < 0.4
    assert clinical.hot_spots(blurred).sum() == 0


def test_a_painted_spot_is_counted_and_leaves_the_lesions_alone(patient):
    painted = outcome(patient, paint)
    assert clinical.hot_spots(painted).tolist() == [1, 0, 0]
    assert clinical.suvmean_error(painted) == 0


def test_a_prior_that_ignores_the_data_has_no_response(patient):
    remembered = outcome(patient, lambda _: patient.subject.truth)
    assert fidelity.psnr(remembered).min() == 120
    assert clinical.lesion_response(remembered).tolist() == [0, 0, 0]


def inserted_into(acquisition):
    """The activity that `lesion_response` adds, and the response of a perfect method."""
    seen, subject = [], acquisition.subject

    def rerun(added, noise):
        seen.append((added, noise))
        return (subject.activity + added)[subject.scored]

    response = clinical.lesion_response(sinobench.Outcome(subject.truth, None, acquisition, rerun))
    ((added, noise),) = seen
    assert noise == 0
    return added.numpy(), response


def test_each_slice_gets_a_disc_in_2d():
    added, _ = inserted_into(
        acquisition_of(np.pad(np.full((5, 30, 30), 2), [(0, 0), (17, 17), (17, 17)]))
    )
    assert (added == 6).sum((1, 2)).tolist() == (added > 0).sum((1, 2)).tolist() == [9] * 5


def test_the_body_is_filled_with_spheres_in_3d():
    flat = acquisition_of(np.pad(np.full((60, 30, 30), 2), [(0, 0), (17, 17), (17, 17)]))
    subject = replace(flat.subject, geometry=Slab(64, 4.0, 60, slices=60, slice_mm=3.0))
    added, response = inserted_into(replace(flat, truth=replace(flat.truth, subject=subject)))
    labels, count = ndimage.label(added)
    centres_mm = np.array(ndimage.center_of_mass(added, labels, range(1, count + 1))) * (3, 4, 4)
    assert count > 8 and pdist(centres_mm).min() > 55
    assert np.bincount(labels[labels > 0]).max() * 48 == pytest.approx(np.pi / 6 * 15**3, rel=0.1)
    assert response.tolist() == pytest.approx([1] * count)
