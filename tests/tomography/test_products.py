"""Choosing a device and a product. The GPUs here are mocks, which compute on the CPU."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import sinobench
from sinobench.tomography import products

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
CACHED = products._automatic_device_type, products._tested, products._product_class


@pytest.fixture
def gpu(monkeypatch):
    """A GPU whose two products call the functions `torch` and `triton` on their result."""
    gpu = SimpleNamespace(capability=(9, 0), torch=lambda y: y, triton=lambda y: y)

    def on_the_cpu(make):
        def wrapper(*arguments, device=None, **options):
            if device is None or not str(device).startswith("cuda"):
                return make(*arguments, device=device, **options)
            if arguments == (0,):
                return SimpleNamespace(device=GPU)
            return make(*arguments, **options)

        return wrapper

    def product(name, real=products.TorchProduct):
        class Mock(real):
            def __init__(self, matrix, device):
                super().__init__(matrix, CPU)

            def __call__(self, x):
                return getattr(gpu, name)(super().__call__(x))

        Mock.__name__ = name
        return Mock

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: gpu.capability)
    for name in ("empty", "ones"):
        monkeypatch.setattr(torch, name, on_the_cpu(getattr(torch, name)))
    kernel = SimpleNamespace(TritonProduct=product("triton"))
    monkeypatch.setitem(sys.modules, "sinobench.tomography.cuda", kernel)
    monkeypatch.setattr(products, "TorchProduct", product("torch"))
    for function in CACHED:
        function.cache_clear()
    yield gpu
    for function in CACHED:
        function.cache_clear()


def no_kernels(_):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device")


def no_headers(_):
    raise subprocess.CalledProcessError(1, ["gcc", "main.c"])


def test_a_gpu_that_works_is_used_with_triton(gpu, caplog):
    assert sinobench.resolve_device("auto") == GPU
    assert products._product_class(GPU).__name__ == "triton"
    assert not caplog.messages


@pytest.mark.parametrize(
    ("fault", "cause"), [(no_kernels, "no kernel image"), (torch.zeros_like, "wrong results")]
)
def test_auto_leaves_a_gpu_that_fails_and_says_so_once(gpu, caplog, fault, cause):
    gpu.torch = fault
    assert [sinobench.resolve_device("auto") for _ in range(2)] == [CPU, CPU]
    (message,) = caplog.messages
    assert "Using the CPU" in message
    assert cause in message
    with pytest.raises(sinobench.InputError, match=cause):
        sinobench.resolve_device("cuda")


@pytest.mark.parametrize("fault", [no_headers, torch.zeros_like, None])
def test_torchs_product_stands_in_for_a_triton_that_fails_or_is_missing(
    gpu, caplog, monkeypatch, fault
):
    gpu.triton = fault
    if fault is None:
        monkeypatch.setitem(sys.modules, "sinobench.tomography.cuda", None)
    assert sinobench.resolve_device("auto") == GPU
    assert [products._product_class(GPU).__name__ for _ in range(2)] == ["torch", "torch"]
    assert products.product_widths(GPU) == products.TorchProduct.widths
    (message,) = caplog.messages
    assert "Using torch's sparse product" in message


def test_a_card_before_ampere_takes_torchs_product_and_float32(gpu, caplog):
    from sinobench_learned.network import has_bfloat16

    assert has_bfloat16(GPU)
    gpu.capability = 7, 5
    assert products._product_class(GPU).__name__ == "torch"
    assert not has_bfloat16(GPU)
    assert not caplog.messages


@pytest.mark.parametrize("name", ["gpu", "meta", "cuda:99"])
def test_a_device_that_cannot_compute_is_refused(name):
    with pytest.raises(sinobench.InputError, match=r"cannot use the device|no CUDA device"):
        sinobench.resolve_device(name)
