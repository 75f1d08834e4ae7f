import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import ndtr

import sinobench
from sinobench import Geometry, InputError, Projector
from sinobench.tomography import products, volume_projector
from sinobench.tomography.binning import FWHM_PER_SIGMA, Binning, binning_blur_mm, choose_binning
from sinobench.tomography.volume_projector import VolumeProjector

GRID = Geometry(40, 5.0, 12)
TIMED = Binning(5.0, tof_ps=300, time_bins=11, time_bin_mm=20)
OBLIQUE = Binning(5.0, 5, 8.0)
BOTH = replace(TIMED, tilts=5, tilt_degrees=8.0)
KINDS = pytest.mark.parametrize("binning", [TIMED, OBLIQUE, BOTH], ids=["timed", "oblique", "both"])
CENTRE_MM, SIGMA_MM, SLICES = (25.0, -15.0, 72.0), 15.0, 31


def blob():
    z, rows, columns = np.indices((SLICES, 40, 40)) * 5.0
    offsets = np.subtract([columns - 100, 100 - rows, z], np.reshape(CENTRE_MM, (3, 1, 1, 1)))
    return torch.from_numpy(np.exp(-0.5 * (offsets**2).sum(0) / SIGMA_MM**2)).float()


def closed_form(binning, sigma=SIGMA_MM):
    """A Gaussian's integral along a line is a Gaussian of its distance, and so is its timing."""
    z, slope, t, theta, s = np.meshgrid(
        np.arange(SLICES) * 5.0,
        binning.slopes(),
        binning.depths_mm,
        np.arange(12) * np.pi / 12,
        (np.arange(40) - 20) * 5.0,
        indexing="ij",
    )
    x, y, height = CENTRE_MM
    across = x * np.cos(theta) + y * np.sin(theta) - s
    ahead, up, secant = y * np.cos(theta) - x * np.sin(theta) - t, height - z, np.hypot(1, slope)
    along, beside = (ahead + slope * up) / secant, (up - slope * ahead) / secant
    integral = np.sqrt(2 * np.pi) * sigma / 5 * np.exp(-0.5 * (across**2 + beside**2) / sigma**2)
    if binning.tof_ps is None:
        return integral
    half, spread = secant * binning.time_bin_mm / 2, np.hypot(sigma, binning.sigma_mm)
    return integral * (ndtr((half - along) / spread) - ndtr((-half - along) / spread))


@KINDS
@pytest.mark.parametrize("oversample", [1, 2])
def test_a_gaussian_projects_to_its_closed_form(binning, oversample):
    true = closed_form(binning)
    found = VolumeProjector(GRID, binning, oversample=oversample)(blob()).numpy()
    assert abs(found - true).max() < 0.03 * true.max()


@KINDS
@pytest.mark.parametrize("slices", [1, 5, 70])
def test_the_adjoint_is_the_transpose_and_both_are_differentiable(binning, slices):
    torch.manual_seed(0)
    project = VolumeProjector(Geometry(15, 12.0, 7, 18), binning, blur_mm=9)
    x = torch.rand(slices, 15, 15, requires_grad=True)
    y = torch.rand(slices, *project.data_shape, requires_grad=True)
    torch.testing.assert_close((project(x) * y).sum(), (x * project.adjoint(y)).sum())
    (gradient,) = torch.autograd.grad(project(x), x, y, create_graph=True)
    torch.testing.assert_close(gradient, project.adjoint(y))
    torch.testing.assert_close(torch.autograd.grad(gradient, y, x)[0], project(x))


@pytest.mark.parametrize("binning", [Binning(), TIMED])
@pytest.mark.parametrize("blur_mm", [0, 8])
def test_one_tilt_is_the_projection_of_each_slice(binning, blur_mm):
    images = torch.rand(3, 40, 40)
    found = VolumeProjector(GRID, binning, blur_mm=blur_mm)(images).sum((1, 2))
    torch.testing.assert_close(found, Projector(GRID, blur_mm=blur_mm)(images))


