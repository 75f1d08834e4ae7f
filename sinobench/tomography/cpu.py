"""The CPU product: threads over rows, SIMD over slices, and blocks that stay in the cache."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numba
import numpy as np
import torch
from scipy.sparse import csr_array, sparray

from sinobench.threads import throttle
from sinobench.tomography.simd import load, multiply_add, store, zeros
from sinobench.tomography.symmetry import Folded

MOST_LANES = 64
STEP = 4
TURNS = 32  # rows whose steps alternate, so that no sum waits for the one before it
BLOCK_ROWS = 1024
BLOCK_COLUMNS = 1024  # 256 kB of input at 64 lanes

_scratch = threading.local()


class CpuProduct:
    """`matrix @ x` for x of shape (columns, lanes), or a batch of them, with one of `widths` lanes.

    The matrix is cut into blocks, and each row of a block into steps of `STEP` entries, so that no
    loop has a length for the processor to guess. Steps are stored in the order of their use.
    """

    widths: tuple[int, ...] = (1, 2, 4, 8, 16, 32, 48, MOST_LANES)

    def __init__(self, matrix: sparray, device: torch.device | None = None) -> None:
        matrix = matrix.tocsr()
        self.rows, blocks = matrix.shape[0], -(-matrix.shape[1] // BLOCK_COLUMNS)
        self.steps = _cut_into_steps(matrix.indptr, matrix.indices, matrix.data, blocks)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        out = x.new_empty((*x.shape[:-2], self.rows, x.shape[-1]))
        batches = (each.reshape(-1, *each.shape[-2:]).numpy() for each in (out, x.contiguous()))
        with numba_threads() as threads:
            _multiply(x.shape[-1])(*batches, threads, *self.steps)
        return out


class FoldedProduct:
    """The same product for a matrix that is folded along its symmetries."""

    def __init__(self, matrix: Folded) -> None:
        self.spread, self.collect = _as_table(matrix.spread), _as_table(matrix.collect)
        self.core = CpuProduct(matrix.core)
        self.copies = matrix.spread.shape[0] // matrix.core.shape[1]
        self.widths = tuple(w for w in self.core.widths if w * self.copies <= MOST_LANES)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        slices = x.shape[1]
        lanes, out = slices * self.copies, x.new_empty((len(self.collect[0]), slices))
        copies, sums = _buffers(len(self.spread[0]), self.core.rows * self.copies, slices)
        with numba_threads() as threads:
            _gather(slices)(copies, x.contiguous().numpy(), *self.spread)
            wide = sums.reshape(1, -1, lanes), copies.reshape(1, -1, lanes)
            _multiply(lanes)(*wide, threads, *self.core.steps)
            _gather(slices)(out.numpy(), sums, *self.collect)
        return out


@contextmanager
def numba_threads() -> Iterator[int]:
    """Give numba as many threads as torch has, and yield that number."""
    throttle.check()
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    yield threads
    if torch.get_num_threads() != threads:  # numba's first launch resets the shared pool
        torch.set_num_threads(threads)


def _buffers(first: int, second: int, width: int) -> list[np.ndarray]:
    """Return two reused arrays with so many rows. New pages would cost as much as the product."""
    size = (first + second) * width
    if len(getattr(_scratch, "values", ())) < size:
        _scratch.values = torch.empty(size, dtype=torch.float32).numpy()  # aligned for SIMD
    return np.split(_scratch.values[:size].reshape(-1, width), [first])


def _as_table(matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's columns and weights, filled with zeros to the longest row's length."""
    lengths = np.diff(matrix.indptr)
    filled = np.arange(lengths.max()) < lengths[:, None]
    columns = np.full(filled.shape, matrix.indices[0], np.int32)  # an unused one might hold NaN
    weights = np.zeros(filled.shape, np.float32)
    columns[filled], weights[filled] = matrix.indices, matrix.data
    return columns, weights


@cache
def _gather(width: int) -> Callable[..., None]:
    @numba.njit(parallel=True, nogil=True, cache=True)
    def gather(out: np.ndarray, x: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
        for row in numba.prange(len(out)):
            total = zeros(width)
            for i in range(columns.shape[1]):
                total = multiply_add(weights[row, i], load(x, columns[row, i], width), total)
            store(out, row, total)

    return gather


@cache
def _multiply(width: int) -> Callable[..., None]:
    @numba.njit(parallel=True, nogil=True, cache=True)
    def multiply(
        outs: np.ndarray,
        xs: np.ndarray,
        threads: int,
        blocks: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        # Indices are unsigned where it matters, since those need no wrap-around check.
        for thread in numba.prange(threads):
            for item in range(thread, len(blocks) * len(xs), threads):
                # Threads take turns by batch, or by band of rows if there is only one batch.
                group, within = divmod(item, threads * len(blocks))
                members = min(threads, len(xs) - group * threads)
                band, batch = within // members, group * threads + within % members
                out, starts = outs[batch, band * BLOCK_ROWS :], blocks[band]
                for row in range(min(BLOCK_ROWS, len(out))):
                    store(out, row, zeros(width))
                for block in range(len(starts) - 1):
                    x = xs[batch, block * BLOCK_COLUMNS :]
                    for step in range(starts[block], starts[block + 1]):
                        total = load(out, rows[step], width)
                        for entry in range(STEP):
                            i = np.uint64(step) * np.uint64(STEP) + np.uint64(entry)
                            total = multiply_add(weights[i], load(x, columns[i], width), total)
                        store(out, rows[step], total)

    return multiply


@numba.njit(cache=True)
def _cut_into_steps(
    starts: np.ndarray, indices: np.ndarray, data: np.ndarray, across: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Reorder a CSR matrix that has sorted indices and is `across` blocks wide.

    Returns each block's first step, as (bands of rows, across + 1); each step's row; and each
    entry's column and weight. Rows and columns count from their block's corner.
    """
    height = len(starts) - 1
    blocks = np.zeros((-(-height // BLOCK_ROWS), across + 1), np.uint64)
    most = len(data) // STEP + min(len(data), height * across)
    rows, columns = np.empty(most, np.uint16), np.empty(most * STEP, np.uint16)
    weights = np.empty(most * STEP, data.dtype)
    cursor, n = starts[:-1].copy(), 0
    for band, block in np.ndindex(len(blocks), across):
        top, left, blocks[band, block] = band * BLOCK_ROWS, block * BLOCK_COLUMNS, n
        for first in range(top, min(top + BLOCK_ROWS, height), TURNS):
            before = -1
            while n > before:
                before = n
                for row in range(first, min(first + TURNS, height)):
                    i, stop = cursor[row], min(cursor[row] + STEP, starts[row + 1])
                    if i == stop or indices[i] >= left + BLOCK_COLUMNS:
                        continue
                    while indices[stop - 1] >= left + BLOCK_COLUMNS:
                        stop -= 1
                    for j in range(STEP):  # a short step is filled with weights of zero
                        columns[n * STEP + j] = indices[min(i + j, stop - 1)] - left
                        weights[n * STEP + j] = data[i + j] if i + j < stop else 0
                    rows[n], cursor[row], n = row - top, stop, n + 1
        blocks[band, block + 1] = n
    return blocks, rows[:n], columns[: n * STEP], weights[: n * STEP]
