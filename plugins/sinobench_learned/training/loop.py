"""Training with accelerate: mixed precision, validation, checkpoints, resume and a time budget."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

import sinobench
from sinobench_learned.network import Examples, Network, has_bfloat16
from sinobench_learned.training.lineage import Parent, inherit
from sinobench_learned.training.loader import Loader
from sinobench_learned.training.recipe import Recipe, choose
from sinobench_learned.training.signals import deferred_signals
from sinobench_learned.training.state import Progress, resume, save_state

WARM_UP_STEPS = 50
MOST_SKIPPED = 3  # steps in a row whose gradient is not finite
CHECKPOINT_SECONDS = 300.0
CHECKPOINT_SHARE = 0.05  # of the time, at most; large networks therefore save less often
VALIDATION_STACKS = 2


def fit(kind: type[Network], recipes: Sequence[Recipe], request: sinobench.Training) -> None:
    """Train into `request.out`, resuming from any checkpoint there. Ctrl-C saves first."""
    parent = Parent.of(request, kind.method)
    recipe = choose(recipes, request, parent)
    accelerator = _accelerator(request.device)
    torch.manual_seed(request.seed)
    network = _first_network(kind, recipe, request, parent)
    network.float().channels_last().to(accelerator.device)
    parameters: list[torch.Tensor] = [each for each in network.parameters() if each.requires_grad]
    optimisers = recipe.optimisers(parameters, recipe.learning_rate)

    loader = Loader(network, recipe, request, accelerator, "train")
    held_out = Loader(network, recipe, request, accelerator, "validation")
    card = _card(network, recipe, request, parent)
    progress = resume(request.out, _identity(card), network, optimisers)
    # Fail before training on an unwritable folder or an unreadable study.
    request.out.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=request.out).close()
    epoch = loader.stacks.slices_per_epoch() / recipe.batch_size
    steps = recipe.steps or math.ceil((recipe.epochs or 1) * epoch)
    validation = held_out.fixed(VALIDATION_STACKS)
    model = accelerator.prepare(network)

    def completed() -> float:
        return max(progress.step / steps, progress.seconds / 60 / (request.minutes or math.inf))

    def checkpoint() -> None:
        if accelerator.is_main_process:
            save_state(request.out, progress, network, optimisers)
            network.save(request.out, recipe.saved_as)
            replace(card, details=card.details | _summary(progress, accelerator)).write(request.out)
        accelerator.wait_for_everyone()

    def clock() -> float:
        """Average the processes' clocks, so that all save and stop at the same step."""
        return _mean(time.monotonic() - began, accelerator)

    batches = loader.steps(progress.step)
    began, due = time.monotonic() - progress.seconds, progress.seconds + CHECKPOINT_SECONDS
    title, interrupted, skipped = f"Training {network.method}", False, 0
    with (
        deferred_signals() as signals,
        sinobench.progress_bar(title, 1, accelerator.is_main_process) as bar,
    ):
        while completed() < 1 and not interrupted:
            warm_up = min(1, (progress.step + 1) / WARM_UP_STEPS)
            decay = min(1, (1 - completed()) / recipe.decay) if recipe.decay else 1
            loss = model(*next(batches))
            accelerator.backward(loss)
            finite = accelerator.clip_grad_norm_(parameters, 1.0).isfinite()
            if (skipped := 0 if finite else skipped + 1) > MOST_SKIPPED:
                raise sinobench.MethodError(f"training diverged at step {progress.step}")
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = recipe.learning_rate * warm_up * decay
                if finite:
                    with accelerator.autocast():
                        optimiser.step()
                optimiser.zero_grad()

            progress.seconds = clock()
            progress.step += 1
            bar.update(completed(), f"step {progress.step}, loss {loss.item():.3f}")
            if interrupted := _mean(len(signals), accelerator) > 0:
                bar.say(f"Saving step {progress.step}. Ctrl-C again stops without saving.")
            elif progress.seconds >= due or completed() >= 1:
                score = _validate(model, validation, accelerator)
                progress.validation.append((progress.step, round(score, 5)))
                bar.say(f"step {progress.step}: validation loss {score:.4f}")
                if completed() < 1:
                    checkpoint()
                    now = clock()
                    due = now + max(CHECKPOINT_SECONDS, (now - progress.seconds) / CHECKPOINT_SHARE)
        checkpoint()
        accelerator.end_training()
    if interrupted:  # in another process
        raise KeyboardInterrupt


def _first_network(
    kind: type[Network], recipe: Recipe, request: sinobench.Training, parent: Parent | None
) -> Network:
    """Build the recipe's network, or load the parent, or carry that over to another recipe."""
    options = {key: text for key, text in request.options.items() if key != "weights"}
    if parent and parent.card.recipe == recipe.name:
        if options:
            raise sinobench.InputError(f"the weights fix the network, so leave out {min(options)}")
        return kind.load(parent.folder, torch.device("cpu")).trainable()
    network: Network = sinobench.bind_options(recipe.build, options, f"recipe {recipe.name}")()
    if parent:
        inherit(network, kind.load(parent.folder, torch.device("cpu")))
    return network


def _accelerator(name: str | torch.device) -> Accelerator:
    rank = os.environ.get("LOCAL_RANK")
    if rank and str(name) in ("auto", "cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(rank))  # or every process would take memory on the first GPU
    device = sinobench.resolve_device(name)
    if device.type == "cuda" and not rank:
        torch.cuda.set_device(device)
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if has_bfloat16(device) else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(gradient_as_bucket_view=True)],
    )


def _mean(value: float, accelerator: Accelerator) -> float:
    """Average a number over the processes."""
    mine = torch.tensor(value, dtype=torch.float32, device=accelerator.device)
    return float(accelerator.reduce(mine, "mean"))


@torch.no_grad()
def _validate(
    model: torch.nn.Module, batches: list[tuple[Examples, list[int]]], accelerator: Accelerator
) -> float:
    return float(accelerator.reduce(torch.stack([model(*b) for b in batches]).mean(), "mean"))


def _card(
    network: Network, recipe: Recipe, request: sinobench.Training, parent: Parent | None
) -> sinobench.Card:
    data = request.data
    seen = [] if data.synthetic else [*data.studies("train"), *data.studies("validation")]
    details = {
        "scenarios": [f"{scenario.name} {scenario.hash}" for scenario in recipe.scenarios],
        "batch_size": recipe.batch_size,
        "learning_rate": recipe.learning_rate,
        "seed": request.seed,
        "config": network.config,
    }
    studies = {study: data.fingerprint(study) for study in seen}
    card = sinobench.Card(network.method, recipe.name, data.name, studies, details)
    card = replace(card, context=network.volumetric, volumetric=network.volumetric)
    if parent:
        card = replace(card, studies=parent.studies_with(studies), lineage=parent.lineage())
    return card


def _identity(card: sinobench.Card) -> dict[str, Any]:
    """Hash the settings that must match on resuming: all but length and learning rate."""
    settings = {"method": card.method, "recipe": card.recipe, "data": [card.data, card.studies]}
    settings |= {key: value for key, value in card.details.items() if key != "learning_rate"}
    settings |= {"lineage": card.lineage} if card.lineage else {}
    return {key: sinobench.hash_values(value) for key, value in settings.items()}


def _summary(progress: Progress, accelerator: Accelerator) -> dict[str, Any]:
    return {
        "steps": progress.step,
        "minutes": round(progress.seconds / 60, 1),
        "processes": accelerator.num_processes,
        "precision": accelerator.mixed_precision,
        "environment": sinobench.environment(accelerator.device),
        "validation": progress.validation,
    }