def test_time_bins_shifted_to_their_lines_midpoints_add_up_to_the_untimed_projection():
    project = VolumeProjector(GRID, BOTH)
    untimed = project.untimed()(blob())
    z, rise_mm = np.arange(len(untimed)), np.outer(BOTH.slopes(), BOTH.depths_mm)
    midpoints = z[:, None, None] - rise_mm / BOTH.slice_mm
    weights = torch.from_numpy((1 - abs(midpoints[..., None] - z)).clip(min=0)).float()
    summed = torch.einsum("zkty,zktvb->ykvb", weights, project(blob()))
    assert (summed - untimed[:, :, 0]).abs().max() < 0.02 * untimed.max()


def test_each_time_bin_can_take_its_whole_lines_integral():
    project = VolumeProjector(GRID, BOTH)
    whole = project.to_time_bins(project.untimed()(blob())).numpy()
    true = closed_form(SimpleNamespace(slopes=BOTH.slopes, depths_mm=BOTH.depths_mm, tof_ps=None))
    assert abs(whole - true).max() < 0.04 * true.max()


def test_blur_widens_a_source_across_the_lines_and_along_the_axis():
    sigma = np.hypot(SIGMA_MM, 20 / FWHM_PER_SIGMA)
    true = closed_form(OBLIQUE, sigma)[:, 2] * (SIGMA_MM / sigma) ** 3
    found = VolumeProjector(GRID, OBLIQUE, blur_mm=20)(blob())[:, 2].numpy()
    assert abs(found - true).max() < 0.02 * true.max()


@KINDS
@pytest.mark.parametrize("subsets", [1, 3])
def test_the_solver_follows_the_textbook_update(binning, subsets):
    torch.manual_seed(0)
    project = VolumeProjector(GRID, binning)
    shape, view = (7, *project.data_shape), torch.arange(12)[:, None]
    factors, background = torch.rand(shape) + 0.2, torch.rand(shape)
    mask = (torch.rand(shape) < 0.8) & (view > 3)
    counts = torch.poisson(factors * project(9 * blob()[11:18]) + background)
    x = start = project.field_of_view.float().expand(7, -1, -1)
    for step in range(2 * subsets):
        used = factors * mask * (view % subsets == step % subsets)
        ratio = project.adjoint(used * counts / (factors * project(x) + background))
        sensitivity = project.adjoint(used)
        seen = sensitivity > 1e-3 * sensitivity.amax((1, 2), keepdim=True)
        x = x * (ratio / sensitivity).where(seen, 1)
    model = {"mask": mask, "factors": factors, "background": background}
    found = sinobench.mlem(counts, project, 2, start=start, subsets=subsets, **model)
    torch.testing.assert_close(found, x, rtol=1e-3, atol=1e-4)


def test_timed_slices_are_reconstructed_alike_in_any_stack():
    project = VolumeProjector(GRID, TIMED)
    counts = project(blob()[10:15] * torch.logspace(-4, 4, 5)[:, None, None]) + 1e-3
    whole = sinobench.mlem(counts, project, 3, background=1e-3)
    torch.testing.assert_close(sinobench.mlem(counts[:1], project, 3, background=1e-3), whole[:1])


def test_the_product_of_other_devices_gives_the_same_projection(monkeypatch):
    grid, images = Geometry(14, 12.0, 6), torch.rand(5, 14, 14)
    expected = VolumeProjector(grid, BOTH)(images)
    monkeypatch.setattr(products, "_product_class", lambda device: products.TorchProduct)
    for name in ("_in_plane", "_along_line"):
        monkeypatch.setattr(volume_projector, name, getattr(volume_projector, name).__wrapped__)
    torch.testing.assert_close(VolumeProjector(grid, BOTH)(images), expected)


def test_a_sweep_does_not_keep_every_matrix():
    for tilt_degrees in range(1, 2 * volume_projector.CACHED):
        VolumeProjector(Geometry(8, 5.0, 4), Binning(5.0, 3, tilt_degrees))(torch.ones(5, 8, 8))
    for cached in volume_projector._in_plane, volume_projector._along_line:
        assert cached.cache_info().currsize == volume_projector.CACHED


