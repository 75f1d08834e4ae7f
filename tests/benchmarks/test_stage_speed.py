"""Each stage of a run, for one slice."""

import pytest
import torch

import sinobench
from sinobench.acquisition.simulation import acquire
from sinobench.acquisition.subject import Subject
from sinobench.contract.method import resolve
from sinobench.metrics import STANDARD_METRICS
from sinobench.plugin.apply import apply_method
from sinobench.plugin.registry import Registry
from sinobench_datasets.phantoms import PHANTOMS
from sinobench_learned.sd_control.method import _sample
from sinobench_learned.sd_control.recipes import compact_3d
from sinobench_learned.unrolled.recipes import standard_3d

REGISTRY = Registry()
grids = pytest.mark.parametrize("name", ["gap60", "gap60-clinical", "gap60-hires"])


def load(name):
    return PHANTOMS.load(PHANTOMS.studies("train")[7], REGISTRY.scenario(name).geometry)


def acquisition(name, device):
    scenario = REGISTRY.scenario(name)
    return next(
        acquire(Subject.prepare("a", load(name), scenario.geometry, None, device), scenario)
    )


@grids
def test_phantoms(measure, name):
    assert measure(f"A slice in {name}", "phantom", lambda: load(name), 16, 1).activity.max() > 0


@grids
def test_resampling_and_simulation(measure, name, device):
    volume = load("gap60")
    scan, _ = measure(
        f"A slice in {name}",
        f"resample, simulate, {device.type}",
        lambda: sinobench.simulate(volume, name, device=device),
        units=16,
    )
    assert scan.sinogram.sum() > 0


@grids
def test_metrics(measure, name, device):
    given = acquisition(name, device)
    outcome = sinobench.Outcome(given.scan.mlem(), given.counts, given)
    scores = measure(
        f"A slice in {name}",
        f"all metrics, {device.type}",
        lambda: [resolve(metric.function)(outcome) for metric in STANDARD_METRICS],
        units=16,
    )
    assert scores[0].isfinite().all()


@pytest.mark.parametrize("method", REGISTRY.methods)
def test_methods(measure, method, device):
    scan, function = acquisition("gap60", device).scan, REGISTRY.method(method).load(device)
    scan.projector.prepare(len(scan))
    name = f"{method}, {device.type}"
    answer = measure("A slice in gap60", name, lambda: apply_method(function, scan), 16, 1)
    assert answer.image.sum() > 0


@pytest.mark.parametrize("build", [compact_3d, standard_3d])
def test_training(measure, build, device):
    network = build().channels_last().to(device)
    batches = sinobench.training_batches(batch_size=16, device=device, adjacent=8)
    examples = network.examples(*next(batches))

    def step():
        with torch.autocast(device.type, torch.bfloat16):
            loss = network(examples, range(16))
        loss.backward()
        return loss

    name = f"{network.method}, {device.type}"
    assert measure("Forward and backward pass, a slice", name, step, 16, 2).isfinite()


@pytest.mark.parametrize("plain", [False, True])
@torch.no_grad()
def test_sampling(measure, device, plain):
    """Against the loop of diffusers' ControlNet pipeline: float32, and the hint embedded anew."""
    scan, choice = acquisition("gap60", device).scan, REGISTRY.method("sd-control")
    model = resolve(choice.method.loader)(device)
    frame = model.frame(scan)

    def plain_loop():
        condition = frame.condition
        model.scheduler.set_timesteps(model.config["steps"], device=device)
        for _ in range(model.config["samples"]):
            x = torch.randn_like(condition.unknown)
            for time in model.scheduler.timesteps:
                prediction = model.predict(x, time, condition, model.embed_hint(condition.hint))
                x = model.scheduler.step(prediction, time, x).prev_sample
        return frame.decode(x)

    def ours():
        return _sample(model, frame, scan.seeds, model.config["steps"], model.config["samples"])

    name, function = ("plain diffusers loop", plain_loop) if plain else ("sinobench", ours)
    assert measure(f"Sampling, a slice, {device.type}", name, function, 16, 2).isfinite().all()
