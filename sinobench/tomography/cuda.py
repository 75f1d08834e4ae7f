"""The CUDA product: a block-sparse Triton kernel on tensor cores.

The 64 rows of a tile read nearly the same columns. Each tile stores its distinct columns and a
dense fp16 block of weights, so the product becomes small dense products over gathered inputs.
"""

import torch
import triton
import triton.language as tl
from scipy.sparse import sparray

from sinobench.tomography.matrix import TILE

STEP = 32  # columns gathered at a time
MOST_LANES = 128  # slices that one program multiplies


class TritonProduct:
    """`matrix @ x` for x of shape (columns, slices), or a batch of them, with `widths` slices."""

    widths = (16, 32, 64, 128, 256)

    def __init__(self, matrix: sparray, device: torch.device) -> None:
        self.rows, self.tiles = matrix.shape[0], -(-matrix.shape[0] // TILE)
        self.blocks = _dense_blocks(matrix, self.tiles, device)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        x, (*batch, columns, slices) = x.contiguous(), x.shape
        lanes = min(slices, MOST_LANES)
        peaks = torch.linalg.vector_norm(x, torch.inf, dim=-2)
        out = x.new_empty((*batch, self.rows, slices))
        with torch.cuda.device_of(x):
            _multiply[self.tiles, slices // lanes, peaks.numel() // slices](
                out, x, peaks, *self.blocks, self.rows, columns, slices, TILE, STEP, lanes
            )
        return out


def _dense_blocks(matrix: sparray, tiles: int, device: torch.device) -> list[torch.Tensor]:
    """Return each tile's first step, each step's columns, and its (TILE, STEP) block of weights."""
    entries, width = matrix.tocoo(copy=False), matrix.shape[1]
    row, column, value = (torch.from_numpy(a).to(device) for a in (*entries.coords, entries.data))
    pairs, pair = torch.unique((row // TILE).long() * width + column, return_inverse=True)
    tile = pairs // width
    starts = torch.searchsorted(tile, torch.arange(tiles + 1, device=device))
    steps = torch.nn.functional.pad(((starts.diff() + STEP - 1) // STEP).cumsum(0), (1, 0))
    slot = torch.arange(len(pairs), device=device) + (steps * STEP - starts)[tile]

    columns = torch.zeros(int(steps[-1]) * STEP, dtype=torch.int32, device=device)
    columns[slot] = (pairs % width).int()
    weights = torch.zeros((len(columns) // STEP, TILE, STEP), dtype=torch.float16, device=device)
    weights[(slot // STEP)[pair], row % TILE, (slot % STEP)[pair]] = value.half()
    return [steps.int(), columns, weights]


@triton.jit(do_not_specialize=["rows", "inputs"])
def _multiply(
    out: tl.tensor,
    x: tl.tensor,
    peaks: tl.tensor,
    steps: tl.tensor,
    columns: tl.tensor,
    weights: tl.tensor,
    rows: tl.tensor,
    inputs: tl.tensor,
    slices: tl.constexpr,
    tile_rows: tl.constexpr,
    step_columns: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    tile, item = tl.program_id(0), tl.program_id(2).to(tl.int64)
    lane = tl.program_id(1) * lanes + tl.arange(0, lanes)
    row, within = tl.arange(0, tile_rows), tl.arange(0, step_columns)
    # MLEM's ratios overflow fp16, so each slice is scaled to fit.
    scale = tl.maximum(tl.load(peaks + item * slices + lane) / 2**15, 1e-37)[None, :]
    inverse = 1 / scale

    first, last = tl.load(steps + tile), tl.load(steps + tile + 1)
    x += item * inputs * slices
    columns += first * step_columns
    weights += first.to(tl.int64) * tile_rows * step_columns
    total = tl.zeros((tile_rows, lanes), tl.float32)
    for step in range(last - first):
        column = tl.load(columns + step * step_columns + within).to(tl.int64)
        block = tl.load(
            weights + (step * tile_rows + row[:, None]) * step_columns + within[None, :]
        )
        values = tl.load(x + column[:, None] * slices + lane[None, :]) * inverse
        # Two fp16 halves carry 22 bits of each input.
        high = values.to(tl.float16)
        low = (values - high.to(tl.float32)).to(tl.float16)
        total = tl.dot(block, low, tl.dot(block, high, total))
    target = tile * tile_rows + row[:, None]
    tl.store(out + (item * rows + target) * slices + lane[None, :], total * scale, target < rows)
