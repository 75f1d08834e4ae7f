"""Choosing the device, and the product that suits it."""

import logging
import warnings
from functools import cache
from typing import Any, Protocol

import numpy as np
import torch
from scipy.sparse import csr_array, sparray

from sinobench.errors import InputError, describe
from sinobench.tomography.cpu import CpuProduct, FoldedProduct
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.matrix import ALL, system_matrix
from sinobench.tomography.symmetry import folded_matrix

log = logging.getLogger("sinobench")

TENSOR_CORES = (8, 0)  # the least compute capability for which Triton uses them


class Product(Protocol):
    """`matrix @ x` for float32 x of shape (columns, slices), with one of `widths` slices.

    Those of `product_pair` also take a batch, (batch, columns, slices).
    """

    @property
    def widths(self) -> tuple[int, ...]: ...

    def __call__(self, x: torch.Tensor) -> torch.Tensor: ...


class TorchProduct:
    """torch's own sparse product."""

    widths = (1, 4, 16, 64)

    def __init__(self, matrix: sparray, device: torch.device) -> None:
        matrix = matrix.tocsr()
        matrix.sum_duplicates()
        entries = matrix.tocoo()
        indices = torch.stack([torch.from_numpy(index) for index in entries.coords])
        with warnings.catch_warnings(action="ignore"):  # of skipped checks, and a layout in beta
            weights = torch.sparse_coo_tensor(
                indices, entries.data, matrix.shape, is_coalesced=True, check_invariants=False
            )
            if device.type in ("cpu", "cuda"):  # others, such as mps, lack the faster layout
                weights = weights.to_sparse_csr()
        self.matrix = weights.to(device)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.matrix @ x if x.ndim == 2 else torch.stack([self.matrix @ i for i in x])


def products(
    geometry: Geometry,
    oversample: int,
    device: torch.device,
    views: slice = ALL,
    blur_mm: float = 0.0,
) -> tuple[Product, Product]:
    """Return the products with some views' system matrix and with its transpose."""
    if device.type == "cpu" and views.indices(geometry.views) == (0, geometry.views, 1):
        folded = folded_matrix(geometry, oversample, blur_mm)
        return FoldedProduct(folded), FoldedProduct(folded.transposed)
    return product_pair(system_matrix(geometry, oversample, views, blur_mm), device)


def product_pair(matrix: csr_array, device: torch.device) -> tuple[Product, Product]:
    """Return the products with any sparse matrix and with its transpose."""
    kind = _product_class(device)
    return kind(matrix, device), kind(matrix.T, device)


def product_widths(device: torch.device) -> tuple[int, ...]:
    """Return the numbers of lanes that `product_pair`'s products take."""
    return _product_class(device).widths


def resolve_device(device: str | torch.device) -> torch.device:
    """Return the named device, once it has computed a small product correctly.

    "auto" is CUDA where that works, and otherwise the CPU.
    """
    if device == "auto":
        device = _automatic_device_type()
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise InputError("CUDA was asked for, but torch finds no CUDA device on this machine")
    try:
        return _tested(torch.empty(0, device=device).device)
    except Exception as error:
        cause = describe(error).partition(". ")[0]  # torch goes on for a paragraph
        raise InputError(f"cannot use the device '{device}' ({cause}); try auto or cpu") from error


@cache
def _automatic_device_type() -> str:
    if not torch.cuda.is_available():
        return "cpu"
    try:
        return resolve_device("cuda").type
    except InputError as error:
        cause = describe(error.__cause__ or error)
        log.warning("Using the CPU, because torch cannot run on this GPU (%s)", cause)
        return "cpu"


@cache
def _tested(device: torch.device) -> torch.device:
    """Run a small product, because torch also lists GPUs that it has no kernels for."""
    if device.type != "cpu":
        _check_product(TorchProduct, device)
    return device


@cache
def _product_class(device: torch.device) -> Any:
    if device.type == "cpu":
        return CpuProduct
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < TENSOR_CORES:
        return TorchProduct
    try:
        from sinobench.tomography.cuda import TritonProduct

        _check_product(TritonProduct, device)
    except Exception as error:
        log.warning(
            "Using torch's sparse product, which is slower than the Triton kernel. That needs "
            "Triton, a C compiler and Python's headers, and failed here (%.200s)",
            describe(error),
        )
        return TorchProduct
    return TritonProduct


def _check_product(kind: Any, device: torch.device) -> None:
    """Multiply by a small matrix at the product's greatest width, and raise unless that works."""
    matrix = np.tri(8, dtype=np.float32)
    product = kind(csr_array(matrix), device)
    found = product(torch.ones(8, product.widths[-1], dtype=torch.float32, device=device))
    if not np.allclose(found.cpu().numpy(), matrix.sum(1, keepdims=True), rtol=1e-3):
        raise ArithmeticError("it gives wrong results")
