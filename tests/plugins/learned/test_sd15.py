import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, DDIMScheduler
from huggingface_hub.constants import HF_HUB_OFFLINE

import sinobench
from sinobench_learned.sd_control import recipes
from sinobench_learned.sd_control.latents import Condition, VaeCodec
from sinobench_learned.sd_control.model import SdControl
from sinobench_learned.sd_control.recipes import RECIPES, compact, sd15


@pytest.fixture
def train(cli, tiny_plugin, small_stable_diffusion, tmp_path):
    def run(*arguments):
        method = f"sd-control:base={small_stable_diffusion},least_side=40"
        data = "--data", "blobs", "--scenario", "tiny", "--plugin", tiny_plugin
        done = cli("train", "-m", method, "--recipe", "sd15", "--out", "sd", *data, *arguments)
        assert done.code == 0, done.err
        return SdControl.load(tmp_path / "sd", torch.device("cpu"))

    return run


@pytest.mark.slow
def test_the_recipe_is_the_papers(small_stable_diffusion):
    (recipe,) = [recipe for recipe in RECIPES if recipe.name == "sd15"]
    model = sd15(str(small_stable_diffusion))
    assert (recipe.epochs, recipe.batch_size, model.config["steps"]) == (30, 8, 50)
    assert recipe.scenarios[0].missing == (sinobench.Wedge(60),)
    assert model.scheduler.config.prediction_type == "epsilon"
    assert not model.scheduler.config.clip_sample
    assert model.unet.is_gradient_checkpointing
    assert model.controlnet.is_gradient_checkpointing
    assert model.prompt.shape == (1, 77, 16)
    assert model.prompt.abs().sum() > 0


@pytest.mark.slow
def test_every_block_but_the_vae_is_trained_and_any_size_samples(
    train, small_stable_diffusion, tmp_path, cli, tiny_plugin
):
    trained, base = train("--epochs", 2, "--learning-rate", 0.01), sd15(str(small_stable_diffusion))
    assert sinobench.Card.read(tmp_path / "sd").details["steps"] == 3  # 2 x 12 slices, 8 at a time
    before = base.state_dict()
    moved = {k for k, value in trained.state_dict().items() if not torch.equal(value, before[k])}
    for part in (
        "unet.conv_in",
        "unet.down_blocks",
        "unet.mid_block",
        "unet.up_blocks",
        "controlnet",
    ):
        assert any(name.startswith(part) for name in moved), part
    assert not any(name.startswith("vae") for name in moved)

    odd = sinobench.Scenario("odd", sinobench.Wedge(60), sinobench.Geometry(64, 9.0, 180))
    scan, _ = sinobench.simulate(sinobench.Volume(torch.ones(1, 30, 30).numpy(), (3, 9, 9)), odd)
    answer = sinobench.apply(f"sd-control:weights={tmp_path / 'sd'},steps=2", scan)
    assert answer.sinogram.shape == (1, 180, 64)
    assert torch.equal(answer.sinogram[scan.mask], scan.sinogram[scan.mask])

    data = "--data", "blobs", "-s", "tiny", "--patients", 1, "--slices", 1, "--plugin", tiny_plugin
    assert "(sd15)" in cli("run", "-m", "sd-control:weights=sd,steps=2", *data).out


@pytest.mark.parametrize("first", ["lean", "float32"])
@pytest.mark.slow
def test_it_resumes_its_own_state_and_that_of_torchs_adamw(train, monkeypatch, tmp_path, first):
    def weights_after(steps):
        model = train("--steps", steps, "--learning-rate", 0.01)
        return torch.cat([value.ravel() for value in model.state_dict().values()])

    whole = weights_after(3)
    shutil.rmtree(tmp_path / "sd")
    with monkeypatch.context() as patch:
        if first == "float32":
            adamw = replace(RECIPES[-1], optimisers=lambda p, lr: [torch.optim.AdamW(p, lr)])
            patch.setattr(recipes, "RECIPES", [adamw])
        last_step = (weights_after(2) - whole).abs().mean()
    error = (weights_after(3) - whole).abs().mean()
    assert error <= (0 if first == "lean" else 0.1 * last_step)


