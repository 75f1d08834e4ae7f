"""The recipes: the paper's fine-tune of Stable Diffusion 1.5, and a compact model."""

from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel

import sinobench
from sinobench_learned.sd_control.latents import PATCH
from sinobench_learned.sd_control.model import SdControl
from sinobench_learned.training.loop import fit
from sinobench_learned.training.mixes import SLICE_MIX, STANDARD, VOLUME_MIX
from sinobench_learned.training.optimisers import lean_adamw
from sinobench_learned.training.recipe import Recipe

STABLE_DIFFUSION = "stable-diffusion-v1-5/stable-diffusion-v1-5"
GAP_MIX = (*VOLUME_MIX, *[STANDARD["gap60"]] * 18)  # filling gains most where there is no noise


def compact(width: int = 64) -> SdControl:
    """Build a small model; `width`, a multiple of 16, is its first block's channels."""
    return _compact(width, 4 * PATCH**2, steps=2, samples=4)


def compact_3d(width: int = 64) -> SdControl:
    """Build one that also takes tilts, time bins and neighbouring planes."""
    return _compact(width, 6 * PATCH**2 + 1, steps=1, samples=2, volumetric=True)


def _compact(width: int, inputs: int, **settings: int) -> SdControl:
    if width < 16 or width % 16:
        raise sinobench.InputError(f"width must be a multiple of 16, not {width}")
    unet = UNet2DConditionModel(
        in_channels=inputs,
        out_channels=PATCH**2,
        block_out_channels=(width, width * 3 // 2, width * 2),
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=16,
        attention_head_dim=4,
    )
    torch.nn.init.zeros_(unet.conv_out.weight)
    controlnet = ControlNetModel.from_unet(
        unet, conditioning_channels=4 * PATCH**2, conditioning_embedding_out_channels=(width,)
    )
    scheduler = DDIMScheduler(
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
    )
    return _assemble(unet, controlnet, scheduler, None, torch.zeros(1, 1, 16), **settings)


def sd15(base: str = STABLE_DIFFUSION, least_side: int = 256) -> SdControl:
    """Load Stable Diffusion from `base`, a hub name or folder, and add a ControlNet.

    Only the VAE is frozen. It sees sinograms enlarged to at least `least_side` pixels.
    """
    transformers = sinobench.require("transformers", extra="sd15")
    safe = {"use_safetensors": True}
    try:
        scheduler = DDIMScheduler.from_pretrained(base, subfolder="scheduler", clip_sample=False)
        unet = UNet2DConditionModel.from_pretrained(base, subfolder="unet", **safe)
        vae = AutoencoderKL.from_pretrained(base, subfolder="vae", **safe)
        tokenizer = transformers.CLIPTokenizer.from_pretrained(base, subfolder="tokenizer")
        encoder = transformers.CLIPTextModel.from_pretrained(base, subfolder="text_encoder", **safe)
    except (OSError, ValueError) as error:
        raise sinobench.InputError(
            f"cannot load Stable Diffusion from '{base}'; for a copy on disk, give "
            f"--method sd-control:base=FOLDER. {sinobench.describe(error)}"
        ) from error
    with torch.no_grad():
        tokens = tokenizer("", padding="max_length", return_tensors="pt").input_ids
        prompt = encoder.float()(tokens).last_hidden_state
    return controlled(unet, scheduler, vae, prompt, least_side)


def controlled(
    unet: Any, scheduler: Any, vae: Any, prompt: torch.Tensor, least_side: int
) -> SdControl:
    """Add a ControlNet to a latent diffusion model."""
    # The hint's embedding must downsample as much as the VAE.
    channels = (16, 32, 96, 256)[: len(vae.config.block_out_channels)]
    controlnet = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=channels)
    settings = {"steps": 50, "samples": 1, "least_side": least_side}
    return _assemble(unet, controlnet, scheduler, vae, prompt, **settings)


def _assemble(
    unet: Any, controlnet: Any, scheduler: Any, vae: Any, prompt: torch.Tensor, **settings: int
) -> SdControl:
    parts = {"unet": unet, "controlnet": controlnet, "scheduler": scheduler, "vae": vae}
    config = {
        name: part and {key: value for key, value in part.config.items() if key[0] != "_"}
        for name, part in parts.items()
    }
    with torch.device("meta"):
        model = SdControl({**config, "prompt": list(prompt.shape), **settings})
    model.embed_hint = controlnet.controlnet_cond_embedding
    controlnet.controlnet_cond_embedding = model.controlnet.controlnet_cond_embedding
    model.unet, model.controlnet, model.prompt = unet, controlnet, prompt
    model.vae = vae
    return model.trainable()


RECIPES = (
    Recipe("compact-3d", compact_3d, GAP_MIX, 16, learning_rate=5e-4, steps=30_000, stacks=32),
    Recipe("compact", compact, SLICE_MIX, batch_size=16, learning_rate=2e-3, steps=20_000),
    Recipe(
        "sd15",
        sd15,
        [STANDARD["gap60"]],
        batch_size=8,
        learning_rate=1e-5,
        epochs=30,
        optimisers=lean_adamw,
        decay=0,
        reuse=1,
        saved_as=torch.float32,
    ),
)


def train(request: sinobench.Training) -> None:
    fit(SdControl, RECIPES, request)