def test_binning_blur_is_that_of_a_point_within_its_bin():
    """Along the axis: a slice's thickness, and a tilt's width acting over the timing kernel."""
    geometry, binning = choose_binning(Geometry(), 300, 0.45, Geometry.pixel_mm)
    rng = np.random.default_rng(0)
    height, tilt = rng.uniform(-0.5, 0.5, (2, 10_000))
    lever_mm = rng.normal(0, binning.sigma_mm, 10_000)
    error_mm = height * binning.slice_mm + np.radians(tilt * binning.tilt_degrees) * lever_mm
    fwhm_mm = FWHM_PER_SIGMA * error_mm.std()
    assert binning_blur_mm(geometry, binning) == pytest.approx(fwhm_mm, rel=0.05)


def test_bins_follow_the_timing():
    (_, untimed), *timed = (choose_binning(Geometry(), ps, 0.45) for ps in (None, 600, 300, 150))
    assert choose_binning(Geometry(), None, 0.45)[0].views == 180
    assert untimed.tilts > timed[0][1].tilts > timed[1][1].tilts
    assert timed[0][0].views > timed[1][0].views == 32
    assert [round(binning.time_bin_mm) for _, binning in timed] == [37, 19, 9]


def test_two_dimensional_data_are_refused_by_their_axes():
    with pytest.raises(InputError, match="tilts, time bins, views, bins"):
        VolumeProjector(GRID, BOTH).adjoint(torch.zeros(3, 12, 40))


TRITON_CHECK = """
import sys, torch, sinobench
from sinobench.tomography import cuda, products, volume_projector as volume
from sinobench.tomography.binning import Binning
device = sys.argv[1]
settings = sinobench.Geometry(10, 12.0, 7), Binning(12.0, 3, 10.0, 600, 3, 40)
cpu, x = volume.VolumeProjector(*settings), torch.rand(3, 10, 10) * 1e9
y = cpu(x)
expected = y, cpu.adjoint(y), sinobench.mlem(y, cpu, 1, subsets=2)

volume._in_plane.cache_clear(), volume._along_line.cache_clear()
if device == "cpu":
    cuda.TritonProduct.widths = (16, 32)  # the interpreter is slow
    products._product_class = lambda device: cuda.TritonProduct
ours, x, y = volume.VolumeProjector(*settings, device), x.to(device), y.to(device)
assert isinstance(ours._blocks(3)[0].to_bins, cuda.TritonProduct)
for found, true in zip((ours(x), ours.adjoint(y), sinobench.mlem(y, ours, 1, subsets=2)), expected):
    assert (found.cpu() - true).abs().max() < 2e-3 * true.max()
"""


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
@pytest.mark.slow
def test_the_triton_kernel_agrees_with_the_cpu():
    """On a GPU where there is one, and otherwise in Triton's interpreter."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    environment = os.environ | {"TRITON_INTERPRET": str(int(device == "cpu"))}
    subprocess.run([sys.executable, "-c", TRITON_CHECK, device], env=environment, check=True)


@pytest.mark.parametrize("axes", [(0,), (1, 2), (0, 1, 2, 4), (3,)])
def test_broadcast_masks_and_factors_act_as_their_copies_do(axes):
    torch.manual_seed(0)
    project = VolumeProjector(GRID, BOTH)
    counts = project(blob()[11:18])
    shape = [1 if axis in axes else size for axis, size in enumerate(counts.shape)]
    model = {"mask": torch.rand(shape) < 0.7, "factors": torch.rand(shape)}
    copies = {name: values.expand_as(counts).contiguous() for name, values in model.items()}
    found = sinobench.mlem(counts, project, 2, **model)
    assert torch.equal(found, sinobench.mlem(counts, project, 2, **copies))


def test_a_used_projector_takes_its_indices_along_to_another_device(monkeypatch):
    project = VolumeProjector(GRID, TIMED)
    project(blob()[:1])
    monkeypatch.setattr("sinobench.tomography.projector.resolve_device", torch.device)
    assert project.to(torch.device("meta"))._pixels.places.is_meta
