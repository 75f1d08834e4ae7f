"""The diffusion model: its networks, its loss and its sampler."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from torch import Tensor
from torch.nn import functional as F

import sinobench
from sinobench_learned.network import Examples, Network, generators
from sinobench_learned.sd_control.latents import PATCH, Codec, Condition, ResidualCodec, VaeCodec


class SdControl(Network):
    """A UNet with a ControlNet. The paper's model has a VAE; the compact one has none.

    `config` holds diffusers' configurations of the `unet`, `controlnet`, `scheduler` and `vae`,
    the shape of the empty `prompt`'s embedding, and the sampler's default `steps` and `samples`.
    """

    method = "sd-control"
    prompt: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.unet = UNet2DConditionModel.from_config(config["unet"])
        self.controlnet = ControlNetModel.from_config(config["controlnet"])
        # The hint is the same at every step, so it is embedded once, outside the ControlNet.
        self.embed_hint = self.controlnet.controlnet_cond_embedding
        self.controlnet.controlnet_cond_embedding = torch.nn.Identity()
        self.vae = config["vae"] and AutoencoderKL.from_config(config["vae"]).requires_grad_(False)
        self.register_buffer("prompt", torch.zeros(config["prompt"]))
        with torch.device("cpu"):
            self.scheduler = DDIMScheduler.from_config(config["scheduler"])
        self.predicts_velocity = self.scheduler.config.prediction_type == "v_prediction"

    def trainable(self) -> Self:
        super().trainable()
        if self.vae:  # the large model recomputes its activations to save memory
            self.vae.requires_grad_(False)
            self.unet.enable_gradient_checkpointing()
            self.controlnet.enable_gradient_checkpointing()
        return self

    def frame(self, scan: sinobench.Scan) -> Codec:
        if self.vae:
            return VaeCodec(scan, self.vae, self.config["least_side"])
        return ResidualCodec(scan, self.volumetric)

    def predict(self, noisy: Tensor, time: Tensor, condition: Condition, hint: Tensor) -> Tensor:
        """Predict the noise or velocity. `hint` is already embedded."""
        x = torch.cat([noisy * condition.unknown, condition.extra], dim=1)
        x = x.contiguous(memory_format=torch.channels_last)
        prompt = self.prompt.expand(len(x), -1, -1)
        down, middle = self.controlnet(x, time, prompt, hint, return_dict=False)
        return self.unet(
            x,
            time,
            prompt,
            down_block_additional_residuals=down,
            mid_block_additional_residual=middle,
        ).sample.float()

    def examples(self, scan: sinobench.Scan, truth: Tensor) -> Examples:
        codec = self.frame(scan)
        return codec.encode(codec.project(truth)), *codec.condition

    def forward(self, examples: Examples, seeds: Sequence[int]) -> Tensor:
        latent, condition = examples[0], Condition(*examples[1:])
        rngs = generators(seeds)
        noise = _normal(rngs, latent)
        level = torch.stack([torch.rand((), generator=rng) for rng in rngs]).to(latent.device)
        if not self.vae:
            # Sampling in few steps relies on the first, so make half the examples pure noise.
            level = (2 * level).sqrt()
        last = self.scheduler.config.num_train_timesteps - 1
        time = (level * (last + 1)).long().clamp(max=last)

        noisy = self.scheduler.add_noise(latent, noise, time)
        prediction = self.predict(noisy, time, condition, self.embed_hint(condition.hint))
        target = noise
        if self.predicts_velocity:
            target = self.scheduler.get_velocity(latent, noise, time)
        if self.vae:
            return F.mse_loss(prediction, target)
        # Half a ramp filter turns an error in the sinogram into the error of its image, and the
        # logarithm weighs slices as PSNR does.
        error = F.pixel_shuffle((prediction - target) * condition.unknown, PATCH)
        return (sinobench.ramp_filter(error, 0.5).square().mean((1, 2, 3)) + 1e-6).log().mean()

    def sample(self, condition: Condition, seeds: Sequence[int], steps: int, count: int) -> Tensor:
        """Draw `count` latents per slice by DDIM, as (count, slices, ...).

        Antithetic pairs of noise reduce the variance of their mean.
        """
        rngs = generators(seeds)
        pairs = [_normal(rngs, condition.unknown) for _ in range(0, count, 2)]
        x = torch.cat([sign * noise for noise in pairs for sign in (1, -1)][:count])
        hint = self.embed_hint(condition.hint).repeat(count, 1, 1, 1)
        condition = Condition(hint, *(part.repeat(count, 1, 1, 1) for part in condition[1:]))
        times, signals = self.schedule(steps)
        for time, (now, then) in zip(times.to(x.device), pairwise(signals), strict=True):
            prediction = self.predict(x, time, condition, hint)
            if self.predicts_velocity:
                clean = now**0.5 * x - (1 - now) ** 0.5 * prediction
                noise = now**0.5 * prediction + (1 - now) ** 0.5 * x
            else:
                clean, noise = (x - (1 - now) ** 0.5 * prediction) / now**0.5, prediction
            x = then**0.5 * clean + (1 - then) ** 0.5 * noise
        return (x * condition.unknown).unflatten(0, (count, -1))

    def schedule(self, steps: int) -> tuple[Tensor, list[float]]:
        """Return the sampler's times, and the signal's share of the power at each and at the end.

        Sampling starts from pure noise, so it starts at the last time of training ("trailing"
        spacing), whatever spacing the scheduler's configuration names.
        """
        shares = self.scheduler.alphas_cumprod
        times = torch.linspace(len(shares), 0, steps + 1)[:-1].round().long() - 1
        return times, [*shares[times].tolist(), float(self.scheduler.final_alpha_cumprod)]


def _normal(rngs: list[torch.Generator], like: Tensor) -> Tensor:
    noise = [torch.randn(like.shape[1:], generator=rng) for rng in rngs]
    return torch.stack(noise).to(like.device)
