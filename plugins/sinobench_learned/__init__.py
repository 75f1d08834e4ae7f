"""The learned methods."""

from pathlib import Path

import sinobench

WEIGHTS = Path(__file__).parent / "weights"
REACH = 3  # unrolled's slices either way, if its checkpoint asks for context


@sinobench.hookimpl
def sinobench_methods() -> list[sinobench.Method]:
    return [
        sinobench.Method(
            "sd-control",
            "sinobench_learned.sd_control.method:complete",
            version="2",
            summary="A diffusion UNet with ControlNet blocks fills the sinogram",
            citation="Yilmaz, Thull, Stegmaier and Schulz, arXiv:2511.09383, 2025",
            training_data="phantoms",
            weights=[WEIGHTS / "sd-control"],
            loader="sinobench_learned.sd_control.method:load",
            trainer="sinobench_learned.sd_control.recipes:train",
            reach=2,  # one slice for the hint's smoothing, and one for its neighbours
        ),
        sinobench.Method(
            "unrolled",
            "sinobench_learned.unrolled.method:reconstruct",
            version="2",
            summary="Six U-Nets alternate with steps towards the data",
            citation="after Adler and Öktem, Inverse Problems 33, 124007, 2017",
            training_data="phantoms",
            weights=[WEIGHTS / "unrolled"],
            loader="sinobench_learned.unrolled.method:load",
            trainer="sinobench_learned.unrolled.recipes:train",
            reach=REACH,
        ),
    ]
