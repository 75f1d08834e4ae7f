"""The networks' base class, with saving and loading."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors.torch import load_file

import sinobench
from sinobench_learned.tensor_files import save_tensors

WEIGHTS_FILE = "model.safetensors"

NATIVE = sinobench.Geometry()
"""The grid that the networks train on. Other scans are resampled to it."""

Examples = tuple[Any, ...]
"""Tensors and scans with slices on their first axis."""


def coarsening(geometry: sinobench.Geometry) -> float:
    """Return the downsampling ratio to the native pixel size, keeping at least 128 pixels."""
    return min(NATIVE.pixel_mm / geometry.pixel_mm, max(1, geometry.pixels / NATIVE.pixels))


class Network(torch.nn.Module):
    """A model built from a JSON `config`.

    If that says `volumetric`, it takes tilts and time bins, and looks at neighbouring slices.
    """

    method: ClassVar[str]
    trains_on_slabs: ClassVar[bool] = False
    """Whether `forward` needs a slice's neighbours in its batch, if the network is volumetric."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.config, self.volumetric = config, config.get("volumetric", False)

    def examples(self, scan: sinobench.Scan, truth: torch.Tensor) -> Examples:
        """Precompute these slices' inputs and targets."""
        raise NotImplementedError

    def forward(self, examples: Examples, seeds: Sequence[int]) -> torch.Tensor:
        """Return the mean loss. `seeds` has one seed per slice."""
        raise NotImplementedError

    def save(self, folder: Path, dtype: torch.dtype) -> None:
        save_tensors(folder / WEIGHTS_FILE, self.state_dict(), dtype)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        """Load a checkpoint in float32, for inference."""
        if folder.is_file():
            raise sinobench.InputError(f"{folder} is a file; give the checkpoint's folder")
        card = sinobench.Card.read(folder)
        if card.method != cls.method:
            raise sinobench.InputError(f"{folder} is for {card.method}, not {cls.method}")
        with sinobench.naming(f"cannot load the weights in {folder}"):
            weights = load_file(folder / WEIGHTS_FILE)
            with torch.device("meta"):  # skips an initialisation that would be overwritten
                network = cls(card.details["config"])
            network.load_state_dict(weights, assign=True)
        return network.float().to(device).channels_last().eval().requires_grad_(False)

    def trainable(self) -> Self:
        """Make a loaded network ready for more training."""
        return self.train().requires_grad_(True)

    def channels_last(self) -> Self:
        return self.to(memory_format=torch.channels_last)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is much slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def generators(seeds: Sequence[int]) -> list[torch.Generator]:
    """Make a CPU generator per slice, so that draws depend on neither device nor batch."""
    return [torch.Generator().manual_seed(seed) for seed in seeds]