@pytest.mark.parametrize("recipe", ["sd15", "compact"])
@pytest.mark.slow
def test_sampling_is_ddim_with_trailing_times(small_stable_diffusion, monkeypatch, recipe):
    model = sd15(str(small_stable_diffusion)) if recipe == "sd15" else compact(16)
    assert recipe == "compact" or model.config["scheduler"]["timestep_spacing"] == "leading"
    assert model.schedule(4)[0].tolist() == [999, 749, 499, 249]

    def predict(x, time, *_):
        return torch.sin(x + time)

    monkeypatch.setattr(model, "predict", predict)
    monkeypatch.setattr(model.embed_hint, "forward", lambda hint: hint)
    ones = torch.ones(1, 1, 2, 2)
    x = torch.randn(ones.shape, generator=torch.Generator().manual_seed(7))
    scheduler = DDIMScheduler.from_config(model.config["scheduler"], timestep_spacing="trailing")
    scheduler.set_timesteps(4)
    for time in scheduler.timesteps:
        x = scheduler.step(predict(x, time), time, x).prev_sample
    found = model.sample(Condition(ones, ones, ones), [7], 4, 1)
    torch.testing.assert_close(found[0], x, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("small_stable_diffusion", [2], indirect=True)
@pytest.mark.slow
def test_it_learns_to_use_its_hint(small_stable_diffusion, tmp_path):
    """Patients are one hot spot each, anywhere; only the hint tells the model where."""

    def load(study, geometry):
        y, x = np.indices((12, 12)) - np.random.default_rng(int(study)).uniform(3, 9, (2, 1, 1))
        return sinobench.Volume(np.float32([np.exp(-(x**2 + y**2) / 4)]), (1, 1, 1))

    splits = {"train": range(100, 10**5), "validation": range(100)}
    data = sinobench.Dataset(
        "spots", lambda s: list(map(str, splits[s])), load, str, synthetic=True
    )
    scenario = sinobench.Scenario("s", sinobench.Wedge(60), sinobench.Geometry(12, 1, 12))
    options = {"base": str(small_stable_diffusion), "least_side": "12"}
    settings = {"steps": 200, "learning_rate": 0.002, "options": options, "device": "cpu"}
    recipes.train(sinobench.Training(data, tmp_path / "sd", "sd15", [scenario], **settings))

    model = SdControl.load(tmp_path / "sd", torch.device("cpu"))
    batch = next(sinobench.training_batches(data, scenario, 128, split="validation", device="cpu"))
    latent, hint, *rest = model.examples(*batch)
    own, swapped = (model((latent, h, *rest), range(128)) for h in (hint, hint.roll(64, 0)))
    assert own < 0.9 * swapped


@pytest.mark.skipif(HF_HUB_OFFLINE, reason="it downloads a VAE, and HF_HUB_OFFLINE is set")
@pytest.mark.slow
def test_the_real_vae_returns_a_sinogram_nearly_whole():
    vae = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse", use_safetensors=True)
    scan, truth = next(
        sinobench.training_batches("phantoms", "gap60", 1, split="validation", device="cpu")
    )
    codec, sinogram = VaeCodec(scan, vae, 256), scan.projector(truth)
    with torch.no_grad():
        latent = codec.encode(sinogram)
        back = codec.decode(latent)
    assert latent.shape == (1, 4, 32, 32)
    assert 0.5 < latent.std() < 2
    assert (back - sinogram).norm() < 0.04 * sinogram.norm()


def test_a_missing_base_is_named(tmp_path):
    with pytest.raises(sinobench.InputError, match="cannot load Stable Diffusion"):
        sd15(str(tmp_path))
