import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sinobench import Geometry, InputError, Projector, Scenario, Volume, Wedge, mlem, simulate

project = Projector(Geometry(24, 1.0, 30))


def letter_l(slices=1):
    image = torch.zeros(slices, 24, 24)
    image[:, 5:18, 7:10] = image[:, 15:18, 7:16] = 1
    return image


def test_an_l_comes_back_unmirrored():
    assert torch.equal(mlem(project(letter_l()), project) > 0.5, letter_l() > 0)


def test_follows_the_textbook_update():
    torch.manual_seed(0)
    factors, background = torch.rand(3, 30, 24) + 0.2, torch.rand(3, 30, 24)
    mask = torch.rand(3, 30, 24) < 0.7
    counts = torch.poisson(factors * project(5 * letter_l(3)) + background)
    x = start = project.field_of_view.float().expand(3, -1, -1)
    for _ in range(5):
        ratio = mask * factors * counts / (factors * project(x) + background)
        x = (x * project.adjoint(ratio) / project.adjoint(mask * factors)).nan_to_num()
    ours = mlem(counts, project, 5, mask=mask, factors=factors, background=background, start=start)
    torch.testing.assert_close(ours, x, rtol=1e-4, atol=1e-5)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), iterations=st.integers(0, 6), exponent=st.integers(-12, 12))
def test_measured_counts_are_preserved_at_any_scale(seed, iterations, exponent):
    torch.manual_seed(seed)
    mask = torch.rand(3, 30, 24) < 0.6
    counts = torch.poisson(project(letter_l(3))) * 10.0**exponent
    image = mlem(counts, project, iterations, mask=mask)
    torch.testing.assert_close(
        (project(image) * mask).sum((1, 2)), (counts * mask).sum((1, 2)), rtol=1e-4, atol=0
    )


def test_masked_bins_are_never_read():
    counts, mask = project(letter_l()), torch.arange(30)[:, None] >= 10
    spoiled = counts.where(mask, torch.nan)
    assert torch.equal(mlem(spoiled, project, mask=mask), mlem(counts, project, mask=mask))


@pytest.mark.parametrize("momentum", [False, True])
def test_next_to_no_data_gives_a_finite_image(momentum):
    counts, mask = torch.zeros(4, 30, 24), torch.ones(4, 30, 24, dtype=torch.bool)
    counts[1, 3, 12], counts[2:] = 1, 1
    mask[2, 1:], mask[2, :, 12:], mask[3] = False, False, False
    image = mlem(counts, project, 100, mask=mask, momentum=momentum)
    assert image.isfinite().all()
    assert image.min() == 0
    assert image[1].sum() > 0
    assert image[0].sum() == image[2, :, 12:].sum() == image[3].sum() == 0


def test_momentum_gets_further():
    counts, mask = project(letter_l()), torch.arange(30)[:, None] >= 10
    plain, fast = (mlem(counts, project, 40, mask=mask, momentum=m) for m in (False, True))
    assert (fast - letter_l()).norm() < 0.7 * (plain - letter_l()).norm()


def wedge_scan(degrees, counts=None):
    scenario = Scenario("wedge", (Wedge(degrees),), Geometry(48, 8.0, 144), counts=counts)
    y, x = np.indices((48, 48)) - 24
    body = (np.hypot(x, 1.4 * y) < 16) * (1.0 + 3 * (np.hypot(x - 5, y) < 3))
    return simulate(Volume(np.stack([body] * 2), (8, 8, 8)), scenario)


@pytest.mark.parametrize("degrees", [30, 60, 120, 170])
def test_without_noise_subsets_get_about_as_far_as_plain_momentum(degrees):
    scan, truth = wedge_scan(degrees)
    quick, slow = scan.accelerated(300), scan.mlem(300, momentum=True)
    assert (quick - truth).norm() < 1.2 * (slow - truth).norm()


def test_with_noise_no_subsets_are_taken():
    scan, _ = wedge_scan(60, counts=1e5)
    assert torch.equal(scan.accelerated(40), scan.mlem(40, momentum=True))


def test_with_subsets_each_slice_still_stops_after_its_own_iterations():
    scan, _ = wedge_scan(60)
    images = scan.accelerated(torch.tensor([0, 200])[:, None, None], start=torch.ones(48, 48))
    torch.testing.assert_close(images[0], torch.ones(48, 48))
    alone = scan[1].accelerated(200, start=torch.ones(48, 48))
    torch.testing.assert_close(images[1], alone[0], rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("value", [-1, torch.nan, torch.inf])
def test_impossible_counts_are_refused(value):
    with pytest.raises(InputError, match="finite counts"):
        mlem(torch.full((1, 30, 24), float(value)), project)


def test_a_mask_that_does_not_fit_is_named():
    with pytest.raises(InputError, match="mask of shape"):
        mlem(torch.ones(1, 30, 24), project, mask=torch.ones(24, 30))


def test_one_start_image_serves_every_slice():
    images = mlem(project(letter_l(3)), project, 2, start=letter_l()[0].numpy()[:, ::-1] + 0.1)
    assert images[0].sum() > 0
    assert torch.equal(images[0], images[2])


@pytest.mark.parametrize("subsets", [2, 7, 30])
def test_ordered_subsets_follow_the_textbook_update(subsets):
    mask = (torch.arange(30)[:, None] >= 10).expand(30, 24)
    counts, x = project(letter_l(3) + 0.1) + 0.5, project.field_of_view.float().expand(3, -1, -1)
    ours = mlem(counts, project, 2, mask=mask, background=0.5, start=x, subsets=subsets)
    for step in range(2 * subsets):
        used = mask & (torch.arange(30)[:, None] % subsets == step % subsets)
        sensitivity = project.adjoint(used)
        update = project.adjoint(used * counts / (project(x) + 0.5)) / sensitivity
        x = x * update.where(sensitivity > 0, 1)
    torch.testing.assert_close(ours, x, rtol=1e-3, atol=1e-5)


def test_each_slice_stops_after_its_own_iterations():
    counts = project(letter_l(3))
    images = mlem(counts, project, torch.tensor([4, 0, 9])[:, None, None], momentum=True)
    for image, steps in zip(images, (4, 0, 9), strict=True):
        torch.testing.assert_close(image, mlem(counts[0], project, steps, momentum=True))


@pytest.mark.parametrize("subsets", [1, 3])
def test_a_penalty_sees_the_whole_stack_and_ends_where_its_gradient_balances_the_data(subsets):
    counts = project(letter_l(19) + 0.2)
    x = mlem(counts, project, 150, subsets=subsets, penalty=lambda x: (2 * x, x * 0 + 2))
    slope = project.adjoint((counts / project(x)).nan_to_num(1) - 1) - 2 * x
    assert (x * slope).norm() < 0.05 * (2 * x * x).norm()


@pytest.mark.parametrize("name", ["factors", "background", "start"])
@pytest.mark.parametrize("value", [-1, torch.nan, torch.inf])
def test_an_impossible_model_or_start_is_refused(name, value):
    with pytest.raises(InputError, match=name):
        mlem(project(letter_l()), project, **{name: torch.tensor(float(value))})


@pytest.mark.parametrize(
    "options", [{"iterations": 2.5}, {"iterations": -1}, {"subsets": 0}, {"subsets": 31}]
)
def test_impossible_numbers_of_steps_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        mlem(project(letter_l()), project, **options)
