import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.transform import radon

import sinobench
from sinobench import Geometry, InputError, Projector
from sinobench.tomography.matrix import system_matrix
from sinobench.tomography.products import TorchProduct, products


def blobs(n):
    y, x = (np.indices((n, n)) - n // 2) / n
    image = np.exp(-((np.hypot(x - 0.15, y + 0.1) / 0.09) ** 2))
    image += np.exp(-((np.hypot(x + 0.1, 2 * (y - 0.12)) / 0.12) ** 2))
    return image * (np.hypot(x, y) < 0.48)


@pytest.mark.parametrize(("pixels", "views"), [(64, 180), (65, 37), (128, 180)])
@pytest.mark.slow
def test_agrees_with_scikit_image(pixels, views):
    image = blobs(pixels)
    theirs = radon(image, np.arange(views) * 180 / views).T
    ours = Projector(Geometry(pixels, 2.0, views))(torch.from_numpy(image)).numpy()
    assert abs(ours - theirs).max() < 0.01 * theirs.max()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    pixels=st.integers(1, 40),
    views=st.integers(1, 30),
    bins=st.sampled_from([0, 11, 16, 23, 60]),
    slices=st.sampled_from([1, 3, 65]),
    oversample=st.integers(1, 3),
    measured=st.sampled_from([0.5, 1.0]),
)
def test_adjoint_is_the_transpose(pixels, views, bins, slices, oversample, measured):
    geometry = Geometry(pixels, 1.0, views, bins)
    project = Projector(geometry, oversample=oversample)
    torch.manual_seed(0)
    x, y = torch.rand(slices, pixels, pixels), torch.rand(slices, *geometry.sinogram_shape)
    y *= torch.rand_like(y) < measured
    torch.testing.assert_close(
        (project(x) * y).sum((1, 2)), (x * project.adjoint(y)).sum((1, 2)), rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("n", [8, 9])
def test_the_axis_is_on_pixel_n_over_two(n):
    image = torch.zeros(n, n)
    image[n // 2 - 2, n // 2 + 1] = 1
    project = Projector(Geometry(n, 1.0, 12))
    sinogram = project(image)
    assert (sinogram[0].argmax(), sinogram[6].argmax()) == (n // 2 + 1, n // 2 + 2)
    assert sinobench.mlem(sinogram, project).argmax() == image.argmax()


def test_both_directions_are_differentiable():
    project = Projector(Geometry(16, 1.0, 12))
    x, y = torch.rand(2, 16, 16, requires_grad=True), torch.rand(2, 12, 16, requires_grad=True)
    (gradient,) = torch.autograd.grad(project(x), x, y, create_graph=True)
    torch.testing.assert_close(gradient, project.adjoint(y))
    torch.testing.assert_close(torch.autograd.grad(gradient, y, x)[0], project(x))


def test_a_slice_is_projected_alike_in_any_stack():
    project, images = Projector(Geometry(48, 1.0, 30)), torch.rand(70, 48, 48)
    whole = project(images)
    for count in (1, 3, 8, 9, 20):
        assert torch.equal(project(images[:count]), whole[:count])


def test_pixels_outside_the_field_of_view_are_never_read():
    project, image = Projector(Geometry(20, 1.0, 12)), torch.rand(20, 20)
    assert torch.equal(project(image.where(project.field_of_view, torch.nan)), project(image))


def test_oversampling_is_projection_on_a_finer_grid():
    """Checked at 0 degrees, where each of a bin's two lines runs down a column of half pixels."""
    image = torch.from_numpy(blobs(32)).float()
    geometry = Geometry(32, 1.0, 18)
    coarse, fine = Projector(geometry)(image), Projector(geometry, oversample=2)(image)
    torch.testing.assert_close(fine[0], image.sum(0))
    torch.testing.assert_close(fine.sum(1), image.sum().expand(18), rtol=2e-3, atol=0)
    assert 1e-3 < (fine - coarse).norm() / coarse.norm() < 0.05


@pytest.mark.parametrize(("oversample", "blur_mm"), [(1, 0), (2, 0), (1, 2.5)])
@pytest.mark.parametrize(
    "sizes", [(50, 48, 50), (49, 46, 49), (20, 45, 31), (21, 7, 12), (6, 2, 6), (5, 1, 5)]
)
def test_products_multiply_by_the_one_matrix(sizes, oversample, blur_mm):
    geometry, cpu = Geometry(sizes[0], 1.0, *sizes[1:]), torch.device("cpu")
    matrix = system_matrix(geometry, oversample, blur_mm=blur_mm)
    forward, backward = products(geometry, oversample, cpu, blur_mm=blur_mm)
    for product, true in [
        (forward, matrix),
        (backward, matrix.T),
        (TorchProduct(matrix, cpu), matrix),
    ]:
        for width in product.widths:
            x = torch.randn(true.shape[1], width)
            np.testing.assert_allclose(product(x), true @ x.numpy(), atol=3e-5)


TRITON_CHECK = """
import sys, torch, sinobench
from sinobench.tomography import cuda, matrix, operators
device = sys.argv[1]
geometry = sinobench.Geometry(19, 1.0, 10, 21)
cpu = sinobench.Projector(geometry)
x = torch.rand(3, 19, 19) * torch.tensor([1e-12, 0, 1e12])[:, None, None]
y = cpu(x)
expected = y, cpu.adjoint(y), sinobench.mlem(y, cpu, 3)

operators.ordered_subsets.cache_clear()
if device == "cpu":
    whole = matrix.system_matrix(geometry)
    operators.products = lambda *_: [cuda.TritonProduct(m, "cpu") for m in (whole, whole.T.tocsr())]
ours, x, y = sinobench.Projector(geometry, device), x.to(device), y.to(device)
assert isinstance(ours._subsets()[0].project.product, cuda.TritonProduct)
for found, true in zip((ours(x), ours.adjoint(y), sinobench.mlem(y, ours, 3)), expected):
    assert ((found.cpu() - true).abs() <= 5e-4 * true.amax((1, 2), keepdim=True)).all()
"""


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
@pytest.mark.slow
def test_the_triton_kernel_agrees_with_the_cpu_at_any_scale():
    """On a GPU where there is one, and otherwise in Triton's interpreter."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    environment = os.environ | {"TRITON_INTERPRET": str(int(device == "cpu"))}
    done = subprocess.run(
        [sys.executable, "-c", TRITON_CHECK, device],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_swapped_axes_are_named():
    with pytest.raises(InputError, match="swapped"):
        Projector(Geometry(16, 1.0, 12)).adjoint(torch.zeros(16, 12))


@pytest.mark.parametrize(
    "fields",
    [{"pixels": 0}, {"views": np.linspace(0, np.pi, 180)}, {"pixel_mm": -1}, {"pixels": 4000}],
)
def test_a_bad_geometry_is_refused(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Geometry(**fields)


def test_the_second_half_turn_is_the_projection_of_the_turned_image():
    for n in (32, 33):
        project, image = Projector(Geometry(n, 1.0, 18)), torch.from_numpy(blobs(n))
        turned = sinobench.mirror(sinobench.mirror(image, -1), -2)
        second_half = sinobench.full_turn(project(image))[18:]
        torch.testing.assert_close(second_half, project(turned), atol=1e-3, rtol=0)


def test_the_ramp_filter_inverts_the_transform():
    project, image = Projector(Geometry(64, 1.0, 180)), torch.from_numpy(blobs(64)).float()
    back = project.adjoint(sinobench.ramp_filter(project(image))) * torch.pi / 180
    assert (back - image).norm() < 0.03 * image.norm()


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
@pytest.mark.parametrize(("capability", "slices"), [(80, 16), (90, 256)])
@pytest.mark.slow
def test_the_triton_kernel_compiles_to_tensor_core_instructions(capability, slices, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    from sinobench.tomography import cuda

    pointers = ["*fp32"] * 3 + ["*i32"] * 2 + ["*fp16"] + ["i32"] * 2
    names = cuda._multiply.arg_names
    sizes = dict(zip(names[8:], (slices, cuda.TILE, cuda.STEP, min(slices, 128)), strict=True))
    signature = dict(zip(names, pointers + ["constexpr"] * 4, strict=True))
    kernel = compile(ASTSource(cuda._multiply, signature, sizes), GPUTarget("cuda", capability, 32))
    assert "mma" in kernel.asm["ptx"]
