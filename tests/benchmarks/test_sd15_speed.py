"""The paper's recipe at its full size. Random weights cost the same as the real ones.

It needs 26 GB of disk. Without a GPU, run this file as a script: it needs about 17 GB of memory.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

import sinobench
from sinobench.plugin.registry import Registry
from sinobench_learned.sd_control import recipes
from sinobench_learned.sd_control.model import SdControl
from sinobench_learned.training import loader, loop

CARD_GB = 22  # what a 24 GB card leaves for tensors


def random_stable_diffusion():
    unet = UNet2DConditionModel(cross_attention_dim=768)
    assert unet.num_parameters() == 859_520_964
    vae = AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        layers_per_block=2,
    )
    return recipes.controlled(unet, DDIMScheduler(), vae, torch.zeros(1, 77, 768), 256)


def train(out, scenario, steps, device, **changes):
    (recipe,) = [each for each in recipes.RECIPES if each.name == "sd15"]
    recipe = replace(recipe, build=random_stable_diffusion, **changes)
    registry = Registry()
    data, scenarios = registry.dataset("phantoms"), registry.scenarios_named([scenario])
    loop.fit(
        SdControl,
        [recipe],
        sinobench.Training(data, out, None, scenarios, steps=steps, device=device),
    )
    return sinobench.Card.read(out).details


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("scenario", ["gap60", "gap60-hires"])
def test_the_papers_batch_trains_saves_and_resumes_on_a_24_gb_card(measure, benchmark, scenario):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with tempfile.TemporaryDirectory() as out:
        train(Path(out), scenario, 2, "cuda")
        details = measure(
            f"sd15 on {scenario}",
            "resume, 100 steps and save",
            lambda: train(Path(out), scenario, 102, "cuda"),
            rounds=1,
            warm=False,
        )
    benchmark.extra_info["peak_gb"] = peak_gb = torch.cuda.max_memory_allocated() / 1e9
    print(f"sd15 on {scenario}: tensors peak at {peak_gb:.1f} GB")
    assert (details["steps"], details["batch_size"]) == (102, 8)
    assert peak_gb < CARD_GB


if __name__ == "__main__":
    # A CPU would take hours to encode the usual stacks, so one batch serves for every step.
    out, scenario, steps = sys.argv[1:]
    with patch.object(loader, "STACK_SLICES", 8), patch.object(loop, "VALIDATION_STACKS", 1):
        print(train(Path(out), scenario, int(steps), "cpu", stacks=1, reuse=100)["validation"])
