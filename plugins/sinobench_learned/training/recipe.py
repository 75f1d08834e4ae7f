"""A named way to train a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

import sinobench
from sinobench_learned.network import NATIVE, Network
from sinobench_learned.training.lineage import Parent
from sinobench_learned.training.optimisers import muon

FINE_TUNING_RATE = 0.25  # of the recipe's learning rate


@dataclass(frozen=True)
class Recipe:
    """The network, its data and its schedule.

    Attributes:
        name: What `--recipe` selects.
        build: Makes the untrained network. Its keyword parameters are the recipe's options.
        scenarios: Each is drawn equally often; repeat one to give it more weight.
        steps: The length of training, unless `epochs` is set.
        decay: The final fraction of training, in which the learning rate falls linearly to zero.
        stacks: How many stacks of 64 slices, each from one scenario, are shuffled together.
        reuse: How many times each simulated slice is trained on.
        saved_as: The precision of the saved weights. Training keeps float32.
    """

    name: str
    build: Callable[..., Network]
    scenarios: Sequence[sinobench.Scenario]
    batch_size: int
    learning_rate: float
    steps: int | None = None
    epochs: float | None = None
    optimisers: Callable[[list[torch.Tensor], float], list[torch.optim.Optimizer]] = muon
    decay: float = 0.8
    stacks: int = 8
    reuse: int = 2
    saved_as: torch.dtype = torch.float16


def choose(recipes: Sequence[Recipe], request: sinobench.Training, parent: Parent | None) -> Recipe:
    """Return the requested recipe with the request's overrides.

    By default it is that of the training to resume, or else the parent's, or else the first.
    """
    resumed = (request.out / "card.json").is_file() and sinobench.Card.read(request.out).recipe
    by_name = {recipe.name: recipe for recipe in recipes}
    names = [resumed, parent and parent.card.recipe, recipes[0].name]
    name = request.recipe or next(name for name in names if name in by_name)
    recipe = by_name[sinobench.one_of("recipe", str(name), by_name)]
    if parent and parent.card.recipe == recipe.name:
        recipe = replace(recipe, learning_rate=recipe.learning_rate * FINE_TUNING_RATE)
    if request.steps and request.epochs:
        raise sinobench.InputError("give --steps or --epochs, not both")
    if request.steps or request.epochs:
        recipe = replace(recipe, steps=request.steps, epochs=request.epochs)
    # A generator fits its patients to a small grid, which would cut real ones.
    wide = [each for each in recipe.scenarios if each.geometry.pixels >= NATIVE.pixels]
    return replace(
        recipe,
        scenarios=request.scenarios or (recipe.scenarios if request.data.synthetic else wide),
        batch_size=request.batch_size or recipe.batch_size,
        learning_rate=request.learning_rate or recipe.learning_rate,
    )
